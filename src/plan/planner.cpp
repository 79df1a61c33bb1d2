#include "plan/planner.h"

#include <algorithm>
#include <unordered_set>

#include "core/checked.h"
#include "graph/dim_names.h"
#include "graph/nodes.h"
#include "plan/compile.h"
#include "plan/demands.h"
#include "plan/ordering.h"
#include "plan/reporting.h"
#include "plan/schedule.h"
#include "plan/unbound_layers.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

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
