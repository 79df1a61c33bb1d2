#include "onnx/scope.h"

#include <algorithm>
#include <memory>

#include "core/budget.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "lamina/layers/control_flow.h"
#include "onnx/control_flow.h"
#include "onnx/narrow_values.h"
#include "onnx/old_opsets.h"
#include "onnx/reader/node_order.h"
#include "onnx/sequences.h"

namespace lamina::onnx {
namespace {

std::string qualified_name(const FileNode& node) {
  return node.domain.empty() ? std::string(node.op_type)
                             : fmt::format("{}.{}", node.domain, node.op_type);
}

/// Why a translator cannot take a node, as far as shows without shapes; empty if it can.
std::string objection(const ResolvedNode& resolved, const FileNode& node,
                      std::span<const Binding> inputs, const Graph& graph) {
  const Translator& translator = *resolved.translator;
  if (inputs.size() > words(translator.inputs).size() && !translator.inputs.ends_with("...")) {
    return fmt::format("it has {} inputs", inputs.size());
  }
  const auto known = words(node.attributes.empty() ? "" : translator.attributes);
  for (const Attribute& attribute : node.attributes) {
    if (std::ranges::find(known, attribute.name) == known.end() &&
        !is_old_hint(attribute.name, resolved.opset)) {
      return fmt::format("attribute {} is unknown", quote(attribute.name));
    }
  }
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Binding& input = inputs[slot];
    std::string_view obstacle = input.foreign;
    if (!obstacle.empty() && takes_foreign(node.op_type, slot, input, graph)) continue;
    if (input.wrapping != Wrapping{} && translator.expand != nullptr)
      obstacle = describe_wrapping(input.wrapping);
    if (!obstacle.empty()) return fmt::format("input {} is {}", quote(node.inputs[slot]), obstacle);
  }
  return {};
}

/// Nothing for a graph, a type or a large tensor.
std::optional<CustomAttribute::Value> custom_value(const Attribute& attribute) {
  using enum Attribute::Kind;
  const auto& [name, kind, reference, integers, reals, texts, tensor, graph, wrapping] = attribute;
  if (kind == Int && !integers.empty()) return integers[0];
  if (kind == Float && !reals.empty()) return reals[0];
  if (kind == String && !texts.empty()) return texts[0];
  if (kind == Ints) return integers;
  if (kind == Floats) return std::vector<double>(reals.begin(), reals.end());
  if (kind == Strings) return texts;
  constexpr size_t kMostElements = size_t{1} << 16U;
  if (kind != Tensor || !tensor.data || tensor.data.info().elements() > kMostElements)
    return std::nullopt;
  // Each call of a function makes its own copy, so each KiB counts as a layer.
  Allowance::spend(Allowance::Kind::Layers, tensor.data.info().elements() * sizeof(double) / 1024);
  if (is_float(tensor.data.info().type)) return tensor.data.value().to_reals();
  return tensor.data.value().to_integers();
}

std::vector<CustomAttribute> custom_attributes(std::span<const Attribute> attributes) {
  std::vector<CustomAttribute> known;
  for (const Attribute& attribute : attributes) {
    if (auto value = custom_value(attribute)) known.push_back({attribute.name, std::move(*value)});
  }
  return known;
}

Deferred deferred(ResolvedNode resolved, StandIn stand_in, size_t input_count) {
  Deferred layer{
      stand_in.name, value_inputs(*resolved.translator, input_count), stand_in.outputs, {}, true};
  for (TensorInfo& output : layer.outputs) output.shape = Shape::unranked();
  layer.expand = [resolved = std::move(resolved), stand_in = std::move(stand_in)](
                     Graph& graph, std::span<const TensorId> inputs) {
    try {
      return ids_of(expand(resolved, graph, values_of(graph, inputs)));
    } catch (const Untranslatable& refusal) {
      StandIn refused = stand_in;
      refused.reason = refusal.reason;
      refused.attributes = custom_attributes(resolved.attributes);
      return graph.add_multi(std::move(refused), {inputs.begin(), inputs.end()});
    }
  };
  return layer;
}

/// Puts the tensors of a node's wanted outputs in their slots.
std::vector<Binding> spread(const FileNode& node, std::span<const TensorId> wanted) {
  std::vector<Binding> outputs(node.outputs.size());
  size_t next = 0;
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (!node.outputs[slot].empty()) outputs[slot].tensor = wanted[next++];
  }
  return outputs;
}

std::vector<TensorId> tensors_of(std::span<const Binding> bindings) {
  std::vector<TensorId> tensors;
  for (const Binding& binding : bindings) tensors.push_back(binding.tensor);
  return tensors;
}

/// An output that the model cannot give.
TensorId refused_output(Graph& graph, std::string_view name, std::string_view what) {
  const StandIn layer{"Output", fmt::format("its value is {}", what), {}, {{Shape::unranked()}}};
  return graph.add(layer, {}, {std::string(name)});
}

bool is_constant_false(const Graph& graph, TensorId tensor) {
  const ConstantData& value = graph.constant(tensor);
  return value && value.info().elements() == 1 && value.value().to_integers()[0] == 0;
}

Binding bind(Graph& graph, const StoredTensor& stored, std::string_view name) {
  return {stored.data ? graph.add_constant(stored.data, std::string(name)) : kAbsent,
          stored.foreign};
}

/// Values that Lamina cannot hold count as equal, since whatever reads them is refused.
bool holds(const Graph& graph, const Binding& binding, const StoredTensor& stored) {
  if (binding.foreign != stored.foreign) return false;
  if (!stored.data) return true;
  const ConstantData& held = graph.constant(binding.tensor);
  if (!held || held.info() != stored.data.info()) return false;
  const Tensor first = held.value();
  const Tensor second = stored.data.value();
  return std::ranges::equal(first.bytes(), second.bytes());
}

/// Each call of a function copies its attributes, so each KiB counts as a layer.
void count_copy(const Attribute& attribute) {
  size_t bytes = attribute.name.size() + (attribute.integers.size() * sizeof(int64_t)) +
                 (attribute.reals.size() * sizeof(float));
  for (const std::string& text : attribute.texts) bytes += sizeof(std::string) + text.size();
  Allowance::spend(Allowance::Kind::Layers, bytes / 1024);
}

}  // namespace

TensorInfo trusted(const Declaration& declared, const Options& options) {
  const Shape& shape = declared.info.shape;
  if (!declared.is_typed) return {Shape::unranked()};
  if (options.shapes.empty() || !shape.is_ranked()) return declared.info;
  return declared.info.with_shape(Shape::unknown(shape.rank()));
}

Value as_declared(Value output, const TensorInfo& info, const Declaration& declared) {
  if (output.info().shape.is_ranked() || !declared.is_typed) return output;
  const Deferred identity{
      "Identity",
      {},
      {info},
      [](Graph&, std::span<const TensorId> inputs) { return std::vector{inputs[0]}; },
      true};
  Graph& graph = output.graph();
  return {graph, graph.add(identity, {output.id()}, {std::string(declared.name)})};
}

Scope Scope::nested(Graph& graph, RandomInputs& random) const {
  Scope scope(model_, graph, random, opset_);
  scope.depth_ = depth_ + 1;
  scope.prefix_ = prefix_;
  scope.call_attributes_ = call_attributes_;
  check_depth(scope.depth_, options().limits);
  return scope;
}

void Scope::define(std::string_view name, Binding binding) {
  if (!name.empty() && !names_.emplace(name, binding).second) {
    invalid("value {} is defined twice", quote(name));
  }
}

Binding Scope::lookup(std::string_view name) const {
  if (name.empty()) return {};
  const auto found = names_.find(name);
  if (found == names_.end()) invalid("value {} is used before anything defines it", quote(name));
  return found->second;
}

Binding Scope::result(std::string_view name) const {
  const Binding binding = lookup(name);
  return binding.foreign.empty() ? binding : Binding{refused_output(graph_, name, binding.foreign)};
}

Value Scope::tensor_result(std::string_view name) const {
  const Binding binding = result(name);
  if (binding.wrapping == Wrapping{}) return {graph_, binding.tensor};
  return {graph_, refused_output(graph_, name, describe_wrapping(binding.wrapping))};
}

void Scope::add_initializers(const FileGraph& source) {
  for (const Initializer& initializer : source.initializers) {
    if (!defines(initializer.name)) {
      define(initializer.name, bind(graph_, initializer.tensor, initializer.name));
    } else if (!holds(graph_, lookup(initializer.name), initializer.tensor)) {
      invalid("initializer {} is defined twice, with different values", quote(initializer.name));
    }
  }
}

void Scope::add_nodes(const FileGraph& source) {
  for (const Declaration& value : source.intermediates) declarations_[value.name] = &value;
  for (const Declaration& value : source.outputs) declarations_[value.name] = &value;
  add_nodes(source.nodes);
}

void Scope::add_nodes(std::span<const FileNode> nodes) {
  add_in_dependency_order(
      nodes, prefix_, [this](std::string_view name) { return defines(name); },
      [this](const FileNode& node) { add_node(node); });
}

void Scope::add_node(const FileNode& node) {
  check_layer_count(std::max(++model_.nodes, graph_.nodes().size()), options().limits);
  const std::string name = prefix_ + std::string(node.label());
  const std::vector<Binding> outputs = translate(node, name);
  if (outputs.size() < node.outputs.size()) {
    invalid("{}: it has {} outputs, but gives {}", describe_layer(name, node.op_type),
            node.outputs.size(), outputs.size());
  }
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (defines(node.outputs[slot])) {
      invalid("{}: its output {} is already defined", describe_layer(name, node.op_type),
              quote(node.outputs[slot]));
    }
    define(node.outputs[slot], outputs[slot]);
    const TensorId tensor = outputs[slot].tensor;
    if (tensor != kAbsent && graph_.name(tensor).empty()) {
      graph_.set_name(tensor, prefix_ + std::string(node.outputs[slot]));
    }
  }
}

std::vector<Attribute> Scope::resolve_attributes(const FileNode& node) const {
  std::vector<Attribute> resolved;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      resolved.push_back(attribute);
    } else if (const auto given =
                   std::ranges::find(call_attributes_, attribute.reference, &Attribute::name);
               given != call_attributes_.end()) {
      resolved.emplace_back(*given).name = attribute.name;
    }
  }
  for (const Attribute& attribute : resolved) count_copy(attribute);
  return resolved;
}

std::vector<TensorInfo> Scope::declared_outputs(const FileNode& node) const {
  std::vector<TensorInfo> outputs;
  for (const std::string_view output : node.outputs) {
    if (output.empty()) continue;
    const auto found = declarations_.find(output);
    outputs.push_back(
        trusted(found != declarations_.end() ? *found->second : Declaration{}, options()));
  }
  return outputs;
}

ResolvedNode Scope::resolve(const FileNode& node, std::string_view name) const {
  if (node.domain.empty() && opset_ < 1) invalid("the model does not say which opset it uses");
  const Translator* translator = find_control_flow(name);
  if (name == "Dropout" && node.inputs.size() > 2) {
    const TensorId mode = lookup(node.inputs[2]).tensor;
    if (mode != kAbsent && !is_constant_false(graph_, mode))
      translator = &training_dropout_translator();
  }
  if (translator == nullptr) translator = find_sequence_operator(name);
  if (translator == nullptr) translator = find_old_translator(name, opset_);
  if (translator == nullptr) translator = find_translator(name);
  ResolvedNode resolved{translator, opset_,           resolve_attributes(node),
                        {},         options().limits, model_.nodes};
  for (const std::string_view output : node.outputs)
    resolved.wanted_outputs.push_back(!output.empty());
  return resolved;
}

std::vector<Binding> Scope::translate(const FileNode& node, const std::string& name) {
  const auto function = model_.functions.find({node.domain, node.op_type, node.overload});
  if (function != model_.functions.end()) return call_function(*function->second, node, name);

  std::vector<Binding> inputs;
  for (const std::string_view input : node.inputs) inputs.push_back(lookup(input));
  StandIn stand_in{qualified_name(node), {}, {}, declared_outputs(node)};
  ResolvedNode resolved = resolve(node, stand_in.name);

  // These two only name a value, so they need neither its shape nor a type that Lamina has.
  if (stand_in.name == "Identity" && inputs.size() == 1 && resolved.attributes.empty())
    return inputs;
  if (stand_in.name == "Constant" && resolved.attributes.size() == 1 &&
      (resolved.attributes[0].name == "value" || resolved.attributes[0].name == "sparse_value")) {
    return {bind(graph_, resolved.attributes[0].tensor, "")};
  }
  if (resolved.translator != nullptr) stand_in.reason = objection(resolved, node, inputs, graph_);
  if (resolved.translator == nullptr || !stand_in.reason.empty()) {
    stand_in.attributes = custom_attributes(resolved.attributes);
    return add_stand_in(node, std::move(stand_in), inputs, name);
  }
  if (resolved.translator->expand != nullptr)
    return add_operator(node, std::move(resolved), std::move(stand_in), inputs, name);

  if (find_control_flow(stand_in.name) != nullptr)
    return add_control_flow(*this, resolved, inputs, name);
  try {
    const size_t first = graph_.nodes().size();
    const DataType hint = stand_in.outputs.empty() ? DataType::Float32 : stand_in.outputs[0].type;
    const Binding output = add_sequence_operator(resolved, graph_, inputs, hint);
    GraphEditor::name_nodes(graph_, first, name);
    return {output};
  } catch (const Untranslatable& refusal) {
    stand_in.reason = refusal.reason;
    return add_stand_in(node, std::move(stand_in), inputs, name);
  } catch (const InvalidModel&) {
    rethrow_with_context(describe_layer(name, node.op_type));
  }
}

std::vector<Binding> Scope::add_operator(const FileNode& node, ResolvedNode resolved,
                                         StandIn stand_in, std::span<const Binding> inputs,
                                         const std::string& name) {
  const size_t first = graph_.nodes().size();
  std::vector<TensorId> tensors = tensors_of(inputs);
  const NarrowType* narrow = adapt_to_narrow_types(resolved, inputs, graph_, tensors);
  if (resolved.translator->trait == Trait::Random) {
    tensors.resize(words(resolved.translator->inputs).size(), kAbsent);
    const bool has_seed = std::ranges::count(resolved.attributes, "seed", &Attribute::name) != 0;
    tensors.insert(tensors.end(), {has_seed ? kAbsent : random_.seed().id(), random_.tick().id()});
  }
  GraphEditor::name_nodes(graph_, first, name);
  Deferred layer = deferred(std::move(resolved), std::move(stand_in), tensors.size());
  std::vector<Binding> outputs =
      spread(node, graph_.add_multi(std::move(layer), std::move(tensors), {name}));
  if (narrow != nullptr && !outputs.empty()) outputs[0].foreign = narrow->name();
  return outputs;
}

std::vector<Binding> Scope::add_stand_in(const FileNode& node, StandIn stand_in,
                                         std::span<const Binding> inputs, const std::string& name) {
  stand_in.options = node.encoded;
  std::vector<Binding> outputs =
      spread(node, graph_.add_multi(std::move(stand_in), tensors_of(inputs), {name}));
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const auto declared = declarations_.find(node.outputs[slot]);
    if (declared != declarations_.end()) outputs[slot].wrapping = declared->second->wrapping;
  }
  return outputs;
}

std::vector<Binding> Scope::call_function(const FileFunction& function, const FileNode& node,
                                          const std::string& name) const {
  if (node.inputs.size() > function.inputs.size()) {
    invalid("{}: it has {} inputs, but the function takes {}", describe_layer(name, node.op_type),
            node.inputs.size(), function.inputs.size());
  }
  std::vector<Attribute> attributes = resolve_attributes(node);
  attributes.insert(attributes.end(), function.defaults.begin(), function.defaults.end());
  Scope body = nested(graph_, random_);
  body.opset_ = function.opset > 0 ? function.opset : opset_;
  body.prefix_ = name + "/";
  body.call_attributes_ = attributes;
  for (size_t slot = 0; slot < function.inputs.size(); ++slot) {
    body.define(function.inputs[slot],
                slot < node.inputs.size() ? lookup(node.inputs[slot]) : Binding{});
  }
  body.add_nodes(function.nodes);
  std::vector<Binding> outputs;
  for (const std::string_view output : function.outputs) outputs.push_back(body.lookup(output));
  return outputs;
}

}  // namespace lamina::onnx
