#include "lamina/layers/control_flow.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "tflite/translators.h"
#include "tflite/variables.h"

namespace lamina::tflite {
namespace {

using Subgraphs = std::span<const std::shared_ptr<const Graph>>;

const std::shared_ptr<const Graph>& subgraph(Site& site, size_t index) {
  return site.op().subgraphs[index];
}

Values if_else(Site& site) {
  return add_multi(If{subgraph(site, 0), subgraph(site, 1)}, site.inputs());
}

/// Takes the index as its first argument, and picks among `branches` by halves. The first of them
/// has the number `first`.
std::shared_ptr<const Graph> picking(Subgraphs branches, size_t first, const Values& arguments) {
  auto graph = std::make_shared<Graph>();
  Values inputs;
  for (const Value argument : arguments)
    inputs.emplace_back(*graph, graph->add_input("", with_rank_only(argument.info())));
  Tensors outputs;
  if (const size_t half = branches.size() / 2; half == 0) {
    outputs = graph->append(*branches[0], ids_of({inputs.begin() + 1, inputs.end()}));
  } else {
    const If choice{picking(branches.first(half), first, arguments),
                    picking(branches.subspan(half), first + half, arguments)};
    inputs.insert(inputs.begin(), inputs[0] < static_cast<double>(first + half));
    outputs = graph->add_multi(choice, ids_of(inputs));
  }
  for (const TensorId output : outputs) graph->add_output("", output);
  return graph;
}

/// An index that is out of range picks the last branch.
Values stablehlo_case(Site& site) {
  const Subgraphs branches = site.op().subgraphs;
  const Value index = site.in(0);
  Values arguments = site.inputs();
  arguments[0] = where(index < 0, static_cast<double>(branches.size()), index);
  return values_of(site.graph(),
                   site.graph().append(*picking(branches, 0, arguments), ids_of(arguments)));
}

/// `graph` with its inputs in `order`, and only the listed outputs.
std::shared_ptr<const Graph> rearranged(const Graph& graph, std::span<const size_t> order,
                                        std::span<const size_t> outputs) {
  auto result = std::make_shared<Graph>();
  std::vector<TensorId> inputs(order.size());
  for (const size_t slot : order) {
    const Port& port = graph.inputs()[slot];
    inputs[slot] = result->add_input(port.name, graph.info(port.tensor));
  }
  const std::vector<TensorId> values = result->append(graph, inputs);
  for (const size_t slot : outputs) result->add_output(graph.outputs()[slot].name, values[slot]);
  return result;
}

/// TFLite carries everything that a loop reads, weights too. Those that the body hands on unchanged
/// go last and are not carried, so that they stay constants and are never copied.
Values while_loop(Site& site) {
  const Graph& condition = *subgraph(site, 0);
  const Graph& body = *subgraph(site, 1);
  Values results = site.inputs();
  const size_t count = results.size();
  const size_t variables = site.op().states.size();
  if (condition.inputs().size() != count || condition.outputs().size() != 1 + variables ||
      body.inputs().size() != count || body.outputs().size() != count) {
    invalid("it has {} inputs, but its condition takes {} to {} and its body {} to {}", count,
            condition.inputs().size(), condition.outputs().size(), body.inputs().size(),
            body.outputs().size());
  }
  if (!std::ranges::equal(condition.inputs().last(variables), condition.outputs().last(variables),
                          {}, &Port::tensor, &Port::tensor))
    refuse("its condition changes a variable");
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto unchanged = std::stable_partition(order.begin(), order.end(), [&](size_t slot) {
    return body.outputs()[slot].tensor != body.inputs()[slot].tensor;
  });
  const std::span<const size_t> carried(order.begin(), unchanged);

  Values inputs;
  for (const size_t slot : order) inputs.push_back(site.in(slot));
  const While layer{rearranged(condition, order, std::array<size_t, 1>{0}),
                    rearranged(body, order, carried), static_cast<int32_t>(carried.size())};
  const Values last = add_multi(layer, inputs);
  for (size_t i = 0; i < carried.size(); ++i) results[carried[i]] = last[i];
  return results;
}

/// A named group of operators, which means what its subgraph does.
Values composite(Site& site) {
  for (const char* label :
       {"name", "composite_attributes", "composite_attributes_format", "version"}) {
    site.pass_over(label);
  }
  return values_of(site.graph(), site.graph().append(*subgraph(site, 0), ids_of(site.inputs())));
}

constexpr Translator kControlFlowTranslators[] = {
    {.name = "IF", .convert = if_else, .subgraphs = {"then_subgraph_index", "else_subgraph_index"}},
    {.name = "STABLEHLO_CASE", .convert = stablehlo_case, .subgraphs = {"branch_subgraph_indices"}},
    {.name = "STABLEHLO_COMPOSITE",
     .convert = composite,
     .subgraphs = {"decomposition_subgraph_index"}},
    {.name = "WHILE",
     .convert = while_loop,
     .subgraphs = {"cond_subgraph_index", "body_subgraph_index"}},
};

}  // namespace

std::span<const Translator> control_flow_translators() { return kControlFlowTranslators; }

}  // namespace lamina::tflite
