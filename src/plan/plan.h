#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/float_mode.h"
#include "lamina/backend/workload.h"
#include "lamina/graph.h"
#include "lamina/report.h"

namespace lamina {

/// A graph that is waiting to be planned.
struct Program {
  explicit Program(Graph graph);

  Graph graph;
  /// The inputs whose values decide a shape or a branch, and so are part of a plan's identity.
  std::vector<size_t> deciding_inputs;
  /// Unique in the process.
  uint64_t id;
};

/// Where a tensor is during a run.
struct Location {
  enum class Area : uint8_t { Nowhere, Arena, Input, Output, Constant };

  Area area = Area::Nowhere;
  /// An offset into the arena, or else which input, output or constant.
  size_t index = 0;
  /// Only in the arena.
  size_t bytes = 0;
};

/// One bound workload.
struct Call {
  std::unique_ptr<Workload> workload;
  /// Its inputs and then its outputs, in `Schedule::locations`.
  size_t first_location = 0;
  size_t input_count = 0;
  std::vector<TensorInfo> outputs;
  size_t scratch_offset = 0;
  FloatMode mode = FloatMode::Standard;
  /// Its entry in `Report::workloads`.
  size_t report_index = 0;
};

/// For an output that no call writes in place: an input, a constant or another output.
struct OutputCopy {
  Location from;
  size_t output;
};

/// The flat list that a run walks.
struct Schedule {
  std::vector<Call> calls;
  std::vector<Location> locations;
  std::vector<OutputCopy> copies;
  std::vector<Tensor> constants;
  size_t arena_bytes = 0;
};

/// A `While` that is ready once a plan's calls have run.
struct Loop {
  std::string name;
  std::shared_ptr<const Program> condition;
  std::shared_ptr<const Program> body;
  size_t carried = 0;
  /// Indices into the stage's values. Constant arguments are part of the two programs instead.
  std::vector<size_t> arguments;
};

/// What follows a stage that cannot reach the graph's outputs. A stage's values are its inputs,
/// then its outputs, then its loop's outputs.
struct Continuation {
  std::optional<Loop> loop;
  std::shared_ptr<const Program> program;
  /// Indices into the stage's values.
  std::vector<size_t> arguments;
};

/// What one workload reads, writes and covers.
struct TracedStep {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// Indices into the graph's nodes, in order.
  std::vector<size_t> nodes;
  const Backend* backend;
};

/// The graph that a plan was compiled from, and a step for each of `Report::workloads`.
struct Trace {
  Graph graph;
  std::vector<TracedStep> steps;
};

/// How to run a program, as far as its inputs' shapes and deciding values determine. Immutable.
struct Plan {
  Schedule schedule;
  std::vector<TensorInfo> outputs;
  std::optional<Continuation> continuation;

  Report report;
  /// What can be said so far of the continuation's layers.
  std::vector<LayerReport> later_layers;
  /// Why the plan cannot run; empty if it can.
  std::string blockers;
  /// Only if `PlanContext::keep_traces`.
  std::optional<Trace> trace;

  /// Lets later plans find the constants that this one derived.
  std::vector<std::shared_ptr<const void>> derived_constants;
};

}  // namespace lamina
