#include "plan/foresight.h"

#include <algorithm>
#include <array>

#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "graph/value.h"
#include "lamina/layer_type.h"
#include "lamina/layers/conversion.h"

namespace lamina {
namespace {

bool is_list(const TensorInfo& info) {
  return (info.type == DataType::Int32 || info.type == DataType::Int64) && !info.is_quantized() &&
         info.shape.is_static() && info.shape.elements() <= kLongestList;
}

/// A deferred layer's outputs when each name stands for a made-up number.
struct Trial {
  std::map<uint32_t, int64_t> numbers;
  std::vector<TensorInfo> outputs;
};

/// The names count on from `first` in steps of `step`. Nothing if the layer does not take them.
std::optional<Trial> try_numbers(const Graph& graph, const Node& node, int64_t first, int64_t step,
                                 const Limits& limits) {
  const Allowance own_layers(Allowance::Kind::Layers, limits.layers);
  Trial trial;
  Graph alone;
  std::vector<TensorId> inputs = node.inputs;
  try {
    for (TensorId& input : inputs) {
      if (input == kAbsent) continue;
      Shape shape;
      for (const Dim dim : DimNames::of(graph)->dims(input)) {
        const int64_t next = first + (step * std::ssize(trial.numbers));
        shape.push_back(dim.is_number() ? dim.number()
                                        : trial.numbers.emplace(dim.name(), next).first->second);
      }
      input = graph.constant(input) ? alone.add_constant(graph.constant(input))
                                    : alone.add_input("", graph.info(input).with_shape(shape));
    }
    const std::vector<TensorId> outputs = expand(node.layer, alone, inputs);
    if (!are_ranked(alone, outputs)) return std::nullopt;
    for (const TensorId output : outputs) trial.outputs.push_back(alone.info(output));
    return trial;
  } catch (const InvalidModel&) {
    return std::nullopt;
  } catch (const LimitExceeded&) {
    return std::nullopt;
  }
}

/// What two trials agree on. A name is taken only if no other has the same numbers.
std::vector<Declared> common_outputs(const Trial& a, const Trial& b, DimNames& names) {
  const auto dim_of = [&](int64_t first, int64_t second) -> Dim {
    if (first == second && first != kUnknown) return first;
    Dims alike;
    for (const auto& [name, number] : a.numbers) {
      if (number == first && b.numbers.at(name) == second) alike.push_back(Dim::named(name));
    }
    return alike.size() == 1 ? alike[0] : names.fresh();
  };
  std::vector<Declared> outputs;
  for (size_t slot = 0; slot < a.outputs.size(); ++slot) {
    const TensorInfo& info = a.outputs[slot];
    if (info.shape.rank() != b.outputs[slot].shape.rank()) return {};
    Declared& output = outputs.emplace_back(Declared{info.type, {}, info.quantization});
    for (size_t axis = 0; axis < info.shape.rank(); ++axis)
      output.dims.push_back(dim_of(info.shape[axis], b.outputs[slot].shape[axis]));
  }
  return outputs;
}

}  // namespace

Replacement Foresight::visit(const Node& node) {
  const auto is_unsure = [&](TensorId input) { return unsure_.contains(input); };
  if (node.layer.is<If>() || node.layer.is<While>() ||
      (!unsure_.empty() && std::ranges::any_of(node.inputs, is_unsure))) {
    unsure_.insert(node.outputs.begin(), node.outputs.end());
    return std::nullopt;
  }
  if (node.outputs.empty() || !are_ranked(graph_, node.inputs)) return std::nullopt;
  if (node.layer.is<Deferred>()) return expand_early(node);
  if (node.layer.is<OpenList>()) return share_list(node);
  if (const auto* query = node.layer.get_if<ShapeOf>()) {
    const Value measured(graph_, node.inputs[0]);
    return ids_of({extents_of(measured, measured.dims(), query->type)});
  }
  if (node.layer.is<Comparison>()) return compare_elements(node);
  return node.outputs.size() == 1 && is_list(graph_.info(node.outputs[0])) ? follow_elements(node)
                                                                           : std::nullopt;
}

Replacement Foresight::expand_early(const Node& node) {
  if (declared_.contains(node.outputs[0])) return std::nullopt;
  try {
    if (node.layer.as<Deferred>().expands_early) return expand(node.layer, graph_, node.inputs);
  } catch (const NeedsNumber& waiting) {
    if (waiting.outputs.size() == node.outputs.size()) return declare(node, waiting.outputs);
  } catch (const InvalidModel&) {
    return std::nullopt;  // If it is invalid with numbers too, the message can then name them.
  }
  const std::vector<Declared> guessed = guess_outputs(node);
  if (guessed.empty()) return std::nullopt;
  names_.assume();
  // The guess is checked when the layer expands, so it has to stay even if only its shape is read.
  const std::vector<TensorId> outputs = declare(node, guessed);
  editor_.pin(outputs[0]);
  return outputs;
}

std::vector<Declared> Foresight::guess_outputs(const Node& node) {
  if (!names_.may_assume() || are_ranked(graph_, node.outputs) ||
      !awaited_values(graph_, node).empty())
    return {};
  // Names that differ may have to be equal, and a window may need a long signal.
  constexpr std::array<std::pair<int64_t, int64_t>, 3> kNumbers{{{48, 16}, {48, 0}, {4096, 16}}};
  for (const auto& [first, step] : kNumbers) {
    const std::optional<Trial> a = try_numbers(graph_, node, first, step, limits_);
    const std::optional<Trial> b =
        a ? try_numbers(graph_, node, first * 5 / 3, 2 * step, limits_) : std::nullopt;
    if (b) return common_outputs(*a, *b, names_);
  }
  return {};
}

std::vector<TensorId> Foresight::declare(const Node& node, const std::vector<Declared>& outputs) {
  Deferred layer = node.layer.as<Deferred>();
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    Dims dims = outputs[slot].dims;
    // Such a layer is invalid, which its expansion will say.
    std::ranges::replace_if(
        dims, [](Dim dim) { return dim.number_or_unknown() < kUnknown; }, kUnknown);
    layer.outputs[slot] = {shape_of(dims), outputs[slot].type, outputs[slot].quantization};
  }
  const std::vector<TensorId> tensors = graph_.add_multi(std::move(layer), node.inputs);
  for (size_t slot = 0; slot < outputs.size(); ++slot)
    names_.equate(tensors[slot], outputs[slot].dims);
  declared_.insert(tensors[0]);
  return tensors;
}

Replacement Foresight::follow_elements(const Node& node) {
  const std::optional<Dims> elements =
      node.layer.is<Cast>() ? cast_elements(node) : moved_elements(node);
  if (!elements) return std::nullopt;
  const auto is_at_hand = [&](Dim dim) { return dim.is_number() || names_.witness(dim); };
  const Value output(graph_, node.outputs[0]);
  if (std::ranges::all_of(*elements, is_at_hand))
    return ids_of({list_of(graph_, *elements, output.shape(), output.type())});
  names_.set_elements(output.id(), *elements);
  return std::nullopt;
}

std::optional<Dims> Foresight::cast_elements(const Node& node) {
  if (!is_list(graph_.info(node.inputs[0]))) return std::nullopt;
  const Dims elements = names_.elements(node.inputs[0]);
  const auto is_narrow = [&](Dim dim) {
    return dim.is_number() ? std::in_range<int32_t>(dim.number()) : names_.is_extent(dim);
  };
  const bool keeps_all =
      node.layer.as<Cast>().type == DataType::Int64 || std::ranges::all_of(elements, is_narrow);
  return keeps_all ? std::optional(elements) : std::nullopt;
}

/// Folds the layer on the places of its inputs' elements, to see where each ends up.
std::optional<Dims> Foresight::moved_elements(const Node& node) {
  const Layer& layer = node.layer;
  const bool joins = layer.is<Concat>() || layer.is<Stack>();
  if (!layer.type().is_pure || !(layer.type().only_moves || joins || layer.is<Select>()))
    return std::nullopt;
  const Allowance own_layer(Allowance::Kind::Layers, node.inputs.size() + 1);
  Graph alone;
  Dims pool;
  std::vector<TensorId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const TensorId input = inputs[slot];
    const bool is_moved = joins || (slot == 0) != layer.is<Select>();
    if (is_moved ? !is_list(graph_.info(input)) : !graph_.constant(input)) return std::nullopt;
    if (!is_moved) {
      inputs[slot] = alone.add_constant(graph_.constant(input));
      continue;
    }
    const Dims own = names_.elements(input);
    const Integers places = axis_range(std::ssize(pool), std::ssize(pool) + std::ssize(own));
    inputs[slot] = alone.add_constant(Tensor::of<int64_t>(graph_.info(input).shape, places));
    pool.insert(pool.end(), own.begin(), own.end());
  }
  alone.add(layer, std::move(inputs));
  const std::optional<std::vector<Tensor>> places = folder_.evaluate(alone, alone.nodes()[0]);
  if (!places) return std::nullopt;
  Dims elements;
  for (const int64_t place : places->front().values<int64_t>()) elements.push_back(pool[place]);
  return elements;
}

/// Exporters look for -1 among extents, and never find it.
Replacement Foresight::compare_elements(const Node& node) {
  const TensorInfo output = graph_.info(node.outputs[0]);
  const auto is_listed = [&](TensorId input) {
    const TensorInfo& info = graph_.info(input);
    return is_list(info) && (info.shape == output.shape || info.elements() == 1);
  };
  if (node.layer.as<Comparison>().operation != ComparisonOperation::Equal ||
      !std::ranges::all_of(node.inputs, is_listed))
    return std::nullopt;
  const Dims left = names_.elements(node.inputs[0]);
  const Dims right = names_.elements(node.inputs[1]);
  const auto rules_out = [&](Dim number, Dim other) {
    return number.is_number() &&
           (other.is_number() || (number.number() < 0 && names_.is_extent(other)));
  };
  Integers verdicts;
  for (size_t index = 0; index < output.elements(); ++index) {
    const Dim a = left[index % left.size()];
    const Dim b = right[index % right.size()];
    if (a != b && !rules_out(a, b) && !rules_out(b, a)) return std::nullopt;
    verdicts.push_back(a == b ? 1 : 0);
  }
  return {
      {graph_.add_constant(Tensor::of<int64_t>(output.shape, verdicts).converted(output.type))}};
}

Replacement Foresight::share_list(const Node& node) {
  const auto& layer = node.layer.as<OpenList>();
  std::vector<int64_t> key{static_cast<int64_t>(layer.type), std::ssize(layer.shape)};
  key.insert(key.end(), layer.shape.begin(), layer.shape.end());
  for (const Dim dim : names_.elements(node.outputs[0]))
    key.insert(key.end(), {dim.number_or_unknown(), dim.name()});
  TensorId& shared = lists_.try_emplace(std::move(key), kAbsent).first->second;
  if (editor_.producer(shared) != nullptr) return {{shared}};
  shared = node.outputs[0];
  return std::nullopt;
}

}  // namespace lamina
