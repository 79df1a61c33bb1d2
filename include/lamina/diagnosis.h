#pragma once

// What runs where, why not, and what would fix it.

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/export.h"
#include "lamina/operation.h"
#include "lamina/report.h"
#include "lamina/session.h"

namespace lamina {

/// Told what a long call is doing, and how far it has got. It may throw to end the call.
using Progress = std::function<void(std::string_view task, size_t done, size_t total)>;

/// A nearby variant of a refused layer that the same backend accepts. It may compute something
/// else, so the model must be converted or trained again.
struct Fix {
  /// "GpuAcc would take this layer with float32 input".
  std::string text;
  Operation operation;
};

/// Tries other types, constant inputs, simpler quantisation, lower ranks and other modes, singly
/// and then two or three together. Empty if none is accepted, or if the layer itself is.
LAMINA_API std::vector<Fix> find_fixes(const Backend& backend, const Operation& operation);

/// Some of a plan's layers, and what they cost.
struct LayerGroup {
  /// Indices into `Report::layers`.
  std::vector<size_t> layers{};
  double macs = 0;
  /// That they read and write.
  double bytes = 0;
  /// 0 unless measured.
  double seconds = 0;
};

/// What one backend runs.
struct Share : LayerGroup {
  /// Empty for the layers that nobody accepts.
  std::string backend;
};

/// The layers that one backend refuses for the same reasons.
struct Cause : LayerGroup {
  std::string backend;
  /// As given for the first layer.
  std::vector<std::string> reasons{};
  /// Those that hold for every layer.
  std::vector<std::string> fixes{};
  /// Whether one of the layers has no backend, so that the model cannot run.
  bool blocks = false;
};

struct LayerDiagnosis {
  /// The texts of the fixes for each of `LayerReport::refusals`.
  std::vector<std::vector<std::string>> fixes;
  /// Its part of its workload's time, which fused layers share by their multiply-adds and bytes.
  double seconds = 0;
};

struct Diagnosis {
  Report report;
  /// One for each of the report's layers.
  std::vector<LayerDiagnosis> layers{};
  LayerGroup total{};
  std::vector<Share> shares{};
  /// Blockers first, then the costliest: by time if measured, else by multiply-adds and bytes.
  std::vector<Cause> causes{};
  /// At the boundaries between backends, in one run.
  size_t copied_bytes = 0;
  bool measured = false;
};

/// `seconds` is empty, or has a time for each of the report's workloads.
LAMINA_API Diagnosis diagnose(Report report, std::span<const double> seconds = {});

/// Runs the model for about half a second, and diagnoses the plan that it followed with each
/// workload's median time. The observer in `options` is not called.
LAMINA_API Diagnosis measure(const Model& model, const std::vector<Tensor>& inputs,
                             const RunOptions& options = {}, const Progress& progress = {});

/// "6 layers in 1 partition", or why the model cannot run.
LAMINA_API std::string verdict(const Diagnosis& diagnosis);
/// The shares, the memory, the violations and the causes, for a terminal. Unless `all` is set, long
/// lists are cut; blockers never are.
LAMINA_API std::string summary(const Diagnosis& diagnosis, bool all = false);

/// The graph in Graphviz's language.
LAMINA_API std::string to_dot(const Diagnosis& diagnosis);
/// One page that needs no other file. Throws LimitExceeded past 5,000 layers.
LAMINA_API std::string to_html(const Diagnosis& diagnosis, std::string_view title);

}  // namespace lamina
