#include "plan/planner.h"

#include <algorithm>

#include <unordered_set>
#include "core/checked.h"
#include "core/errors.h"
#include "core/out_of_memory.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "lamina/text.h"
#include "plan/assign.h"
#include "plan/boundaries.h"
#include "plan/demands.h"
#include "plan/look_ahead.h"
#include "plan/reporting.h"
#include "plan/schedule.h"
#include "plan/stages.h"
#include "rewrite/simplify.h"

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
  StepRecord record{step.inputs, step.outputs, {}, &backend, step.kernel, step.precompiled};
  for (const Node* node : step.layers) record.nodes.push_back(position_of(node, graph));
  return record;
}

/// Records a failure to compile as that backend's refusal, and asks the next ones. Call it from the
/// handler: if nobody is left, the failure is passed on.
void move_on(const Region& region, std::span<Placement> placements, const std::string& backend,
             const std::exception& failure, const PlanContext& context) {
  const std::string cause = printable(failure.what());
  const Refusal refusal{"compile",
                        "its region",
                        cause,
                        {},
                        fmt::format("{} failed to compile its region: {}", backend, cause)};
  for (size_t index = 0; index < placements.size(); ++index) {
    placements[index].refusals.push_back({backend, {refusal}});
    place(placements[index], region.graph, region.nodes[index], context);
    if (!is_placed(placements[index])) rethrow_with_context(backend + " failed to compile");
  }
}

/// Nothing if a region had to move to another backend, so that the regions must be drawn again.
std::optional<std::vector<Step>> compile(Plan& plan, const PlanContext& context) {
  const Graph& graph = plan.graph;
  const std::span<Placement> placements = plan.assignment.placements;
  const std::vector<uint32_t> readers = count_readers(graph);
  std::vector<Step> steps;
  plan.steps.clear();
  bool moved = false;
  for (const auto [first, count] : regions_of(placements)) {
    const Backend& backend = *placements[first].backend;
    const Region region{graph, graph.nodes().subspan(first, count), readers, context.threads,
                        context.weights};
    try {
      for (Step& step : backend.compile(region)) {
        plan.steps.push_back(record(graph, step, backend));
        steps.push_back(std::move(step));
      }
    } catch (const Cancelled&) {
      throw;
    } catch (const LimitExceeded&) {
      // Falling back would hide the limit behind a slower plan.
      rethrow_with_context(
          fmt::format("compiling for {} from {} on", backend.id(), describe(region.nodes[0])));
    } catch (const std::exception& failure) {
      rethrow_if_out_of_memory();
      move_on(region, placements.subspan(first, count), backend.id(), failure, context);
      moved = true;
    }
  }
  if (moved) return std::nullopt;
  return steps;
}

/// Refuses before any constant is computed or packed.
void require_room_for_ends(const Graph& graph, size_t weight_bytes, const Limits& limits) {
  const auto bytes_of = [&](const Port& port) { return graph.info(port.tensor).bytes(); };
  const MemoryBudget alone(limits.memory_bytes);
  const MemoryBudget::Charge weights = alone.charge(weight_bytes, "the weights");
  if (const auto largest = std::ranges::max_element(graph.outputs(), {}, bytes_of);
      largest != graph.outputs().end()) {
    alone.require_room(output_bytes(graph),
                       fmt::format("{} and any other outputs", quote(largest->name)));
  }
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

/// Draws the regions, and if `can_run`, compiles and schedules them.
void build_regions(Plan& plan, bool can_run, bool is_whole_model, const PlanContext& context) {
  Graph& graph = plan.graph;
  std::vector<Placement>& placements = plan.assignment.placements;
  std::optional<std::vector<Step>> steps;
  while (!steps) {
    withdraw_partial_offers(graph, placements, is_whole_model, context);
    gather_regions(graph, placements);
    if (return_islands(graph, placements, context)) gather_regions(graph, placements);
    if (!can_run || !std::ranges::all_of(placements, is_placed)) return plan.steps.clear();
    require_room_for_ends(graph, plan.weight_bytes, context.limits);
    steps = compile(plan, context);
  }
  plan.schedule = make_schedule(graph, std::move(*steps), context);
  for (const ListedBackend& listed : context.backends) {
    if (!listed.turn) continue;
    for (Call& call : plan.schedule.calls) {
      if (plan.steps[call.step].backend == listed.backend.get()) call.turn = listed.turn.get();
    }
  }
}

Plan plan_with(Rewrites rewrites, const Graph& program, std::span<const BoundInput> inputs,
               bool is_main, const PlanContext& context) {
  const Allowance work(Allowance::Kind::FoldingWork, context.limits.folding_work);
  Plan plan;
  Graph& graph = plan.graph = program;
  ConstantFolder folder(context);
  bind(graph, inputs, folder, context);
  plan.continuation = split_off_continuation(graph);
  if (context.simplify) simplify(graph, rewrites, folder, context.limits);
  plan.assignment = assign(graph, folder, context);
  GraphEditor(graph).drop_unused_tensors();
  plan.weight_bytes = count_weight_bytes(graph);
  for (const Port& port : graph.outputs()) {
    const TensorInfo& info = graph.info(port.tensor);
    plan.outputs.push_back(info.with_shape(info.shape));
  }

  // A requirement is checked for the whole model at once, so that no run fails it halfway.
  const std::vector<LayerReport> later = is_main && !context.require.empty()
                                             ? look_ahead(plan, context)
                                             : later_unknown_operators(plan, context);
  const auto has_backend = [](const LayerReport& layer) { return layer.backend.has_value(); };
  const bool can_run = std::ranges::all_of(later, has_backend);
  build_regions(plan, can_run, is_main && !plan.continuation, context);
  plan.blockers = describe_blockers(plan, later, context);
  plan.derived_constants = folder.take_results();
  if (!context.keeps_constants) GraphEditor(graph).drop_constant_values();
  return plan;
}

}  // namespace

Plan make_plan(const Graph& graph, std::span<const BoundInput> inputs, bool is_main,
               const PlanContext& context) {
  const MemoryScope memory(&context.memory);
  Plan plan = plan_with(Rewrites::All, graph, inputs, is_main, context);
  if (plan.blockers.empty() || !context.simplify) return plan;
  // A backend's yes to the model's own layers holds even if it refuses what they were rewritten to.
  Plan as_written = plan_with(Rewrites::FoldingOnly, graph, inputs, is_main, context);
  return as_written.blockers.empty() ? std::move(as_written) : std::move(plan);
}

}  // namespace lamina
