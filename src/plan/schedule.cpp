#include "plan/schedule.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/poison.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "plan/arena.h"
#include "plan/demands.h"
#include "plan/device_layout.h"

namespace lamina {
namespace {

using Area = Location::Area;

class Scheduler {
 public:
  Scheduler(const Description& description, const Graph& graph, const Room& room,
            const PlanContext& context)
      : description_(description),
        graph_(graph),
        room_(room),
        context_(context),
        shares_scratch_(context.threads > 1 ||
                        std::ranges::any_of(description.steps, &StepRecord::is_on_device)),
        output_bytes_(output_bytes(graph)),
        storage_(graph.tensor_count()) {}

  Schedule make() {
    const std::span<const StepRecord> steps = description_.steps;
    for (size_t index = 0; index < graph_.inputs().size(); ++index) {
      storage(graph_.inputs()[index].tensor).location = {Area::Input, index};
    }
    for (size_t index = 0; index < steps.size(); ++index) trace(steps[index], index);
    for (size_t index = 0; index < graph_.outputs().size(); ++index) place_output(index);
    if (shares_scratch_) reserve_shared_scratch();
    for (size_t index = 0; index < steps.size(); ++index) {
      try {
        if (!steps[index].is_view) add_call(steps[index], index);
      } catch (const LimitExceeded&) {
        rethrow_with_context(describe(description_.graph.nodes()[steps[index].nodes[0]]));
      }
    }
    require_room_to_run(arena_.size());
    schedule_.arena_bytes = arena_.size();
    schedule_.device_tensors = devices_.take_tensors();
    return std::move(schedule_);
  }

 private:
  struct Storage {
    /// For a view: the tensor that owns the bytes.
    TensorId owner = kAbsent;
    Location location;
    bool computed = false;
    size_t last_use = 0;
    /// If a device computes it: whether the block needs it anywhere else.
    bool leaves_device = false;
  };

  TensorId owner(TensorId tensor) const {
    const TensorId found = storage_[index_of(tensor)].owner;
    return found == kAbsent ? tensor : found;
  }
  Storage& storage(TensorId tensor) { return storage_[index_of(owner(tensor))]; }

  Storage& require_available(TensorId tensor) {
    Storage& held = storage(tensor);
    if (held.computed || held.location.area != Area::Nowhere) return held;
    if (!graph_.constant(owner(tensor))) {
      throw BackendError(fmt::format("tensor {} is needed, but no workload computes it in time",
                                     quote(graph_.name(tensor))));
    }
    held.location = {Area::Constant, schedule_.constants.size()};
    schedule_.constants.push_back(owner(tensor));
    return held;
  }

  void trace(const StepRecord& step, size_t index) {
    if (step.is_view) {
      storage_[index_of(step.outputs[0])].owner = owner(step.inputs[0]);
      return;
    }
    const Backend* const device = step.is_on_device ? step.backend : nullptr;
    for (const TensorId input : step.inputs) {
      if (input == kAbsent) continue;
      Storage& held = require_available(input);
      if (device != nullptr && !devices_.use(owner(input), context_.position_of(*device), index))
        continue;
      held.last_use = index;
      held.leaves_device = true;
    }
    for (const TensorId output : step.outputs) {
      Storage& held = storage(output);
      held.computed = true;
      held.last_use = index;
      if (device != nullptr) devices_.use(output, context_.position_of(*device), index);
    }
  }

  void place_output(size_t index) {
    Storage& held = require_available(graph_.outputs()[index].tensor);
    held.last_use = SIZE_MAX;
    Location& location = held.location;
    if (location.area == Area::Nowhere) {
      location = {Area::Output, index};
    } else {
      schedule_.copies.push_back({location, index});
      held.leaves_device = true;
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

  /// All workloads get the same scratch, at the start. Each thread then finds its part in its
  /// cache, and no workload writes over a tensor whose upload is still in a device's queue.
  void reserve_shared_scratch() {
    constexpr size_t kSpareBytes = size_t{4} << 20U;
    size_t scratch = 0;
    for (const size_t bytes : room_.scratch) scratch = std::max(scratch, bytes);
    if (context_.threads > 1)
      arena_ = ArenaLayout(std::min(scratch + kSpareBytes, context_.limits.memory_bytes / 4));
    allocate(scratch);
  }

  const Location& place_on_host(TensorId output) {
    const size_t bytes = room_.tensors[index_of(output)];
    Location& location = storage(output).location;
    if (location.area == Area::Nowhere) location = {Area::Arena, allocate(bytes), bytes};
    return location;
  }

  void add_host_operands(const StepRecord& step) {
    for (const TensorId input : step.inputs)
      schedule_.locations.push_back(input == kAbsent ? Location{} : storage(input).location);
    for (const TensorId output : step.outputs) schedule_.locations.push_back(place_on_host(output));
  }

  void add_device_operands(const StepRecord& step, size_t index, Call& call) {
    std::vector<Transfer>& transfers = schedule_.transfers;
    call.is_on_device = true;
    call.first_transfer = static_cast<uint32_t>(transfers.size());
    for (const TensorId input : step.inputs) {
      Location& location = schedule_.locations.emplace_back();
      if (input == kAbsent) continue;
      const auto [tensor, is_new] = devices_.place(owner(input), call.backend);
      location = {Area::Device, tensor};
      if (is_new) transfers.push_back({tensor, storage(input).location});
    }
    call.uploads = static_cast<uint32_t>(transfers.size()) - call.first_transfer;
    for (const TensorId output : step.outputs) {
      const size_t tensor = devices_.place(output, call.backend).first;
      schedule_.locations.push_back({Area::Device, tensor});
      const Storage& held = storage(output);
      if (held.location.area == Area::Output) devices_[tensor].output = held.location.index;
      if (held.leaves_device || held.location.area == Area::Output)
        transfers.push_back({tensor, place_on_host(output), !held.leaves_device});
    }
    call.downloads = static_cast<uint32_t>(transfers.size()) - call.first_transfer - call.uploads;
    devices_.release_after(index);
  }

  void add_call(const StepRecord& step, size_t index) {
    Call call{index, schedule_.locations.size(), step.inputs.size(), step.outputs.size()};
    call.backend = context_.position_of(*step.backend);
    step.is_on_device ? add_device_operands(step, index, call) : add_host_operands(step);
    const size_t scratch_bytes = shares_scratch_ ? 0 : room_.scratch[index];
    call.scratch_offset = allocate(scratch_bytes);
    release(call.scratch_offset, scratch_bytes);
    schedule_.calls.push_back(call);
    if (!step.is_on_device) note_succession(step, index);
    for (const TensorId input : step.inputs) release_after(input, index);
    for (const TensorId output : step.outputs) release_after(output, index);
  }

  void note_succession(const StepRecord& step, size_t index) {
    if (step.inputs.empty() || step.inputs[0] == kAbsent || step.outputs.empty()) return;
    const Storage& from = storage(step.inputs[0]);
    const Location& to = storage(step.outputs[0]).location;
    if (from.location.area == Area::Input && from.last_use == index && to.area == Area::Output)
      schedule_.successions.push_back({index, from.location.index, to.index});
  }

  void release_after(TensorId tensor, size_t index) {
    if (tensor == kAbsent) return;
    Storage& held = storage(tensor);
    if (held.location.area != Area::Arena || held.last_use != index) return;
    release(held.location.index, held.location.bytes);
    held.location = {};
  }

  const Description& description_;
  const Graph& graph_;
  const Room& room_;
  const PlanContext& context_;
  bool shares_scratch_;
  size_t output_bytes_;
  std::vector<Storage> storage_;
  ArenaLayout arena_;
  DeviceLayout devices_{graph_};
  Schedule schedule_;
};

}  // namespace

Room Room::exactly(const Graph& graph, std::span<const StepRecord> steps,
                   std::span<const Work> works) {
  Room room{std::vector<size_t>(graph.tensor_count()), {}};
  for (const StepRecord& step : steps) {
    for (const TensorId output : step.outputs)
      room.tensors[index_of(output)] = graph.info(output).bytes();
  }
  for (const Work& work : works)
    room.scratch.push_back(work.workload ? work.workload->scratch_bytes() : 0);
  return room;
}

bool is_view(const Graph& graph, const Step& step) {
  // A wider type could be misaligned at its source's address.
  return step.workload->is_view() && step.inputs.at(0) != kAbsent &&
         size_of(graph.info(step.inputs[0]).type) == size_of(graph.info(step.outputs.at(0)).type);
}

Work work_of(const Graph& graph, Step& step) {
  const auto is_empty = [&](TensorId output) { return graph.info(output).elements() == 0; };
  if (is_view(graph, step) ||
      (!step.outputs.empty() && std::ranges::all_of(step.outputs, is_empty)))
    return {};
  const FloatMode mode =
      step.workload->flushes_denormals() ? FloatMode::Flushing : FloatMode::Standard;
  return {std::move(step.workload), mode};
}

std::vector<size_t> device_bytes(const Schedule& schedule, const Graph& graph) {
  std::vector<size_t> bytes;
  for (const DeviceTensor& each : schedule.device_tensors)
    bytes.push_back(graph.info(each.tensor).bytes());
  return bytes;
}

std::shared_ptr<const Schedule> make_schedule(const Description& description, const Graph& graph,
                                              const Room& room, const PlanContext& context) {
  return std::make_shared<const Schedule>(Scheduler(description, graph, room, context).make());
}

}  // namespace lamina
