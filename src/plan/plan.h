#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mutex>
#include "core/float_mode.h"
#include "lamina/backend/workload.h"
#include "lamina/graph.h"
#include "plan/assign.h"

namespace lamina {

/// A graph that is waiting to be planned.
struct Program {
  explicit Program(Graph graph);

  Graph graph;
  /// The inputs whose values decide a shape or a branch, and so are part of a plan's identity.
  std::vector<size_t> deciding_inputs;
  /// These two take in its branches and loops.
  size_t layers = 0;
  bool has_unknown_operator = false;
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
  /// If not null, to be held while it runs.
  std::mutex* turn = nullptr;
  FloatMode mode = FloatMode::Standard;
  /// Its entry in `Plan::steps`.
  size_t step = 0;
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

  /// The loop's two, if there is one, and then `program`.
  std::vector<const Program*> programs() const;
};

/// What one workload reads, writes and covers.
struct StepRecord {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// Indices into the graph's nodes.
  std::vector<size_t> nodes;
  const Backend* backend;
  std::string kernel;
  bool precompiled;
};

/// How to run a program, as far as its inputs' shapes and deciding values determine. Immutable.
struct Plan {
  Schedule schedule;
  std::vector<TensorInfo> outputs;
  std::optional<Continuation> continuation;
  /// Why the plan cannot run; empty if it can.
  std::string blockers;
  /// Lets later plans find the constants that this one derived.
  std::vector<std::shared_ptr<const void>> derived_constants;

  // The rest is what reports are made from.
  /// The layers that were compiled. Constants have lost their values, unless the context keeps
  /// them.
  Graph graph;
  Assignment assignment;
  /// Empty unless every layer has a backend.
  std::vector<StepRecord> steps;
  size_t weight_bytes = 0;

  /// Its own, and those that are still to be planned.
  size_t count_layers() const;
};

}  // namespace lamina
