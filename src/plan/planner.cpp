#include "plan/planner.h"

#include <algorithm>

#include <unordered_set>
#include "core/checked.h"
#include "core/errors.h"
#include "core/out_of_memory.h"
#include "core/spare_blocks.h"
#include "core/strings.h"
#include "graph/dim_names.h"
#include "graph/nodes.h"
#include "lamina/text.h"
#include "plan/assign.h"
#include "plan/boundaries.h"
#include "plan/demands.h"
#include "plan/look_ahead.h"
#include "plan/ordering.h"
#include "plan/reporting.h"
#include "plan/schedule.h"
#include "rewrite/simplify.h"
#include "sdk/turns.h"

namespace lamina {
namespace {

bool is_placed(const Placement& placement) { return placement.backend != nullptr; }

size_t position_of(const Node* node, const Graph& graph) {
  const auto index = static_cast<size_t>(node - graph.nodes().data());
  if (index >= graph.nodes().size()) throw BackendError("a step covers a layer of another graph");
  return index;
}

StepRecord record(const Graph& graph, const Step& step, const Backend& backend) {
  if (!step.workload) throw BackendError(fmt::format("kernel {} made no workload", step.kernel));
  if (step.layers.empty())
    throw BackendError(fmt::format("a step of {} covers no layer", backend.id()));
  StepRecord record{step.inputs,
                    step.outputs,
                    {},
                    &backend,
                    step.kernel,
                    step.precompiled,
                    is_view(graph, step),
                    step.workload->uses_device_memory()};
  for (const Node* node : step.layers) record.nodes.push_back(position_of(node, graph));
  return record;
}

/// What one try at a plan leaves for the next.
struct Attempts {
  /// The next may draw many of the same regions, whose programs must not be made again.
  std::vector<Work> works;
  /// Why a backend failed to compile a layer that no other took as it stood.
  std::exception_ptr failure;
};

/// Records a failure to compile as that backend's refusal, and asks the next ones. Call it from the
/// handler.
void move_on(const Region& region, std::span<Placement> placements, const std::string& backend,
             const std::exception& failure, Attempts& earlier, const PlanContext& context) {
  const std::string cause = printable(failure.what());
  const Refusal refusal{"compile",
                        "its region",
                        cause,
                        {},
                        fmt::format("{} failed to compile its region: {}", backend, cause)};
  for (size_t index = 0; index < placements.size(); ++index) {
    placements[index].move_on({backend, {refusal}});
    place(placements[index], region.graph, region.nodes[index], context);
  }
  try {
    if (!std::ranges::all_of(placements, is_placed))
      rethrow_with_context(backend + " failed to compile");
  } catch (...) {
    earlier.failure = std::current_exception();
  }
}

/// Returns false if the backend has named no layer of the region.
bool hand_back(const Region& region, std::span<Placement> placements, const std::string& backend,
               const HandBack& request, const PlanContext& context) {
  const std::string reason = printable(request.what());
  const Refusal refusal{
      "compile", "the layer", reason, {}, fmt::format("{} handed it back: {}", backend, reason)};
  const std::unordered_set<const Node*> layers(request.layers.begin(), request.layers.end());
  bool has_any = false;
  for (size_t index = 0; index < placements.size(); ++index) {
    if (!layers.contains(&region.nodes[index])) continue;
    placements[index].move_on({backend, {refusal}});
    place(placements[index], region.graph, region.nodes[index], context);
    has_any = true;
  }
  return has_any;
}

/// Nothing if a region had to move to another backend, so that the regions must be drawn again.
std::optional<std::vector<Work>> compile(Description& plan, Attempts& earlier,
                                         const PlanContext& context) {
  const Graph& graph = plan.graph;
  const std::span<Placement> placements = plan.assignment.placements;
  const std::vector<uint32_t> readers = count_readers(graph);
  std::vector<Work> works;
  plan.steps.clear();
  bool moved = false;
  SpareBlocks spares;
  for (const auto [first, count] : regions_of(placements)) {
    const Backend& backend = *placements[first].backend;
    const Region region{graph, graph.nodes().subspan(first, count), readers, context.threads,
                        context.weights};
    try {
      for (Step& step : compile_in_turn(backend, region)) {
        plan.steps.push_back(record(graph, step, backend));
        works.push_back(work_of(graph, step));
      }
    } catch (const HandBack& request) {
      if (!hand_back(region, placements.subspan(first, count), backend.id(), request, context))
        move_on(region, placements.subspan(first, count), backend.id(), request, earlier, context);
      moved = true;
    } catch (const Cancelled&) {
      throw;
    } catch (const FileError&) {
      throw;  // The fault is not the backend's.
    } catch (const LimitExceeded&) {
      // Falling back would hide the limit behind a slower plan.
      rethrow_with_context(
          fmt::format("compiling for {} from {} on", backend.id(), describe(region.nodes[0])));
    } catch (const std::exception& failure) {
      rethrow_if_out_of_memory();
      move_on(region, placements.subspan(first, count), backend.id(), failure, earlier, context);
      moved = true;
    }
  }
  if (!moved) return works;
  earlier.works = std::move(works);
  return std::nullopt;
}

/// Refuses before any constant is computed or packed.
void require_room_for_ends(const Graph& graph, const Limits& limits) {
  const auto bytes_of = [&](const Port& port) { return graph.info(port.tensor).bytes(); };
  const MemoryBudget alone(limits.memory_bytes);
  const MemoryBudget::Charge weights = alone.charge(count_weight_bytes(graph), "the weights");
  if (const auto largest = std::ranges::max_element(graph.outputs(), {}, bytes_of);
      largest != graph.outputs().end()) {
    alone.require_room(output_bytes(graph),
                       fmt::format("{} and any other outputs", quote(largest->name)));
  }
}

/// Draws the regions and compiles them. Nothing if some layer has no backend.
std::optional<std::vector<Work>> build_regions(Description& plan, bool is_whole_model,
                                               Attempts& earlier, const PlanContext& context) {
  Graph& graph = plan.graph;
  std::vector<Placement>& placements = plan.assignment.placements;
  std::optional<std::vector<Work>> works;
  while (!works) {
    plan.steps.clear();
    withdraw_partial_offers(graph, placements, is_whole_model, context);
    gather_regions(graph, placements);
    if (return_islands(graph, placements, context)) gather_regions(graph, placements);
    if (!std::ranges::all_of(placements, is_placed)) break;
    require_room_for_ends(graph, context.limits);
    works = compile(plan, earlier, context);
  }
  return works;
}

std::optional<std::vector<Work>> assign_and_build(Description& plan, bool is_whole_model,
                                                  ConstantFolder& folder, Reuse reuse,
                                                  const PlanContext& context) {
  Attempts earlier;
  for (Losses losses;;) {
    Graph unadapted;
    plan.assignment = assign(plan.graph, folder, context, losses, &unadapted);
    if (reuse == Reuse::None) GraphEditor(plan.graph).drop_unused_tensors();
    std::optional<std::vector<Work>> works = build_regions(plan, is_whole_model, earlier, context);
    if (!context.adapt || !add_losses(losses, plan.graph, plan.assignment)) {
      if (!works && earlier.failure) std::rethrow_exception(earlier.failure);
      return works;
    }
    if (works) earlier.works = std::move(*works);
    if (!plan.assignment.notes.empty()) plan.graph = std::move(unadapted);
  }
}

/// For a layer's node, its tensors and its workload.
constexpr size_t kBytesPerLayer = 2048;

Plan plan_with(Rewrites rewrites, const Graph& source, const Role& role,
               std::span<const BoundInput> inputs, const std::string& reason,
               const PlanContext& context) {
  const Allowance work(Allowance::Kind::FoldingWork, context.limits.folding_work);
  Graph graph = source;
  ConstantFolder folder(context);
  {
    std::optional<DimNames> names;
    if (context.simplify) names.emplace(graph, DimNames::Trust::OnlyProofs);
    bind_block(graph, role, inputs, folder, context);
    if (needs_cutting(graph, {}, context)) return plan_routine(graph, role, folder, context);
  }
  if (context.simplify) simplify(graph, rewrites, folder, context.limits);
  return plan_graph(std::move(graph), role, reason, folder, Reuse::None, context);
}

}  // namespace

void bind_block(Graph& graph, const Role& role, std::span<const BoundInput> inputs,
                ConstantFolder& folder, const PlanContext& context) {
  GraphEditor(graph).name_nodes();
  if (std::ranges::none_of(role.constants, &ConstantData::operator bool))
    return lamina::bind(graph, inputs, folder, context);
  std::vector<BoundInput> all;
  std::vector<TensorId> arguments;
  for (const ConstantData& constant : role.constants) {
    all.push_back(constant ? BoundInput{constant.info(), constant} : inputs[arguments.size()]);
    if (!constant) arguments.push_back(graph.inputs()[all.size() - 1].tensor);
  }
  lamina::bind(graph, all, folder, context);
  GraphEditor(graph).set_inputs(arguments);
}

Plan plan_alone(const Graph& source, const Role& role, std::span<const BoundInput> inputs,
                const std::string& reason, const PlanContext& context) {
  Plan plan = plan_with(Rewrites::All, source, role, inputs, reason, context);
  if (plan.blockers.empty() || plan.routine || !context.simplify) return plan;
  // A backend's yes to the model's own layers holds even if it refuses what they were rewritten to.
  Plan as_written = plan_with(Rewrites::FoldingOnly, source, role, inputs, reason, context);
  return as_written.blockers.empty() ? std::move(as_written) : std::move(plan);
}

Plan plan_routine(const Graph& graph, const Role& role, ConstantFolder& folder,
                  const PlanContext& context) {
  Plan plan;
  plan.routine = std::make_shared<const Routine>(cut(graph, role.standing, context));
  plan.outputs = outputs_of(graph);
  if (std::ranges::count(plan.routine->instructions, Instruction::Kind::Unknown,
                         &Instruction::kind) > 0)
    plan.blockers = describe_blockers({}, unknown_operators(graph, context), context);
  if (!role.standing.is_fixed) plan.derived_constants = folder.take_results();
  plan.layers = graph.nodes().size();
  plan.bytes = 2 * kBytesPerLayer * (graph.nodes().size() + 1);
  return plan;
}

Plan plan_graph(Graph graph, const Role& role, const std::string& reason, ConstantFolder& folder,
                Reuse reuse, const PlanContext& context) {
  Description description{std::move(graph), {}, {}, reason};
  Graph& planned = description.graph;
  if (context.simplify) order_for_memory(planned);

  Plan plan;
  if (auto works =
          assign_and_build(description, role.standing.is_whole_model, folder, reuse, context)) {
    plan.works = std::move(*works);
    plan.schedule = make_schedule(description, planned,
                                  Room::exactly(planned, description.steps, plan.works), context);
    plan.device_bytes = device_bytes(*plan.schedule, planned);
    // Constants come last, so that none is computed for a plan whose arena does not fit.
    for (const TensorId tensor : plan.schedule->constants)
      plan.constants.push_back(context.weights.get_values(planned.constant(tensor)));
    context.memory.require_room(saturating_add(plan.schedule->arena_bytes, output_bytes(planned)),
                                "outputs, intermediate tensors and scratch space");
  }
  plan.outputs = outputs_of(planned);
  plan.blockers = describe_blockers(description, {}, context);
  if (!role.standing.is_fixed) plan.derived_constants = folder.take_results();
  plan.layers = planned.nodes().size();
  plan.bytes = kBytesPerLayer * (planned.nodes().size() + 1);
  description.weight_bytes = count_weight_bytes(planned);
  if (reuse == Reuse::None && !context.keeps_constants) GraphEditor(planned).drop_constant_values();
  plan.description = std::make_shared<const Description>(std::move(description));
  return plan;
}

std::vector<TensorInfo> outputs_of(const Graph& graph) {
  std::vector<TensorInfo> outputs;
  outputs.reserve(graph.outputs().size());
  for (const Port& port : graph.outputs()) {
    const TensorInfo& info = graph.info(port.tensor);
    outputs.push_back(info.with_shape(info.shape));
  }
  return outputs;
}

size_t count_weight_bytes(const Graph& graph) {
  std::unordered_set<std::string_view> counted;
  size_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    for (const TensorId input : node.inputs) {
      if (input == kAbsent || !graph.constant(input)) continue;
      if (counted.insert(graph.constant(input).key()).second)
        bytes = saturating_add(bytes, graph.info(input).bytes());
    }
  }
  return bytes;
}

}  // namespace lamina
