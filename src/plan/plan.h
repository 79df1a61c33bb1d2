#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/float_mode.h"
#include "lamina/backend/workload.h"
#include "lamina/graph.h"
#include "plan/assign.h"
#include "plan/bind.h"

namespace lamina {

struct Plan;
struct Routine;
class Tape;

/// Where a tensor is during a run.
struct Location {
  enum class Area : uint8_t { Nowhere, Arena, Input, Output, Constant, Device };

  Area area = Area::Nowhere;
  /// An offset into the arena, or else which input, output, constant or device tensor.
  size_t index = 0;
  /// Only in the arena.
  size_t bytes = 0;
};

/// Where one step finds its tensors.
struct Call {
  size_t step = 0;
  /// Its inputs and then its outputs, in `Schedule::locations`.
  size_t first_location = 0;
  size_t input_count = 0;
  size_t output_count = 0;
  size_t scratch_offset = 0;
  /// In `PlanContext::with_converters`.
  uint32_t backend = 0;
  bool is_on_device = false;
  /// Its uploads and then its downloads, in `Schedule::transfers`.
  uint32_t first_transfer = 0;
  uint32_t uploads = 0;
  uint32_t downloads = 0;
};

/// A tensor in one backend's own memory.
struct DeviceTensor {
  TensorId tensor;
  uint32_t backend;
  /// Tensors of one backend that are never needed together share a slot.
  size_t slot = 0;
  /// If the device computes it as one of the block's outputs.
  std::optional<size_t> output{};
};

struct Transfer {
  /// In `Schedule::device_tensors`.
  size_t tensor;
  Location host;
  /// For a download that can be left out if the caller lets the output stay on the device.
  bool is_only_for_caller = false;
};

/// For an output that no call writes in place: an input, a constant or another output.
struct OutputCopy {
  Location from;
  size_t output;
};

/// A step that is the last to read an input of the block, and makes an output from it.
struct Succession {
  size_t step;
  size_t input;
  size_t output;
};

/// The flat list that a run walks. Plans for shapes that fit the same offsets share one.
struct Schedule {
  std::vector<Call> calls;
  std::vector<Location> locations;
  std::vector<OutputCopy> copies;
  std::vector<Succession> successions;
  std::vector<TensorId> constants;
  std::vector<DeviceTensor> device_tensors;
  std::vector<Transfer> transfers;
  size_t arena_bytes = 0;

  std::span<const Transfer> uploads_of(const Call& call) const {
    return std::span(transfers).subspan(call.first_transfer, call.uploads);
  }
  std::span<const Transfer> downloads_of(const Call& call) const {
    return std::span(transfers).subspan(call.first_transfer + call.uploads, call.downloads);
  }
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
  /// Whether its output gets its input's address, so that there is nothing to call.
  bool is_view;
  bool is_on_device;
};

/// What a step runs.
struct Work {
  /// Null for a view, or if all of its outputs are empty.
  std::shared_ptr<const Workload> workload;
  FloatMode mode = FloatMode::Standard;
};

/// What reports are made from.
struct Description {
  /// The layers that were compiled. Constants have lost their values, unless the context keeps them
  /// or other plans are to be derived from this one.
  Graph graph;
  Assignment assignment;
  /// Empty unless every layer has a backend.
  std::vector<StepRecord> steps;
  /// Why the layers were simplified for these shapes alone, although others may come; or empty.
  std::string simplified_alone;
  size_t weight_bytes = 0;
};

/// How a plan differs from the one that its description was made for.
struct Derivation {
  /// Null if it does not.
  std::shared_ptr<const Tape> tape{};
  /// It owns the workloads and constants that the two share.
  std::shared_ptr<const Plan> origin{};
  std::vector<BoundInput> inputs{};
  /// By step.
  std::vector<std::pair<size_t, std::string>> other_kernels{};
};

/// How to run a block on inputs of some shapes. Immutable.
struct Plan {
  /// If the block has to stop for its own values. Such a plan has no schedule or description, and
  /// its outputs' extents may be unknown.
  std::shared_ptr<const Routine> routine;

  std::shared_ptr<const Schedule> schedule;
  /// By step.
  std::vector<Work> works;
  /// The values of `Schedule::constants`.
  std::vector<std::shared_ptr<const void>> constants;
  /// The sizes of `Schedule::device_tensors`.
  std::vector<size_t> device_bytes;
  std::vector<TensorInfo> outputs;
  /// Why the plan cannot run; empty if it can.
  std::string blockers;
  /// The inputs whose values it was made for.
  std::vector<size_t> deciding_inputs;
  /// Lets later plans find the constants that this one derived.
  std::vector<std::shared_ptr<const void>> derived_constants;

  /// Read these two through `describe`.
  std::shared_ptr<const Description> description;
  Derivation derivation;

  /// Those that no enclosing plan has counted.
  size_t layers = 0;
  /// Roughly what dropping it would free, packed weights aside.
  size_t bytes = 0;
};

}  // namespace lamina
