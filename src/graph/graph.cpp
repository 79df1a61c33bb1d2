#include "lamina/graph.h"

#include <algorithm>

#include "core/budget.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/dim_names.h"
#include "graph/editor.h"
#include "graph/nodes.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/structural.h"
#include "lamina/metadata.h"
#include "layers/operands.h"

namespace lamina {
namespace {

/// A layer with very many tensors takes the memory of several.
void count_layer(const Node& node, size_t outputs) {
  constexpr size_t kInputsPerLayer = 64;
  constexpr size_t kOutputsPerLayer = 8;
  counted(node.name);
  if (const auto* stand_in = node.layer.get_if<StandIn>()) counted(stand_in->options);
  Allowance::spend(Allowance::Kind::Layers,
                   1 + (node.inputs.size() / kInputsPerLayer) + (outputs / kOutputsPerLayer));
}

void check_axis_names(const std::string& port, const Shape& shape,
                      std::span<const std::string> names) {
  if (!names.empty() && names.size() != shape.rank())
    invalid("{} has shape {}, but {} names for its axes", quote(port), to_string(shape),
            names.size());
}

}  // namespace

TensorId Graph::add_input(std::string name, const TensorInfo& info, const Shape& usual_shape,
                          std::vector<std::string> axis_names) {
  check_axis_names(name, info.shape, axis_names);
  Shape usual = usual_shape;
  if (!usual.is_static() || !usual.is_compatible_with(info.shape)) {
    usual = info.shape;
    for (size_t axis = 0; axis < usual.rank(); ++axis) {
      if (usual[axis] == kUnknown) usual[axis] = 1;
    }
  }
  const TensorId tensor = add_tensor({info.with_shape(info.shape), name});
  inputs_.push_back({std::move(name), tensor, usual, std::move(axis_names)});
  return tensor;
}

TensorId Graph::add_constant(const Tensor& value, std::string name) {
  return add_constant(value ? ConstantData(value) : ConstantData(), std::move(name));
}

TensorId Graph::add_constant(ConstantData value, std::string name) {
  if (!value) invalid("constant {} has no value", quote(name));
  TensorInfo info = value.info();
  return add_tensor({std::move(info), std::move(name), std::move(value)});
}

TensorId Graph::add(Layer layer, std::vector<TensorId> inputs, LayerOptions options) {
  const Layer kept = layer;
  const size_t node_count = nodes_.size();
  const std::vector<TensorId> outputs =
      add_multi(std::move(layer), std::move(inputs), std::move(options));
  if (outputs.size() != 1) {
    nodes_.erase(nodes_.begin() + static_cast<ptrdiff_t>(node_count), nodes_.end());
    invalid("{} has {} outputs; use add_multi", kept.type_name(), outputs.size());
  }
  return outputs[0];
}

std::vector<TensorId> Graph::add_multi(Layer layer, std::vector<TensorId> inputs,
                                       LayerOptions options) {
  const size_t node_count = nodes_.size();
  Node node{std::move(layer), std::move(inputs), {}, std::move(options.name)};
  try {
    std::vector<TensorInfo> outputs = infer(node.layer, node.inputs, options.quantization);
    if (can_expand(*this, node)) {
      node.outputs = expand(node.layer, *this, node.inputs);
      GraphEditor::name_nodes(*this, node_count, node.name);
      return node.outputs;
    }
    lower(node.layer);
    count_layer(node, outputs.size());
    for (TensorInfo& info : outputs) {
      node.outputs.push_back(static_cast<TensorId>(tensors_.size()));
      tensors_.push_back({std::move(info)});
    }
  } catch (const Error&) {
    nodes_.erase(nodes_.begin() + static_cast<ptrdiff_t>(node_count), nodes_.end());
    rethrow_with_context(describe(node));
  }
  if (names_.current != nullptr) names_.current->pass_on(node);
  return nodes_.emplace_back(std::move(node)).outputs;
}

std::vector<TensorId> Graph::append(const Graph& other, std::span<const TensorId> inputs) {
  if (&other == this || !other.states_.empty()) {
    invalid("a graph cannot take in itself, or one that has state variables");
  }
  if (inputs.size() != other.inputs_.size()) {
    invalid("{} tensors were given to a graph with {} inputs", inputs.size(), other.inputs_.size());
  }
  std::vector<TensorId> here(other.tensors_.size(), kAbsent);
  for (size_t i = 0; i < inputs.size(); ++i) here[index_of(other.inputs_[i].tensor)] = inputs[i];
  const auto translate = [&](TensorId there) {
    if (there == kAbsent) return there;
    TensorId& tensor = here[index_of(there)];
    if (tensor == kAbsent && other.constant(there)) {
      tensor = add_constant(other.constant(there), other.name(there));
    }
    return tensor;
  };

  for (const Node& node : other.nodes_) {
    std::vector<TensorId> node_inputs = node.inputs;
    std::ranges::transform(node_inputs, node_inputs.begin(), translate);
    const std::vector<TensorId> outputs = add_multi(node.layer, std::move(node_inputs),
                                                    {node.name, stated_quantization(other, node)});
    for (size_t i = 0; i < outputs.size(); ++i) here[index_of(node.outputs[i])] = outputs[i];
  }
  std::vector<TensorId> outputs;
  outputs.reserve(other.outputs_.size());
  for (const Port& port : other.outputs_) outputs.push_back(translate(port.tensor));
  return outputs;
}

void Graph::add_output(std::string name, TensorId tensor, std::vector<std::string> axis_names) {
  check_axis_names(name, info(tensor).shape, axis_names);
  if (this->name(tensor).empty()) set_name(tensor, name);
  outputs_.push_back({std::move(name), tensor, {}, std::move(axis_names)});
}

TensorId Graph::add_state(std::string name, const Tensor& initial) {
  if (!initial) invalid("state variable {} has no initial value", quote(name));
  const TensorId tensor = add_tensor({initial.info().with_shape(initial.shape()), std::move(name)});
  states_.push_back({tensor, tensor, ConstantData(initial)});
  return tensor;
}

void Graph::update_state(TensorId current, TensorId next) {
  const auto state = std::ranges::lower_bound(states_, current, {}, &StateVariable::current);
  if (state == states_.end() || state->current != current)
    invalid("tensor {} is not a state variable", quote(name(current)));
  const TensorInfo& held = info(current);
  const TensorInfo& given = info(next);
  if (given.shape.is_ranked() &&
      (given.type != held.type || !given.shape.is_compatible_with(held.shape))) {
    invalid("state variable {} is {}, but its next value is {}", quote(name(current)),
            to_string(held), to_string(given));
  }
  state->next = next;
}

void Graph::set_metadata(Metadata metadata) {
  metadata_ = std::make_shared<const Metadata>(std::move(metadata));
}

const Metadata& Graph::metadata() const {
  static const Metadata kNone;
  return metadata_ ? *metadata_ : kNone;
}

void Graph::set_name(TensorId tensor, std::string name) {
  entry(tensor);
  counted(name);
  tensors_[index_of(tensor)].name = std::move(name);
}

Operation Graph::operation(const Node& node) const {
  std::vector<TensorInfo> outputs;
  outputs.reserve(node.outputs.size());
  for (const TensorId output : node.outputs) outputs.push_back(info(output));
  return {Operation::Validated{}, node.layer, infos(node.inputs), std::move(outputs)};
}

const Graph::Entry& Graph::entry(TensorId tensor) const {
  if (index_of(tensor) >= tensors_.size()) {
    if (tensor == kAbsent) invalid("a required tensor is absent");
    invalid("tensor {} is not in this graph, which has {}", index_of(tensor), tensors_.size());
  }
  return tensors_[index_of(tensor)];
}

TensorId Graph::add_tensor(Entry entry) {
  try {
    entry.info.validate();
    counted(entry.name);
  } catch (const Error&) {
    rethrow_with_context("tensor " + quote(entry.name));
  }
  tensors_.push_back(std::move(entry));
  return static_cast<TensorId>(tensors_.size() - 1);
}

InputInfos Graph::infos(std::span<const TensorId> tensors) const {
  InputInfos result(tensors.size());
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    if (tensors[slot] != kAbsent) result[slot] = info(tensors[slot]);
  }
  return result;
}

std::vector<TensorInfo> Graph::infer(const Layer& layer, std::span<const TensorId> inputs,
                                     std::span<const Quantization> quantization) const {
  const bool postponed = !layer.type().takes_unranked && !are_ranked(*this, inputs);
  return (postponed ? postponed_outputs : infer_outputs)(layer, infos(inputs), quantization);
}

}  // namespace lamina
