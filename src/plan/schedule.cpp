#include "plan/schedule.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/poison.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "plan/arena.h"
#include "plan/demands.h"

namespace lamina {
namespace {

using Area = Location::Area;

class Scheduler {
 public:
  Scheduler(const Graph& graph, const PlanContext& context)
      : graph_(graph),
        context_(context),
        is_threaded_(context.threads > 1),
        output_bytes_(output_bytes(graph)),
        storage_(graph.tensor_count()) {}

  Schedule make(std::vector<Step> steps) {
    for (size_t index = 0; index < graph_.inputs().size(); ++index) {
      storage(graph_.inputs()[index].tensor).location = {Area::Input, index};
    }
    for (size_t index = 0; index < steps.size(); ++index) trace(steps[index], index);
    for (size_t index = 0; index < graph_.outputs().size(); ++index) place_output(index);
    if (is_threaded_) keep_lines_with_cores(steps);
    for (size_t index = 0; index < steps.size(); ++index) {
      try {
        if (!is_view(steps[index])) add_call(steps[index], index);
      } catch (const LimitExceeded&) {
        rethrow_with_context(describe(*steps[index].layers[0]));
      }
    }
    // Constants come last, so that none is computed for a plan whose arena does not fit.
    for (const ConstantData& constant : constants_) schedule_.constants.push_back(constant.value());
    require_room_to_run(arena_.size());
    schedule_.arena_bytes = arena_.size();
    return std::move(schedule_);
  }

 private:
  struct Storage {
    /// For a view: the tensor that owns the bytes.
    TensorId owner = kAbsent;
    Location location;
    bool computed = false;
    size_t last_use = 0;
  };

  TensorId owner(TensorId tensor) const {
    const TensorId found = storage_[index_of(tensor)].owner;
    return found == kAbsent ? tensor : found;
  }
  Storage& storage(TensorId tensor) { return storage_[index_of(owner(tensor))]; }

  /// A wider type could be misaligned at its source's address.
  bool is_view(const Step& step) const {
    return step.workload->is_view() && step.inputs.at(0) != kAbsent &&
           size_of(graph_.info(step.inputs[0]).type) ==
               size_of(graph_.info(step.outputs.at(0)).type);
  }

  Storage& require_available(TensorId tensor) {
    Storage& held = storage(tensor);
    if (held.computed || held.location.area != Area::Nowhere) return held;
    const ConstantData& constant = graph_.constant(owner(tensor));
    if (!constant) {
      throw BackendError(fmt::format("tensor {} is needed, but no workload computes it in time",
                                     quote(graph_.name(tensor))));
    }
    held.location = {Area::Constant, constants_.size()};
    constants_.push_back(constant);
    return held;
  }

  void trace(const Step& step, size_t index) {
    for (const TensorId input : step.inputs) {
      if (input != kAbsent && !is_view(step)) require_available(input).last_use = index;
    }
    if (is_view(step)) {
      storage_[index_of(step.outputs[0])].owner = owner(step.inputs[0]);
      return;
    }
    for (const TensorId output : step.outputs) {
      storage(output).computed = true;
      storage(output).last_use = index;
    }
  }

  void place_output(size_t index) {
    Location& location = require_available(graph_.outputs()[index].tensor).location;
    if (location.area == Area::Nowhere) {
      location = {Area::Output, index};
    } else {
      schedule_.copies.push_back({location, index});
    }
  }

  void require_room_to_run(size_t arena_bytes) const {
    context_.memory.require_room(saturating_add(arena_bytes, output_bytes_),
                                 "outputs, intermediate tensors and scratch space");
  }

  size_t allocate(size_t bytes) {
    require_room_to_run(bytes);
    // No machine has so much, and offsets below it cannot overflow.
    if (std::max(bytes, arena_.size()) > SIZE_MAX / 4) throw OutOfMemory("the arena is too large");
    const size_t offset = arena_.allocate(with_red_zone(bytes));
    require_room_to_run(arena_.size());
    return offset;
  }

  void release(size_t offset, size_t bytes) { arena_.release(offset, with_red_zone(bytes)); }

  /// All workloads get the same scratch, at the start, so each thread finds its part in its cache.
  void keep_lines_with_cores(const std::vector<Step>& steps) {
    constexpr size_t kSpareBytes = size_t{4} << 20U;
    size_t scratch = 0;
    for (const Step& step : steps) scratch = std::max(scratch, step.workload->scratch_bytes());
    arena_ = ArenaLayout(std::min(scratch + kSpareBytes, context_.limits.memory_bytes / 4));
    allocate(scratch);
  }

  void add_call(Step& step, size_t index) {
    Call call{.workload = std::move(step.workload),
              .first_location = schedule_.locations.size(),
              .input_count = step.inputs.size(),
              .outputs = {},
              .step = index};
    if (call.workload->flushes_denormals()) call.mode = FloatMode::Flushing;
    for (const TensorId input : step.inputs) {
      schedule_.locations.push_back(input == kAbsent ? Location{} : storage(input).location);
    }
    for (const TensorId output : step.outputs) {
      const TensorInfo& info = call.outputs.emplace_back(graph_.info(output));
      Location& location = storage(output).location;
      if (location.area == Area::Nowhere) {
        location = {Area::Arena, allocate(info.bytes()), info.bytes()};
      }
      schedule_.locations.push_back(location);
    }
    const auto is_empty = [](const TensorInfo& info) { return info.elements() == 0; };
    if (call.outputs.empty() || !std::ranges::all_of(call.outputs, is_empty)) {
      const size_t scratch_bytes = is_threaded_ ? 0 : call.workload->scratch_bytes();
      call.scratch_offset = allocate(scratch_bytes);
      release(call.scratch_offset, scratch_bytes);
      schedule_.calls.push_back(std::move(call));
    }
    for (const TensorId input : step.inputs) release_after(input, index);
    for (const TensorId output : step.outputs) release_after(output, index);
  }

  void release_after(TensorId tensor, size_t index) {
    if (tensor == kAbsent) return;
    Storage& held = storage(tensor);
    if (held.location.area != Area::Arena || held.last_use != index) return;
    release(held.location.index, held.location.bytes);
    held.location = {};
  }

  const Graph& graph_;
  const PlanContext& context_;
  bool is_threaded_;
  size_t output_bytes_;
  std::vector<ConstantData> constants_;
  std::vector<Storage> storage_;
  ArenaLayout arena_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const Graph& graph, std::vector<Step> steps, const PlanContext& context) {
  return Scheduler(graph, context).make(std::move(steps));
}

}  // namespace lamina
