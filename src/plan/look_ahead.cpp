#include "plan/look_ahead.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/error.h"
#include "lamina/layers.h"
#include "layers/index_geometry.h"
#include "plan/bind.h"
#include "plan/planner.h"
#include "plan/reporting.h"
#include "plan/unbound_layers.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

/// One graph's layers as they would be placed, and those of the graphs that it calls.
struct Forecast {
  std::vector<LayerReport> layers{};
  std::vector<std::shared_ptr<const Forecast>> called{};
  /// Nothing if their shapes are still unknown.
  std::optional<std::vector<TensorInfo>> outputs{};
};

/// A value that `tensor` could have in a run: what follows if each small unknown is 1. It keeps
/// relations such as `end = start + 1`, so that a slice gets its real size.
class Sampler {
 public:
  Sampler(const GraphEditor& editor, ConstantFolder& folder) : editor_(editor), folder_(folder) {}

  ConstantData sample(TensorId tensor, int depth = 0) {
    const Graph& graph = editor_.graph();
    if (graph.constant(tensor)) return graph.constant(tensor);
    if (const auto known = samples_.find(tensor); known != samples_.end()) return known->second;
    ConstantData value = computed(tensor, depth);
    if (!value) {
      const TensorInfo& info = graph.info(tensor);
      const std::vector<int64_t> ones(info.elements(), 1);
      value =
          ConstantData(Tensor::of<int64_t>(info.shape, ones).converted(info.type).viewed_as(info));
    }
    return samples_[tensor] = value;
  }

  static bool is_small(const Graph& graph, TensorId tensor) {
    constexpr size_t kMostElements = 4096;
    return tensor == kAbsent ||
           (graph.info(tensor).shape.is_static() && graph.info(tensor).elements() <= kMostElements);
  }

 private:
  ConstantData computed(TensorId tensor, int depth) {
    constexpr int kDeepest = 64;
    const Graph& graph = editor_.graph();
    const Node* node = editor_.producer(tensor);
    const auto small = [&](TensorId input) { return is_small(graph, input); };
    if (node == nullptr || depth == kDeepest || !node->layer.type().is_pure ||
        !std::ranges::all_of(node->inputs, small))
      return {};
    Graph alone;
    std::vector<TensorId> inputs = node->inputs;
    for (TensorId& input : inputs) {
      if (input != kAbsent) input = alone.add_constant(sample(input, depth + 1));
    }
    alone.add_multi(node->layer, std::move(inputs), {{}, stated_quantization(graph, *node)});
    const Node copy = alone.nodes()[0];
    const Replacement folded = folder_.fold(alone, copy);
    if (!folded) return {};
    return alone.constant(
        (*folded)[std::ranges::find(node->outputs, tensor) - node->outputs.begin()]);
  }

  const GraphEditor& editor_;
  ConstantFolder& folder_;
  std::unordered_map<TensorId, ConstantData> samples_;
};

/// Moves the layers whose shapes are still unknown, and all that follow them, to another graph.
std::optional<Graph> split_off_unbound(Graph& graph) {
  std::vector<bool> is_later(graph.tensor_count());
  const auto waits = [&](TensorId input) { return input != kAbsent && is_later[index_of(input)]; };
  std::vector<size_t> ready;
  std::vector<size_t> waiting;
  std::vector<TensorId> needed;
  const auto need = [&](TensorId tensor) {
    if (tensor != kAbsent && !waits(tensor) && !graph.constant(tensor)) needed.push_back(tensor);
  };
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const bool is_ready = !node.layer.type().is_control_flow && are_static(graph, node.outputs) &&
                          std::ranges::none_of(node.inputs, waits);
    (is_ready ? ready : waiting).push_back(index);
    if (is_ready) continue;
    std::ranges::for_each(node.inputs, need);
    for (const TensorId output : node.outputs) is_later[index_of(output)] = true;
  }
  if (waiting.empty()) return std::nullopt;
  std::ranges::for_each(graph.outputs(), need, &Port::tensor);
  Graph rest = GraphEditor::excerpt(graph, waiting, {}, {});
  GraphEditor editor(graph);
  editor.select_nodes(ready);
  editor.set_outputs(needed);
  return rest;
}

/// What one look ahead shares. A graph that is called from several places is looked at once.
struct Forecasts {
  const PlanContext& context;
  std::map<std::shared_ptr<const Graph>, std::shared_ptr<const Forecast>> by_graph{};
  size_t layers = 0;

  std::shared_ptr<const Forecast> of(const std::shared_ptr<const Graph>& graph,
                                     std::span<const BoundInput> inputs, size_t depth);
};

/// Plans one graph. Each layer that would wait for the run gives way to a mark, which reads the
/// same inputs and has outputs of known shapes, so that binding can go on past it.
class Forecaster {
 public:
  Forecaster(Forecasts& all, size_t depth, bool takes_samples)
      : all_(all), depth_(depth), takes_samples_(takes_samples), folder_(all.context) {}

  Forecast run(Graph graph, std::span<const BoundInput> inputs) && {
    const PlanContext& context = all_.context;
    lamina::bind(graph, inputs, folder_, context,
                 [this](GraphEditor& editor, const Node& node) { return pass(editor, node); });
    check_layer_count(all_.layers += graph.nodes().size(), context.limits);
    const std::optional<Graph> rest = split_off_unbound(graph);
    if (context.simplify) simplify(graph, Rewrites::All, folder_, context.limits);
    Assignment assignment = assign(graph, folder_, context);
    withdraw_partial_offers(graph, assignment.placements, false, context);
    forecast_.layers = report_layers(graph, assignment, context);
    for (size_t index = 0; index < graph.nodes().size(); ++index) {
      const auto* mark = graph.nodes()[index].layer.get_if<Fused>();
      if (mark != nullptr && mark->kernel.starts_with(kMark))
        leave_to_runtime(forecast_.layers[index], mark->kernel.substr(kMark.size()));
    }
    if (rest) {
      append_layers(forecast_.layers, unbound_layers(*rest, context));
    } else {
      forecast_.outputs.emplace();
      for (const Port& port : graph.outputs())
        forecast_.outputs->push_back(graph.info(port.tensor));
    }
    return std::move(forecast_);
  }

 private:
  static constexpr std::string_view kMark = "left to the runtime: ";

  Replacement pass(GraphEditor& editor, const Node& node) {
    Graph& graph = editor.graph();
    if (!are_static(graph, node.inputs)) return std::nullopt;
    if (is_expandable(node.layer)) return expand_on_samples(editor, node);
    std::optional<std::vector<TensorInfo>> outputs;
    if (const auto* choice = node.layer.get_if<If>()) {
      const std::vector<BoundInput> arguments = bound(graph, std::span(node.inputs).subspan(1), 0);
      outputs = call(choice->then_branch, arguments);
      if (auto others = call(choice->else_branch, arguments); !outputs) outputs = std::move(others);
    } else if (const auto* loop = node.layer.get_if<While>()) {
      const auto carried = static_cast<size_t>(loop->carried);
      const std::vector<BoundInput> arguments = bound(graph, node.inputs, carried);
      call(loop->condition, arguments);
      outputs = call(loop->body, arguments);
      for (size_t slot = carried; outputs && slot < outputs->size(); ++slot) {
        (*outputs)[slot].shape = with_new_axis((*outputs)[slot].shape, 0, 1);
      }
    } else {
      outputs.emplace(node.outputs.size(), graph.info(node.inputs[0]));
    }
    if (!outputs) return std::nullopt;
    return mark(graph, node, std::move(*outputs));
  }

  Replacement expand_on_samples(GraphEditor& editor, const Node& node) {
    Graph& graph = editor.graph();
    const std::vector<TensorId> awaited = awaited_values(graph, node);
    const auto small = [&](TensorId tensor) { return Sampler::is_small(graph, tensor); };
    if (!takes_samples_ || !std::ranges::all_of(awaited, small)) return std::nullopt;
    Sampler sampler(editor, folder_);
    std::vector<TensorId> inputs = node.inputs;
    for (const int64_t slot : deciding_slots(node.layer)) {
      if (std::cmp_less(slot, inputs.size()) && inputs[slot] != kAbsent)
        inputs[slot] = graph.add_constant(sampler.sample(inputs[slot]));
    }
    if (node.layer.is<OpenSlice>())
      return mark(graph, node, {graph.info(close(node.layer, graph, inputs))});
    graph.add_multi(Fused{std::string(kMark).append(operator_name(node.layer))}, awaited);
    return expand(node.layer, graph, inputs);
  }

  static std::vector<TensorId> mark(Graph& graph, const Node& node,
                                    std::vector<TensorInfo> outputs) {
    return graph.add_multi(
        Fused{std::string(kMark).append(operator_name(node.layer)), std::move(outputs)},
        node.inputs);
  }

  /// The first `changing` are not constants, whatever they start as.
  static std::vector<BoundInput> bound(const Graph& graph, std::span<const TensorId> tensors,
                                       size_t changing) {
    std::vector<BoundInput> inputs;
    for (const TensorId tensor : tensors) {
      const TensorInfo& info = graph.info(tensor);
      inputs.push_back({info.with_shape(info.shape),
                        inputs.size() < changing ? ConstantData() : graph.constant(tensor)});
    }
    return inputs;
  }

  std::optional<std::vector<TensorInfo>> call(const std::shared_ptr<const Graph>& graph,
                                              std::span<const BoundInput> inputs) {
    return forecast_.called.emplace_back(all_.of(graph, inputs, depth_ + 1))->outputs;
  }

  Forecasts& all_;
  size_t depth_;
  bool takes_samples_;
  ConstantFolder folder_;
  Forecast forecast_;
};

std::shared_ptr<const Forecast> Forecasts::of(const std::shared_ptr<const Graph>& graph,
                                              std::span<const BoundInput> inputs, size_t depth) {
  std::shared_ptr<const Forecast>& known = by_graph[graph];
  check_depth(depth, context.limits);
  for (const bool takes_samples : {true, false}) {
    if (known) return known;
    try {
      known = std::make_shared<const Forecast>(
          Forecaster(*this, depth, takes_samples).run(*graph, inputs));
    } catch (const InvalidModel&) {
      continue;  // A sample did not fit, or this branch is not meant for these shapes.
    }
  }
  if (!known) known = std::make_shared<const Forecast>(Forecast{unbound_layers(*graph, context)});
  return known;
}

void flatten(const Forecast& forecast, std::vector<LayerReport>& layers,
             std::unordered_set<const Forecast*>& seen) {
  if (!seen.insert(&forecast).second) return;
  append_layers(layers, forecast.layers);
  for (const auto& called : forecast.called) flatten(*called, layers, seen);
}

}  // namespace

std::vector<LayerReport> look_ahead(const Graph& rest, const PlanContext& context) {
  if (rest.nodes().empty()) return {};
  const PlanningScope scope(context);
  std::vector<BoundInput> inputs;
  for (const Port& port : rest.inputs()) inputs.push_back({rest.info(port.tensor)});
  std::vector<LayerReport> layers;
  std::unordered_set<const Forecast*> seen;
  flatten(*Forecasts{context}.of(std::make_shared<const Graph>(rest), inputs, 0), layers, seen);
  return layers;
}

}  // namespace lamina
