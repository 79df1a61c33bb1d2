#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/export.h"
#include "lamina/operation.h"
#include "lamina/refusal.h"

namespace lamina {

class Backend;

/// Stands for the backend of control flow, and of layers that wait for a run's values.
inline constexpr std::string_view kRuntime = "runtime";

/// Where one layer runs, and why not sooner in the list.
struct LayerReport {
  std::string name;
  std::string type;
  /// Empty if nobody accepts the layer.
  std::optional<std::string> backend{};
  int64_t macs = 0;
  std::vector<Support> refusals{};
  /// The model's other layers that simplification merged into this one.
  std::vector<std::string> absorbed{};
  /// How the layer was adapted to its backend, if it was.
  std::string note{};
  /// What the backends were asked; empty for a layer of `kRuntime`.
  std::optional<Operation> operation{};
  /// The layers that compute its inputs, as indices into `Report::layers`.
  std::vector<size_t> sources{};
  /// The one that carries it out, as an index into `Report::workloads`.
  std::optional<size_t> workload{};
};

/// One call in a run.
struct WorkloadReport {
  std::string backend;
  std::string kernel;
  /// Its one layer's type; or "Fused" if it covers several, or "PreCompiled".
  std::string type;
  /// The model's layers that it covers.
  std::vector<std::string> layers;
  int64_t macs = 0;
};

/// A tensor's way from one backend to another. The caller, who gives the inputs and takes the
/// outputs, appears as `kRuntime`, and only if a copy is needed.
struct BoundaryReport {
  /// "MemCopy", or "MemImport" if both sides can address the tensor where it is.
  std::string type;
  /// The layer that computes the tensor, or the input's name.
  std::string source;
  /// The first layer that reads it on the other side, or the output's name.
  std::string reader;
  std::string from;
  std::string to;
  size_t bytes = 0;
};

struct LAMINA_API Report {
  std::vector<LayerReport> layers{};
  /// Empty unless every layer has a backend.
  std::vector<WorkloadReport> workloads{};
  /// Runs of consecutive layers on one backend.
  size_t partitions = 0;
  size_t arena_bytes = 0;
  std::vector<BoundaryReport> boundaries{};
  /// How the plan falls short of `Options::require` and `Options::max_partitions`.
  std::vector<std::string> violations{};
  /// Of the constants that the layers read, before they are packed.
  size_t weight_bytes = 0;
  /// The listed backends that are available, with their options, for asking further questions.
  std::vector<std::shared_ptr<const Backend>> backends{};
  /// Why a model with free extents has to be simplified again for each shape, which makes a new
  /// shape several times dearer. Empty if it does not.
  std::string simplified_for_each_shape{};

  /// Whether every layer has a backend.
  bool is_placed() const;
};

}  // namespace lamina
