#include "plan/look_ahead.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/error.h"
#include "lamina/layers.h"
#include "lamina/text.h"
#include "layers/index_geometry.h"
#include "plan/bind.h"
#include "plan/planner.h"
#include "plan/reporting.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

void leave_to_runtime(LayerReport& layer, std::string_view type) {
  layer = {.name = std::move(layer.name),
           .type = printable(type),
           .backend = std::string(kRuntime),
           .note = "planned during the run",
           .sources = std::move(layer.sources)};
}

/// Lists layers whose shapes are not known, as they were written.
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
      append_layers(forecast_.layers, UnboundLayers(*rest, context).layers);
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
  if (!known)
    known = std::make_shared<const Forecast>(Forecast{UnboundLayers(*graph, context).layers});
  return known;
}

void flatten(const Forecast& forecast, std::vector<LayerReport>& layers,
             std::unordered_set<const Forecast*>& seen) {
  if (!seen.insert(&forecast).second) return;
  append_layers(layers, forecast.layers);
  for (const auto& called : forecast.called) flatten(*called, layers, seen);
}

bool has_unknown_operator(const Graph& graph, std::unordered_set<const Graph*>& seen) {
  return seen.insert(&graph).second && std::ranges::any_of(graph.nodes(), [&](const Node& node) {
           return is_opaque(node.layer) ||
                  std::ranges::any_of(subgraphs(node.layer), [&](const Graph* inner) {
                    return has_unknown_operator(*inner, seen);
                  });
         });
}

/// Plans a block's opening, and adds the rest of it to `preview.rest`. Returns its outputs there.
std::vector<TensorId> unfold(Block& block, std::vector<TensorId> values, Preview& preview,
                             const PlanContext& context) {
  Graph& rest = preview.rest;
  std::vector<Argument> arguments;
  for (const TensorId value : values) arguments.push_back({&rest.info(value)});
  std::string key;
  const std::shared_ptr<const Plan> plan = block.plan(arguments, key, context);
  if (!plan->routine) {
    preview.opening = plan;
    std::vector<TensorId> outputs;
    for (const TensorInfo& info : plan->outputs) outputs.push_back(rest.add_input("", info));
    // What follows from the shapes may decide a branch.
    for (const OutputCopy& copy :
         plan->schedule ? std::span(plan->schedule->copies) : std::span<const OutputCopy>()) {
      if (copy.from.area != Location::Area::Constant) continue;
      const std::shared_ptr<const void>& data = plan->constants[copy.from.index];
      outputs[copy.output] =
          rest.add_constant(Tensor::borrow(plan->outputs[copy.output], data.get(), data));
    }
    return outputs;
  }
  const Routine& routine = *plan->routine;
  values.resize(routine.value_count);
  const auto pick = [&](std::span<const uint32_t> indices) {
    std::vector<TensorId> picked;
    for (const uint32_t index : indices) picked.push_back(values[index]);
    return picked;
  };
  if (routine.has_opening) {
    const Instruction& call = routine.instructions[0];
    const std::vector<TensorId> outputs =
        unfold(*call.blocks[0], pick(call.inputs), preview, context);
    for (size_t slot = 0; slot < outputs.size(); ++slot) values[call.outputs[slot]] = outputs[slot];
  }
  return rest.append(routine.rest, pick(routine.rest_inputs));
}

}  // namespace

Preview::Preview(Block& block, std::span<const TensorInfo> inputs, const PlanContext& context) {
  std::vector<TensorId> values;
  for (const TensorInfo& info : inputs) values.push_back(rest.add_input("", info));
  for (const TensorId output : unfold(block, std::move(values), *this, context))
    rest.add_output("", output);
}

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

std::vector<LayerReport> unknown_operators(const Graph& graph, const PlanContext& context) {
  std::unordered_set<const Graph*> seen;
  if (!has_unknown_operator(graph, seen)) return {};
  // Binding drops what nothing reads, and the branches that constants rule out.
  const PlanningScope scope(context);
  Graph bound = graph;
  ConstantFolder folder(context);
  lamina::bind(bound, {}, folder, context);
  std::vector<LayerReport> layers = UnboundLayers(bound, context).layers;
  std::erase_if(layers, [](const LayerReport& layer) { return layer.backend.has_value(); });
  return layers;
}

}  // namespace lamina
