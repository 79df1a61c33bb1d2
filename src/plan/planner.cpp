#include "plan/planner.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/float_mode.h"
#include "core/out_of_memory.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "lamina/text.h"
#include "plan/adapt.h"
#include "plan/assign.h"
#include "plan/boundaries.h"
#include "plan/demands.h"
#include "plan/reporting.h"
#include "plan/schedule.h"
#include "plan/stages.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

bool is_placed(const Placement& placement) { return placement.backend != nullptr; }

struct Compiled {
  std::vector<Step> steps;
  std::vector<WorkloadReport> reports;
  /// For each node, the step that carries it out.
  std::vector<std::optional<size_t>> step_of;
  std::vector<TracedStep> traced;
};

size_t position_of(const Node* node, const Graph& graph) {
  const auto index = static_cast<size_t>(node - graph.nodes().data());
  if (index >= graph.nodes().size()) throw BackendError("a step covers a layer of another graph");
  return index;
}

TracedStep trace_step(const Graph& graph, const Step& step, const Backend& backend) {
  TracedStep traced{step.inputs, step.outputs, {}, &backend};
  for (const Node* node : step.layers) traced.nodes.push_back(position_of(node, graph));
  std::ranges::sort(traced.nodes);
  return traced;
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
std::optional<Compiled> compile(const Graph& graph, std::span<Placement> placements,
                                const PlanContext& context) {
  const std::vector<uint32_t> readers = count_readers(graph);
  Compiled compiled;
  compiled.step_of.resize(placements.size());
  bool moved = false;
  for (const auto [first, count] : regions_of(placements)) {
    const Backend& backend = *placements[first].backend;
    const Region region{graph, graph.nodes().subspan(first, count), readers, context.threads,
                        context.weights};
    try {
      for (Step& step : backend.compile(region)) {
        if (!step.workload)
          throw BackendError(fmt::format("kernel {} made no workload", step.kernel));
        for (const Node* node : step.layers)
          compiled.step_of[position_of(node, graph)] = compiled.steps.size();
        if (context.keep_traces) compiled.traced.push_back(trace_step(graph, step, backend));
        compiled.reports.push_back(report_workload(graph, step, backend.id()));
        compiled.steps.push_back(std::move(step));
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
  return compiled;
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

Plan plan_with(Rewrites rewrites, Graph graph, std::span<const BoundInput> inputs,
               const PlanContext& context) {
  const Allowance work(Allowance::Kind::FoldingWork, context.limits.folding_work);
  Plan plan;
  ConstantFolder folder(context);
  bind(graph, inputs, folder, context);
  plan.continuation = split_off_continuation(graph);
  if (plan.continuation) plan.later_layers = report_later_layers(*plan.continuation, context);
  if (context.simplify) simplify(graph, rewrites, folder, context.limits);

  std::vector<Placement> placements = assign(graph, context);
  AdaptationNotes notes;
  const auto was_refused = [](const Placement& placement) { return !placement.refusals.empty(); };
  if (context.adapt && std::ranges::any_of(placements, was_refused)) {
    notes = adapt(graph, folder, context);
    if (!notes.empty()) placements = assign(graph, context);
  }

  const bool runnable = std::ranges::all_of(placements, is_placed) &&
                        std::ranges::all_of(plan.later_layers, [](const LayerReport& layer) {
                          return layer.backend.has_value();
                        });
  plan.report.weight_bytes = count_weight_bytes(graph);
  if (runnable) require_room_for_ends(graph, plan.report.weight_bytes, context.limits);
  std::optional<Compiled> compiled;
  do {
    gather_regions(graph, placements);
    if (return_islands(graph, placements, context)) gather_regions(graph, placements);
    if (runnable) compiled = compile(graph, placements, context);
  } while (runnable && !compiled);
  if (compiled) {
    plan.schedule = make_schedule(graph, std::move(compiled->steps), context);
    plan.report.workloads = std::move(compiled->reports);
    plan.report.arena_bytes = plan.schedule.arena_bytes;
    plan.report.boundaries = report_boundaries(graph, placements);
  }

  plan.report.layers.reserve(placements.size());
  for (size_t index = 0; index < placements.size(); ++index) {
    const Node& node = graph.nodes()[index];
    LayerReport& layer = plan.report.layers.emplace_back(
        report_layer(graph, node, std::move(placements[index]), context));
    if (const auto note = notes.find(node.name); note != notes.end()) layer.note = note->second;
    if (compiled) layer.workload = compiled->step_of[index];
  }
  link_layers(graph, plan.report.layers, 0);
  for (const ListedBackend& listed : context.backends) {
    if (listed.backend) plan.report.backends.push_back(listed.backend);
  }
  for (const Port& port : graph.outputs()) {
    const TensorInfo& info = graph.info(port.tensor);
    plan.outputs.push_back(info.with_shape(info.shape));
  }
  plan.report.violations = find_violations(plan, context);
  plan.blockers = describe_blockers(plan);
  plan.derived_constants = folder.take_results();
  if (compiled && context.keep_traces) plan.trace = {std::move(graph), std::move(compiled->traced)};
  return plan;
}

}  // namespace

Plan make_plan(const Graph& graph, std::span<const BoundInput> inputs, const PlanContext& context) {
  const ScopedFloatMode mode;
  const MemoryScope memory(&context.memory);
  Plan plan = plan_with(Rewrites::All, graph, inputs, context);
  if (plan.blockers.empty() || !context.simplify) return plan;
  // A backend's yes to the model's own layers holds even if it refuses what they were rewritten to.
  Plan as_written = plan_with(Rewrites::FoldingOnly, graph, inputs, context);
  return as_written.blockers.empty() ? std::move(as_written) : std::move(plan);
}

}  // namespace lamina
