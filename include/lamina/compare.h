#pragma once

// Where a plan's results part from another backend's.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/diagnosis.h"
#include "lamina/export.h"
#include "lamina/graph.h"
#include "lamina/options.h"

namespace lamina {

struct CompareOptions {
  /// The reference. CpuRef stands in for it on the layers that it refuses.
  std::string against = "CpuRef";
  /// The error allowed in a float result. By default 1e-4, or with float16 1e-2 and with bfloat16
  /// 5e-2. Integer results must be exact, and quantised ones keep to their backend's `Rounding`.
  std::optional<double> tolerance{};
  /// For the whole comparison; 0 means no limit.
  double timeout_seconds = 0;
  Progress progress{};
};

/// An error is the largest difference in a tensor over the reference's largest magnitude, or over
/// 0.01 if that is more and the tensor is float. It is infinite where only one side is finite,
/// or the two are opposite infinities.
struct WorkloadComparison {
  WorkloadReport workload;
  /// Fed the reference's inputs.
  double own_error = 0;
  /// Fed by the workloads before it.
  double accumulated_error = 0;
  /// For `own_error`. Empty where floats or allowed steps within the workload decide an integer
  /// result, which may then differ by any amount; its layers are judged one by one instead.
  std::optional<double> tolerance{};
  /// The first layer that is wrong when the workload is cut off after it.
  std::optional<std::string> diverging_layer{};
  /// Whether that layer is right on its own, so that the fault lies in its fusion.
  bool only_when_fused = false;
  /// The layer where a NaN or an infinity arises in it, but only if some output has one too. A -inf
  /// that the model or the caller supplies is a mask, and does not count.
  std::optional<std::string> non_finite_layer{};
};

struct OutputComparison {
  std::string name;
  /// Of a whole run, against the reference's run of the model as written. Infinite if the shapes
  /// differ.
  double error = 0;
  /// Errors build up, so a float output may have 10 times a workload's, and any output 0.1 where
  /// floats are quantised on the way to it. Of labels and indices, 1 in 100 may differ.
  bool is_within_tolerance = true;
};

struct PlanComparison {
  std::vector<WorkloadComparison> workloads{};
  std::vector<OutputComparison> outputs{};
  /// The layer named by the first workload that is out of tolerance.
  std::optional<std::string> first_divergence{};
  /// The layer named by the first workload in which a NaN or an infinity arises.
  std::optional<std::string> first_non_finite{};
  /// The first output that is out of tolerance.
  std::optional<std::string> first_wrong_output{};

  bool passed() const { return !first_divergence && !first_non_finite && !first_wrong_output; }
};

/// Runs the plan that `Model(graph, options)` would, fusions intact, beside the same layers unfused
/// on the reference. A loop's body is compared in its first turn.
LAMINA_API PlanComparison compare(const Graph& graph, const Options& options,
                                  const std::vector<Tensor>& inputs,
                                  const CompareOptions& how = {});

/// Whether the two agree, or the layers at which they do not, for a terminal.
LAMINA_API std::string verdict(const PlanComparison& comparison);

}  // namespace lamina
