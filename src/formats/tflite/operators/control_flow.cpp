#include "lamina/layers/control_flow.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

const std::shared_ptr<const Graph>& subgraph(Site& site, size_t index) {
  const std::shared_ptr<const Graph>& graph = site.op().subgraphs[index];
  if (!graph->states().empty()) refuse("a subgraph of it has variable tensors");
  return graph;
}

Values if_else(Site& site) {
  return add_multi(If{subgraph(site, 0), subgraph(site, 1)}, site.inputs());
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
  if (condition.inputs().size() != count || condition.outputs().size() != 1 ||
      body.inputs().size() != count || body.outputs().size() != count) {
    invalid("it has {} inputs, but its condition takes {} to {} and its body {} to {}", count,
            condition.inputs().size(), condition.outputs().size(), body.inputs().size(),
            body.outputs().size());
  }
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
