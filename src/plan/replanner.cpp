#include "plan/replanner.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/constant_keys.h"
#include "lamina/layers/movement.h"
#include "layers/fields.h"
#include "plan/planner.h"
#include "sdk/turns.h"

namespace lamina {
namespace {

/// Below this, a tensor stays in a core's cache however the layers are grouped.
constexpr size_t kSmallTensorBytes = size_t{128} << 10U;
constexpr size_t kBytesPerWorkload = 1024;

/// `kAbsent` if nothing is computed.
TensorId largest_result(const Graph& graph) {
  TensorId largest = kAbsent;
  for (const Node& node : graph.nodes()) {
    for (const TensorId output : node.outputs) {
      if (largest == kAbsent || graph.info(output).bytes() > graph.info(largest).bytes())
        largest = output;
    }
  }
  return largest;
}

/// Leaves room to grow, so that a sequence that gets longer seldom needs new offsets.
bool make_room(size_t& room, size_t bytes) {
  constexpr size_t kDoubledBytes = 4096;
  if (bytes <= room) return false;
  room = bytes + std::max(bytes / 4, std::min(bytes, kDoubledBytes));
  return true;
}

/// Each derived plan copies hundreds of these, and every count of references is a miss in the
/// cache.
template <class T>
void disown(std::shared_ptr<T>& pointer) {
  pointer = std::shared_ptr<T>(std::shared_ptr<T>(), pointer.get());
}

/// What each of its layers reads and writes, and then what its workload does.
std::vector<TensorId> tensors_of(const Graph& graph, const StepRecord& step) {
  std::vector<TensorId> tensors;
  const auto add = [&](std::span<const TensorId> more) {
    tensors.insert(tensors.end(), more.begin(), more.end());
  };
  for (const size_t index : step.nodes) {
    add(graph.nodes()[index].inputs);
    add(graph.nodes()[index].outputs);
  }
  add(step.inputs);
  add(step.outputs);
  return tensors;
}

/// Its backend and kernel, its layers, and how they are wired.
std::string kind_of(const Graph& graph, const StepRecord& step, std::span<const TensorId> tensors) {
  std::string kind = step.backend->id() + step.kernel;
  append_key(kind, step.is_view);
  append_key(kind, step.outputs.size());
  for (const size_t index : step.nodes) {
    append_key(kind, graph.nodes()[index].layer);
    append_key(kind, graph.nodes()[index].inputs.size());
  }
  std::unordered_map<TensorId, size_t> numbers;
  for (const TensorId tensor : tensors)
    append_key(kind, numbers.try_emplace(tensor, numbers.size()).first->second);
  return kind;
}

bool is_first_to_accept(const Backend& backend, const Graph& graph, const Node& node,
                        const PlanContext& context) {
  const Operation operation = graph.operation(node);
  for (const ListedBackend& listed : context.candidates(node)) {
    if (listed.backend && listed.backend->accepts(operation))
      return listed.backend.get() == &backend;
  }
  return false;
}

}  // namespace

Likeness Likeness::of(std::span<const BoundInput> inputs) {
  Likeness likeness;
  double elements = 1;
  for (const BoundInput& input : inputs) {
    for (const int64_t extent : input.info.shape)
      likeness.degeneracy =
          (likeness.degeneracy * 31) + static_cast<uint64_t>(std::min<int64_t>(extent, 2));
    elements += static_cast<double>(input.info.elements());
  }
  likeness.size = std::log2(elements);
  return likeness;
}

double Likeness::distance(const Likeness& other) const {
  return degeneracy == other.degeneracy ? std::abs(size - other.size) : kUnlike;
}

bool Replanner::can_follow(const Description& description) {
  std::vector<size_t> steps_of_node(description.graph.nodes().size());
  for (const StepRecord& step : description.steps) {
    for (const size_t node : step.nodes) ++steps_of_node[node];
  }
  const std::span<const Placement> placements = description.assignment.placements;
  const auto has_moved = [](const Placement& placement) {
    return placement.loss || placement.lost > 0;
  };
  const auto has_own_memory = [](const Placement& placement) {
    return placement.backend->costs().seconds_per_copied_byte > 0;
  };
  return description.assignment.notes.empty() && std::ranges::none_of(placements, has_moved) &&
         std::ranges::all_of(steps_of_node, [](size_t steps) { return steps == 1; }) &&
         (regions_of(placements).size() == 1 || std::ranges::none_of(placements, has_own_memory));
}

Replanner::Replanner(Plan first, std::shared_ptr<const Tape> tape,
                     std::span<const BoundInput> inputs)
    : first_(std::make_shared<const Plan>(std::move(first))),
      tape_(std::move(tape)),
      likeness_(Likeness::of(inputs)),
      largest_(largest_result(first_->description->graph)) {}

Replanner::Workspace::Workspace(const Plan& first, const Tape& recorded)
    : graph(first.description->graph),
      tape(recorded),
      readers(count_readers(graph)),
      works(first.works),
      room(Room::exactly(graph, first.description->steps, works)),
      schedule(first.schedule),
      constants(first.constants) {
  std::vector<size_t> order;
  TensorIndex::Uses uses;
  for (const StepRecord& step : first.description->steps) {
    const std::vector<TensorId> tensors = tensors_of(graph, step);
    for (const TensorId tensor : tensors) uses.emplace_back(tensor, first_nodes.size());
    twins.add(kind_of(graph, step, tensors), tensors);
    // The key of such a layer leaves some of it out.
    const auto is_pure = [&](size_t node) { return graph.nodes()[node].layer.type().is_pure; };
    if (step.precompiled || !std::ranges::all_of(step.nodes, is_pure))
      twins.separate(first_nodes.size());
    first_nodes.push_back(order.size());
    const auto own = order.insert(order.end(), step.nodes.begin(), step.nodes.end());
    std::sort(own, order.end());
  }
  steps = {graph.tensor_count(), std::move(uses)};
  for (Work& work : works) disown(work.workload);
  for (std::shared_ptr<const void>& constant : constants) disown(constant);
  GraphEditor(graph).select_nodes(order);
  tape.attach(graph);
}

std::optional<Plan> Replanner::plan(std::span<const BoundInput> inputs,
                                    const PlanContext& context) {
  if (is_far_from(Likeness::of(inputs))) return std::nullopt;
  Workspace& work = work_ ? *work_ : work_.emplace(*first_, *tape_);
  const Allowance growth(Allowance::Kind::Layers, context.limits.layers);
  if (!work.tape.replay(work.graph, inputs, context) || !is_of_similar_size()) return std::nullopt;

  Plan plan;
  const std::span<const StepRecord> steps = first_->description->steps;
  if (!update_steps(context)) return std::nullopt;
  update_schedule(context);
  plan.bytes = std::exchange(work.new_bytes, 0) + kBytesPerWorkload + (steps.size() * sizeof(Work));
  work.tape.settle();

  plan.schedule = work.schedule;
  plan.works = work.works;
  plan.device_bytes = device_bytes(*work.schedule, work.graph);
  plan.constants = work.constants;
  plan.outputs = outputs_of(work.graph);
  plan.layers = first_->layers;
  plan.description = first_->description;
  plan.derivation.tape = tape_;
  plan.derivation.origin = first_;
  plan.derivation.other_kernels.assign(work.other_kernels.begin(), work.other_kernels.end());
  plan.derivation.inputs.assign(inputs.begin(), inputs.end());
  return plan;
}

/// A guess at `is_of_similar_size` from the inputs alone, which saves a replay.
bool Replanner::is_far_from(const Likeness& likeness) const {
  if (largest_ == kAbsent || likeness_.distance(likeness) < 2) return false;
  const double growth = std::exp2(std::max(likeness.size - likeness_.size, 0.0));
  return growth * static_cast<double>(first_->description->graph.info(largest_).bytes()) >
         kSmallTensorBytes;
}

/// Backends group layers to suit their sizes, so that is done afresh when those double or halve.
bool Replanner::is_of_similar_size() const {
  if (largest_ == kAbsent) return true;
  const auto [smaller, larger] = std::minmax(
      {first_->description->graph.info(largest_).bytes(), work_->graph.info(largest_).bytes()});
  return larger <= kSmallTensorBytes || larger < 2 * smaller;
}

bool Replanner::update_steps(const PlanContext& context) {
  Workspace& work = *work_;
  std::vector<uint8_t> is_stale(work.works.size());
  for (const TensorId tensor : work.tape.changed()) {
    for (const uint32_t step : work.steps[tensor]) {
      is_stale[step] = 1;
      if (work.tape.has_new_layer(tensor)) work.twins.separate(step);
    }
  }
  work.twins.start_round();
  for (size_t step = 0; step < is_stale.size(); ++step) {
    if (is_stale[step] == 0) continue;
    if (const size_t twin = work.twins.find(step, work.tape.looks()); twin != Twins::kNone) {
      copy_step(twin, step);
    } else if (compile_again(step, context)) {
      work.twins.done(step);
    } else {
      return false;
    }
  }
  return true;
}

void Replanner::copy_step(size_t from, size_t to) {
  Workspace& work = *work_;
  work.works[to] = work.works[from];
  work.other_kernels.erase(to);
  if (work.other_kernels.contains(from)) work.other_kernels[to] = work.other_kernels[from];
  make_room_for(to);
}

bool Replanner::compile_again(size_t step, const PlanContext& context) {
  Workspace& work = *work_;
  const StepRecord& record = first_->description->steps[step];
  const std::span<const Node> nodes =
      work.graph.nodes().subspan(work.first_nodes[step], record.nodes.size());
  const auto stays = [&](const Node& node) {
    return is_first_to_accept(*record.backend, work.graph, node, context);
  };
  if (!std::ranges::all_of(nodes, stays)) return false;
  if (record.is_view && nodes.size() == 1 && nodes[0].layer.is<Reshape>()) return true;
  if (std::unique_ptr<Workload> resized = resize(step, nodes, context)) {
    work.works[step].workload = std::move(resized);
    work.new_bytes += kBytesPerWorkload;
  } else {
    std::vector<Step> compiled = compile_in_turn(
        *record.backend, {work.graph, nodes, work.readers, context.threads, context.weights, true});
    if (compiled.size() != 1) return false;
    Step& fresh = compiled[0];
    if (!fresh.workload || fresh.inputs != record.inputs || fresh.outputs != record.outputs ||
        is_view(work.graph, fresh) != record.is_view ||
        fresh.workload->uses_device_memory() != record.is_on_device)
      return false;
    work.other_kernels.erase(step);
    if (fresh.kernel != record.kernel) work.other_kernels[step] = std::move(fresh.kernel);
    work.works[step] = work_of(work.graph, fresh);
    if (!record.is_view) work.new_bytes += kBytesPerWorkload * nodes.size();
  }
  make_room_for(step);
  return true;
}

void Replanner::make_room_for(size_t step) {
  Workspace& work = *work_;
  const StepRecord& record = first_->description->steps[step];
  if (record.is_view) return;
  for (const TensorId output : record.outputs)
    work.is_cramped |=
        make_room(work.room.tensors[index_of(output)], work.graph.info(output).bytes());
  if (const auto& workload = work.works[step].workload)
    work.is_cramped |= make_room(work.room.scratch[step], workload->scratch_bytes());
}

std::unique_ptr<Workload> Replanner::resize(size_t step, std::span<const Node> nodes,
                                            const PlanContext& context) {
  Workspace& work = *work_;
  const auto is_only_reshaped = [&](const Node& node) {
    return work.tape.has_only_new_shapes(work.graph, node);
  };
  const std::shared_ptr<const Workload>& earlier = work.works[step].workload;
  if (!earlier || !std::ranges::all_of(nodes, is_only_reshaped)) return nullptr;
  const StepRecord& record = first_->description->steps[step];
  work.infos.clear();
  for (const TensorId input : record.inputs)
    work.infos.push_back(input != kAbsent ? &work.graph.info(input) : nullptr);
  for (const TensorId output : record.outputs) {
    if (work.infos.emplace_back(&work.graph.info(output))->elements() == 0) return nullptr;
  }
  const std::span infos(work.infos);
  const Turn turn = wait_for_turn(*record.backend);
  return earlier->resized(
      {infos.first(record.inputs.size()), infos.last(record.outputs.size()), context.threads});
}

void Replanner::update_schedule(const PlanContext& context) {
  Workspace& work = *work_;
  if (std::exchange(work.is_cramped, false)) {
    work.schedule = make_schedule(*first_->description, work.graph, work.room, context);
    work.new_bytes += work.schedule->locations.size() * 2 * sizeof(Location);
  }
  for (size_t index = 0; index < work.constants.size(); ++index) {
    const TensorId tensor = work.schedule->constants[index];
    if (!work.tape.has_changed(tensor)) continue;
    work.constants[index] = context.weights.get_values(work.graph.constant(tensor));
    work.new_bytes += work.graph.info(tensor).bytes();
  }
  work.new_bytes += work.constants.size() * sizeof(work.constants[0]);
}

std::shared_ptr<const Description> describe(const Plan& plan, const PlanContext& context) {
  const Derivation& derivation = plan.derivation;
  if (!derivation.tape) return plan.description;
  const PlanningScope scope(context);
  Description description = *plan.description;
  Tape tape = *derivation.tape;
  tape.attach(description.graph);
  tape.replay(description.graph, derivation.inputs, context);
  for (const auto& [step, kernel] : derivation.other_kernels)
    description.steps[step].kernel = kernel;
  description.weight_bytes = count_weight_bytes(description.graph);
  // Refusals name the values at fault.
  for (size_t node = 0; node < description.graph.nodes().size(); ++node) {
    Placement& placement = description.assignment.placements[node];
    if (!placement.refusals.empty())
      place(placement = {}, description.graph, description.graph.nodes()[node], context);
  }
  return std::make_shared<const Description>(std::move(description));
}

}  // namespace lamina
