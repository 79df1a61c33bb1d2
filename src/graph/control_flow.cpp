#include "lamina/layers/control_flow.h"

#include "layers/define.h"

namespace lamina {
namespace {

void require_condition(const Operands& in, size_t slot) {
  if (!in[slot].shape.is_ranked()) return;
  in.require_type(slot, {DataType::Bool});
  in.require_one_element(slot);
}

const Graph& require_subgraph(const std::shared_ptr<const Graph>& graph, std::string_view name,
                              size_t arguments) {
  if (!graph) invalid("it has no {}", name);
  if (!graph->states().empty()) invalid("its {} has state variables", name);
  if (graph->inputs().size() != arguments) {
    invalid("its {} takes {} inputs, but is given {}", name, graph->inputs().size(), arguments);
  }
  return *graph;
}

const TensorInfo& output_info(const Graph& graph, size_t index) {
  return graph.info(graph.outputs()[index].tensor);
}

/// What is known of a tensor that may turn out to be either `a` or `b`.
TensorInfo either(const TensorInfo& a, const TensorInfo& b, size_t output) {
  if (!a.shape.is_ranked() || !b.shape.is_ranked()) return a.with_shape(Shape::unranked());
  if (a.type != b.type || a.quantization != b.quantization) {
    invalid("output {} is {} on one path and {} on the other", output, to_string(a), to_string(b));
  }
  if (a.shape.rank() != b.shape.rank()) return a.with_shape(Shape::unranked());
  Shape shape = a.shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != b.shape[axis]) shape[axis] = kUnknown;
  }
  return a.with_shape(shape);
}

/// A subgraph's shapes are inferred again from its real arguments, so only its ranks are relied on.
TensorInfo loosened(const TensorInfo& info) {
  return info.shape.is_ranked() ? info.with_shape(Shape::unknown(info.shape.rank())) : info;
}

void require_all_present(const Operands& in) {
  for (size_t slot = 0; slot < in.size(); ++slot) {
    if (!in.has(slot)) invalid("{} is missing", in.name(slot));
  }
}

Outputs infer(const If& layer, const Operands& in) {
  require_all_present(in);
  require_condition(in, 0);
  const Graph& taken = require_subgraph(layer.then_branch, "then branch", in.size() - 1);
  const Graph& other = require_subgraph(layer.else_branch, "else branch", in.size() - 1);
  if (taken.outputs().size() != other.outputs().size()) {
    invalid("its branches give {} and {} outputs", taken.outputs().size(), other.outputs().size());
  }
  Outputs outputs;
  for (size_t i = 0; i < taken.outputs().size(); ++i) {
    outputs.push_back(loosened(either(output_info(taken, i), output_info(other, i), i)));
  }
  return outputs;
}

Outputs infer(const While& layer, const Operands& in) {
  require_all_present(in);
  const Graph& condition = require_subgraph(layer.condition, "condition", in.size());
  const Graph& body = require_subgraph(layer.body, "body", in.size());
  if (condition.outputs().size() != 1) {
    invalid("its condition gives {} outputs instead of one", condition.outputs().size());
  }
  const auto carried = static_cast<size_t>(layer.carried);
  if (carried > in.size() || carried > body.outputs().size()) {
    invalid("it carries {} values, but has {} inputs and its body {} outputs", layer.carried,
            in.size(), body.outputs().size());
  }
  Outputs outputs;
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    TensorInfo info = loosened(output_info(body, i));
    if (i < carried) {
      info = either(in[i], info, i);
    } else if (info.shape.is_ranked()) {
      info.shape.push_back(kUnknown);
    }
    outputs.push_back(info);
  }
  return outputs;
}

Outputs infer(const Switch&, const Operands& in) {
  require_condition(in, 1);
  return {in[0], in[0]};
}

Outputs infer(const Merge&, const Operands& in) {
  TensorInfo merged = in[0];
  for (size_t slot = 1; slot < in.size(); ++slot) merged = either(merged, in[slot], 0);
  return {merged};
}

Outputs infer(const Deferred& layer, const Operands&) {
  if (!layer.expand) invalid("it has no expansion");
  return layer.outputs;
}

}  // namespace

LAMINA_DEFINE_LAYER(If, .inputs = {"condition", variadic_slot("arguments")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .takes_4_bit = true, .is_pure = false, .is_control_flow = true);
LAMINA_DEFINE_LAYER(While, .inputs = {variadic_slot("inputs")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .takes_4_bit = true, .is_pure = false, .is_control_flow = true);
LAMINA_DEFINE_LAYER(Switch, .inputs = {"input", "condition"}, .outputs = {"if_false", "if_true"},
                    .takes_unranked = true, .is_pure = false, .is_control_flow = true);
LAMINA_DEFINE_LAYER(Merge, .inputs = {variadic_slot("inputs")}, .takes_unranked = true,
                    .is_pure = false, .is_control_flow = true);
LAMINA_DEFINE_LAYER(Deferred, .inputs = {variadic_slot("inputs")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .takes_4_bit = true, .is_pure = false, .is_control_flow = true);

}  // namespace lamina
