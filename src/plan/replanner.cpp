#include "plan/replanner.h"

#include <algorithm>
#include <cmath>

#include "lamina/layers/movement.h"
#include "plan/planner.h"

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
  const auto has_own_memory = [](const Placement& placement) {
    return placement.backend->costs().seconds_per_copied_byte > 0;
  };
  return description.assignment.notes.empty() &&
         std::ranges::none_of(placements, &Placement::has_moved) &&
         std::ranges::all_of(steps_of_node, [](size_t steps) { return steps == 1; }) &&
         (regions_of(placements).size() == 1 || std::ranges::none_of(placements, has_own_memory));
}

Replanner::Replanner(Plan first, std::shared_ptr<const Tape> tape,
                     std::span<const BoundInput> inputs)
    : first_(std::move(first)),
      tape_(std::move(tape)),
      likeness_(Likeness::of(inputs)),
      largest_(largest_result(first_.description->graph)) {}

Replanner::Workspace::Workspace(const Plan& first, const Tape& recorded)
    : graph(first.description->graph),
      tape(recorded),
      readers(count_readers(graph)),
      works(first.works),
      room(Room::exactly(graph, first.description->steps, works)),
      schedule(first.schedule),
      constants(first.constants) {
  std::vector<size_t> order;
  for (const StepRecord& step : first.description->steps) {
    const auto own = order.insert(order.end(), step.nodes.begin(), step.nodes.end());
    std::sort(own, order.end());
    kernels.push_back(step.kernel);
  }
  GraphEditor(graph).select_nodes(order);
  tape.attach(graph);
}

std::optional<Plan> Replanner::plan(std::span<const BoundInput> inputs,
                                    const PlanContext& context) {
  Workspace& work = work_ ? *work_ : work_.emplace(first_, *tape_);
  const Allowance growth(Allowance::Kind::Layers, context.limits.layers);
  if (!work.tape.replay(work.graph, inputs, context) || !is_of_similar_size()) return std::nullopt;

  Plan plan;
  const std::span<const StepRecord> steps = first_.description->steps;
  std::span<const Node> later = work.graph.nodes();
  for (size_t step = 0; step < steps.size(); ++step) {
    const std::span<const Node> nodes = later.first(steps[step].nodes.size());
    later = later.subspan(nodes.size());
    const auto has_changed = [&](const Node& node) { return work.tape.has_changed(node); };
    if (std::ranges::any_of(nodes, has_changed) && !compile_again(step, nodes, context))
      return std::nullopt;
    if (work.kernels[step] != steps[step].kernel)
      plan.derivation.other_kernels.emplace_back(step, work.kernels[step]);
  }
  update_schedule(context);
  plan.bytes = std::exchange(work.new_bytes, 0) + kBytesPerWorkload + (steps.size() * sizeof(Work));
  work.tape.settle();

  plan.schedule = work.schedule;
  plan.works = work.works;
  plan.constants = work.constants;
  plan.outputs = outputs_of(work.graph);
  plan.layers = first_.layers;
  plan.description = first_.description;
  plan.derivation.tape = tape_;
  plan.derivation.inputs.assign(inputs.begin(), inputs.end());
  return plan;
}

/// Backends group layers to suit their sizes, so that is done afresh when those double or halve.
bool Replanner::is_of_similar_size() const {
  if (largest_ == kAbsent) return true;
  const auto [smaller, larger] = std::minmax(
      {first_.description->graph.info(largest_).bytes(), work_->graph.info(largest_).bytes()});
  return larger <= kSmallTensorBytes || larger < 2 * smaller;
}

bool Replanner::compile_again(size_t step, std::span<const Node> nodes,
                              const PlanContext& context) {
  Workspace& work = *work_;
  const StepRecord& record = first_.description->steps[step];
  const auto stays = [&](const Node& node) {
    return is_first_to_accept(*record.backend, work.graph, node, context);
  };
  if (!std::ranges::all_of(nodes, stays)) return false;
  if (record.is_view && nodes.size() == 1 && nodes[0].layer.is<Reshape>()) return true;
  if (std::unique_ptr<Workload> resized = resize(step, nodes, context)) {
    work.works[step].workload = std::move(resized);
    work.new_bytes += kBytesPerWorkload;
  } else {
    std::vector<Step> compiled = record.backend->compile(
        {work.graph, nodes, work.readers, context.threads, context.weights, true});
    if (compiled.size() != 1) return false;
    Step& fresh = compiled[0];
    if (!fresh.workload || fresh.inputs != record.inputs || fresh.outputs != record.outputs ||
        is_view(work.graph, fresh) != record.is_view)
      return false;
    work.kernels[step] = std::move(fresh.kernel);
    work.works[step] = work_of(work.graph, fresh);
    if (record.is_view) return true;
    work.new_bytes += kBytesPerWorkload * nodes.size();
  }
  for (const TensorId output : record.outputs)
    work.is_cramped |=
        make_room(work.room.tensors[index_of(output)], work.graph.info(output).bytes());
  if (const auto& workload = work.works[step].workload)
    work.is_cramped |= make_room(work.room.scratch[step], workload->scratch_bytes());
  return true;
}

std::unique_ptr<Workload> Replanner::resize(size_t step, std::span<const Node> nodes,
                                            const PlanContext& context) {
  Workspace& work = *work_;
  const auto is_only_reshaped = [&](const Node& node) {
    return work.tape.has_only_new_shapes(work.graph, node);
  };
  const std::shared_ptr<const Workload>& earlier = work.works[step].workload;
  if (!earlier || !std::ranges::all_of(nodes, is_only_reshaped)) return nullptr;
  const StepRecord& record = first_.description->steps[step];
  work.infos.clear();
  for (const TensorId input : record.inputs)
    work.infos.push_back(input != kAbsent ? &work.graph.info(input) : nullptr);
  for (const TensorId output : record.outputs) {
    if (work.infos.emplace_back(&work.graph.info(output))->elements() == 0) return nullptr;
  }
  const std::span infos(work.infos);
  return earlier->resized(
      {infos.first(record.inputs.size()), infos.last(record.outputs.size()), context.threads});
}

void Replanner::update_schedule(const PlanContext& context) {
  Workspace& work = *work_;
  if (std::exchange(work.is_cramped, false)) {
    work.schedule = make_schedule(*first_.description, work.graph, work.room, context);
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
