#include "plan/unbound_layers.h"

#include <algorithm>
#include <unordered_set>

#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/layer_type.h"
#include "lamina/text.h"
#include "plan/bind.h"
#include "plan/planner.h"
#include "plan/reporting.h"

namespace lamina {
namespace {

class UnboundLayers {
 public:
  UnboundLayers(const Graph& graph, const PlanContext& context) : context_(context) {
    add(graph, 0);
  }

  std::vector<LayerReport> layers;

 private:
  void add(const Graph& graph, size_t depth) {
    check_depth(depth, context_.limits);
    if (!seen_.insert(&graph).second) return;
    Assignment assignment;
    for (const Node& node : graph.nodes()) assignment.placements.push_back(ask(graph, node));
    std::vector<LayerReport> own = report_layers(graph, assignment, context_);
    for (size_t index = 0; index < own.size(); ++index) {
      // Known shapes or simplification may yet change a refusal, unless the operator is unknown.
      const Layer& layer = graph.nodes()[index].layer;
      const bool is_settled = own[index].backend && own[index].refusals.empty();
      if (!is_settled && !is_unknown(graph.nodes()[index]))
        leave_to_runtime(own[index], operator_name(layer));
    }
    append_layers(layers, own);
    for (const Node& node : graph.nodes()) {
      for (const Graph* inner : subgraphs(node.layer)) add(*inner, depth + 1);
    }
  }

  bool is_unknown(const Node& node) const {
    return is_opaque(node.layer) && !context_.inference_for(node);
  }

  Placement ask(const Graph& graph, const Node& node) const {
    Placement placement;
    const bool opaque = is_unknown(node);
    if (opaque || (!node.layer.type().is_control_flow && are_ranked(graph, node.inputs))) {
      place(placement, graph, node, context_);
    }
    if (!opaque || are_static(graph, node.outputs)) return placement;
    const Refusal refusal{"shape",
                          "an output",
                          "of unknown shape",
                          {"a known shape"},
                          "neither the model nor a backend gives the shapes of its outputs"};
    placement.backend = nullptr;
    for (const ListedBackend& listed :
         context_.candidates(node).subspan(placement.refusals.size())) {
      placement.refusals.push_back({listed.id, {refusal}});
    }
    return placement;
  }

  const PlanContext& context_;
  std::unordered_set<const Graph*> seen_;
};

bool has_unknown_operator(const Graph& graph, std::unordered_set<const Graph*>& seen) {
  return seen.insert(&graph).second && std::ranges::any_of(graph.nodes(), [&](const Node& node) {
           return is_opaque(node.layer) ||
                  std::ranges::any_of(subgraphs(node.layer), [&](const Graph* inner) {
                    return has_unknown_operator(*inner, seen);
                  });
         });
}

}  // namespace

void leave_to_runtime(LayerReport& layer, std::string_view type) {
  layer = {.name = std::move(layer.name),
           .type = printable(type),
           .backend = std::string(kRuntime),
           .note = "planned during the run",
           .sources = std::move(layer.sources)};
}

std::vector<LayerReport> unbound_layers(const Graph& graph, const PlanContext& context) {
  return UnboundLayers(graph, context).layers;
}

std::vector<LayerReport> unknown_operators(const Graph& graph, const PlanContext& context) {
  std::unordered_set<const Graph*> seen;
  if (!has_unknown_operator(graph, seen)) return {};
  // Binding drops what nothing reads, and the branches that constants rule out.
  const PlanningScope scope(context);
  Graph bound = graph;
  ConstantFolder folder(context);
  lamina::bind(bound, {}, folder, context);
  std::vector<LayerReport> layers = unbound_layers(bound, context);
  std::erase_if(layers, [](const LayerReport& layer) { return layer.backend.has_value(); });
  return layers;
}

}  // namespace lamina
