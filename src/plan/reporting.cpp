#include "plan/reporting.h"

#include <algorithm>
#include <unordered_set>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"
#include "lamina/text.h"

namespace lamina {
namespace {

class LaterLayers {
 public:
  explicit LaterLayers(const PlanContext& context) : context_(context) {}

  void add(const Graph& graph, size_t depth) {
    check_depth(depth, context_.limits);
    if (!seen_.insert(&graph).second) return;
    const size_t first = layers.size();
    for (const Node& node : graph.nodes()) layers.push_back(report(graph, node));
    link_layers(graph, std::span(layers).subspan(first), first);
    for (const Node& node : graph.nodes()) {
      for (const Graph* inner : subgraphs(node.layer)) add(*inner, depth + 1);
    }
  }

  std::vector<LayerReport> layers;

 private:
  LayerReport report(const Graph& graph, const Node& node) const {
    const bool opaque =
        node.layer.is<StandIn>() || node.layer.is<PreCompiled>() || node.layer.is<Fused>();
    if (opaque || (!node.layer.type().is_control_flow && are_ranked(graph, node.inputs))) {
      Placement placement;
      place(placement, graph, node, context_);
      if (opaque && !are_static(graph, node.outputs)) refuse_unknown_outputs(placement, node);
      // Known shapes or simplification may yet change a refusal, unless the operator is unknown.
      if (placement.backend != nullptr || opaque)
        return report_layer(graph, node, std::move(placement), context_);
    }
    return {.name = node.name,
            .type = printable(operator_name(node.layer)),
            .backend = std::string(kRuntime),
            .note = "planned during the run"};
  }

  void refuse_unknown_outputs(Placement& placement, const Node& node) const {
    const Refusal refusal{"shape",
                          "an output",
                          "of unknown shape",
                          {"a known shape"},
                          "the model does not give the shapes of its outputs"};
    placement.backend = nullptr;
    for (const ListedBackend& listed :
         context_.candidates(node).subspan(placement.refusals.size())) {
      placement.refusals.push_back({listed.id, {refusal}});
    }
  }

  const PlanContext& context_;
  std::unordered_set<const Graph*> seen_;
};

}  // namespace

bool Report::is_placed() const {
  return std::ranges::all_of(layers,
                             [](const LayerReport& layer) { return layer.backend.has_value(); });
}

LayerReport report_layer(const Graph& graph, const Node& node, Placement placement,
                         const PlanContext& context) {
  LayerReport report{.name = node.name,
                     .type = std::string(node.layer.type_name()),
                     .refusals = std::move(placement.refusals),
                     .absorbed = node.absorbed};
  report.macs = report.operation.emplace(graph.operation(node)).macs();
  if (placement.backend != nullptr) report.backend = placement.backend->id();
  if (const Pin* pin = context.pin_for(node)) report.note = "pinned to " + pin->backend;
  return report;
}

WorkloadReport report_workload(const Graph& graph, const Step& step, const std::string& backend) {
  if (step.layers.empty()) throw BackendError(fmt::format("a step of {} covers no layer", backend));
  WorkloadReport report{backend, step.kernel, std::string(step.layers[0]->layer.type_name()), {}};
  if (step.layers.size() > 1) report.type = Fused::layer_type().name;
  if (step.precompiled) report.type = PreCompiled::layer_type().name;
  for (const Node* node : step.layers) {
    if (report.layers.empty() || report.layers.back() != node->name)
      report.layers.push_back(node->name);
    report.layers.insert(report.layers.end(), node->absorbed.begin(), node->absorbed.end());
    if (node->layer.type().macs != nullptr) report.macs += graph.operation(*node).macs();
  }
  return report;
}

std::vector<LayerReport> report_later_layers(const Continuation& continuation,
                                             const PlanContext& context) {
  LaterLayers later(context);
  if (const std::optional<Loop>& loop = continuation.loop) {
    later.layers.push_back(report_loop(*loop));
    later.add(loop->condition->graph, 1);
    later.add(loop->body->graph, 1);
  }
  later.add(continuation.program->graph, 0);
  return std::move(later.layers);
}

LayerReport report_loop(const Loop& loop) { return {loop.name, "While", std::string(kRuntime)}; }

void link_layers(const Graph& graph, std::span<LayerReport> layers, size_t first) {
  std::vector<std::optional<size_t>> producers(graph.tensor_count());
  for (size_t index = 0; index < layers.size(); ++index) {
    const Node& node = graph.nodes()[index];
    std::vector<size_t>& sources = layers[index].sources;
    for (const TensorId input : node.inputs) {
      if (input == kAbsent) continue;
      if (const std::optional<size_t> source = producers[index_of(input)])
        sources.push_back(*source);
    }
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    for (const TensorId output : node.outputs) producers[index_of(output)] = first + index;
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

size_t count_partitions(std::span<const LayerReport> layers) {
  size_t partitions = 0;
  std::string_view previous;
  for (const LayerReport& layer : layers) {
    if (!layer.backend || layer.backend == kRuntime) continue;
    if (*layer.backend != previous) ++partitions;
    previous = *layer.backend;
  }
  return partitions;
}

std::vector<std::string> find_violations(const Plan& plan, const PlanContext& context) {
  std::vector<std::string> violations;
  for (const auto* layers : {&plan.report.layers, &plan.later_layers}) {
    for (const LayerReport& layer : *layers) {
      if (context.require.empty() || !layer.backend || layer.backend == context.require ||
          layer.backend == kRuntime)
        continue;
      std::string text =
          fmt::format("{} runs on {}, not {}", describe_layer(layer.name, layer.type),
                      *layer.backend, context.require);
      for (const Support& support : layer.refusals) {
        if (support.backend == context.require) text += ": " + support.refusals[0].text;
      }
      violations.push_back(std::move(text));
    }
  }
  const size_t partitions = count_partitions(plan.report.layers);
  if (context.max_partitions != 0 && partitions > context.max_partitions) {
    violations.push_back(fmt::format("the plan has {} partitions, but at most {} are allowed",
                                     partitions, context.max_partitions));
    const std::vector<LayerReport>& layers = plan.report.layers;
    for (size_t index = 1; index < layers.size(); ++index) {
      const LayerReport& layer = layers[index];
      if (!layer.backend || layer.backend == layers[index - 1].backend) continue;
      violations.push_back(fmt::format("{} starts a partition on {}",
                                       describe_layer(layer.name, layer.type), *layer.backend));
    }
  }
  return violations;
}

std::string describe_blockers(const Plan& plan) {
  constexpr size_t kMostShown = 50;
  size_t count = 0;
  std::string lines;
  for (const auto* layers : {&plan.report.layers, &plan.later_layers}) {
    for (const LayerReport& layer : *layers) {
      if (layer.backend || ++count > kMostShown) continue;
      lines += "\n  " + describe_layer(layer.name, layer.type);
      for (const Support& support : layer.refusals) {
        for (const Refusal& refusal : support.refusals) lines += "\n    " + refusal.text;
      }
    }
  }
  if (count == 0) {
    const std::span<const std::string> violations = plan.report.violations;
    return join(violations.first(std::min(violations.size(), kMostShown)), "\n");
  }
  if (count > kMostShown) lines += fmt::format("\n  and {} more", count - kMostShown);
  return fmt::format("no listed backend accepts {} {}:{}", count, count == 1 ? "layer" : "layers",
                     lines);
}

}  // namespace lamina
