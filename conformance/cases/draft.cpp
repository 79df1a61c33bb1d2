#include "conformance/cases/draft.h"

#include <algorithm>
#include <string>
#include <utility>

#include "conformance/cases/evaluate.h"

namespace lamina::conformance {

Draft::Draft(const Random& random, Kind kind, Size size, bool is_chain, Welcome welcome)
    : Random(random), kind_(kind), size_(size), is_chain_(is_chain), welcome_(std::move(welcome)) {
  case_.random = branch("inputs");
  case_.is_large = is_large();
  // Extreme data would leave a chain's later layers nothing but saturated values to work on.
  case_.style = pick({Style::Ordinary, Style::Ordinary, Style::Ordinary, Style::Coarse,
                      is_chain ? Style::Ordinary : Style::Extreme});
  if (is_float(kind.type) && branch("special").one_in(4)) case_.style = Style::Special;
  has_constant_weights_ = !one_in(is_chain ? 12 : 4);
}

int64_t Draft::by_size(int64_t tiny, int64_t medium, int64_t large) const {
  if (size_ == Size::Tiny) return tiny;
  return size_ == Size::Medium ? medium : large;
}

Kind Draft::any_kind(Kinds kinds) {
  const std::vector<Kind> choices = members(kinds);
  return choices[below(choices.size())];
}

int64_t Draft::extent(int64_t limit) {
  limit = std::max<int64_t>(limit, 1);
  int64_t choice = between(1, by_size(4, 7, 24));
  if (size_ != Size::Tiny && flip()) {
    const int64_t width = pick({4, 8, 8, 12, 16, 16, 24, 32, 32, 48, 64, 96, 128});
    choice = width + pick({-1, 0, 0, 1});
  }
  return choice <= limit ? choice : between(1, std::min<int64_t>(limit, 7));
}

Shape Draft::filled_shape(size_t min_rank, size_t max_rank) {
  Shape shape = Shape::unknown(min_rank + below(max_rank - min_rank + 1));
  if (shape.rank() == 0) return shape;
  int64_t room = by_size(24, 500, 60'000);
  std::vector<int64_t> order = permutation(shape.rank());
  // Kernels vectorise the last axis, so that one usually chooses first.
  if (!one_in(4)) std::iter_swap(order.begin(), std::max_element(order.begin(), order.end()));
  for (const int64_t axis : order) {
    shape[static_cast<size_t>(axis)] =
        extent(axis == order[0] ? room : std::min(room, room / 3 + 2));
    room /= shape[static_cast<size_t>(axis)];
  }
  if (is_large()) shape[below(shape.rank())] *= room;
  return shape;
}

Shape Draft::shape(size_t min_rank, size_t max_rank) {
  Shape shape = filled_shape(min_rank, max_rank);
  if (shape.rank() > 0 && !is_large() && one_in(20)) shape[below(shape.rank())] = 0;
  return shape;
}

Shape Draft::part_of(const Shape& shape) {
  if (one_in(3)) return shape;
  Shape part(shape.extents().subspan(flip() ? 0 : below(shape.rank() + 1)));
  const bool keeps_only_last = one_in(4);
  for (size_t axis = 0; axis < part.rank(); ++axis) {
    if (keeps_only_last ? axis + 1 < part.rank() : one_in(3)) part[axis] = 1;
  }
  return part;
}

int32_t Draft::spelled(size_t axis, size_t rank) {
  return static_cast<int32_t>(axis) - (flip() ? static_cast<int32_t>(rank) : 0);
}

TensorInfo Draft::describe(Kind kind, const Shape& shape, const Values& values) {
  if (!kind.quantized) return {shape, kind.type};
  return {shape, kind.type, input_quantization(kind.type, values, style(), *this)};
}

TensorId Draft::input(const Shape& shape, const Values& values) {
  return input_of(describe(kind_, shape, values), values);
}

TensorId Draft::constant(const Shape& shape, const Values& values) {
  return constant_of(describe(kind_, shape, values), values);
}

TensorId Draft::operand(const Shape& shape, const Values& values) {
  return operand_of(describe(kind_, shape, values), values);
}

TensorId Draft::tensor_of(const TensorInfo& info, const Values& values) {
  if (disguise_) {
    Disguise suspended = std::exchange(disguise_, nullptr);
    const TensorId computed = suspended(info, values);
    disguise_ = std::move(suspended);
    if (computed != kAbsent) return computed;
  }
  if (info.constant) {
    // A fused factor counts as part of the weights, which a chain's layer-by-layer bound cannot
    // see.
    const bool stays_ordinary = is_chain_ && style() == Style::Special;
    return literal(
        draw_tensor(info, values, stays_ordinary ? Style::Ordinary : style(), Random(bits())));
  }
  const std::string name = "x" + std::to_string(case_.values.size());
  case_.values.push_back(values);
  return case_.graph.add_input(name, info);
}

TensorId Draft::input_of(const TensorInfo& info, const Values& values) {
  return tensor_of(info.with_shape(info.shape), values);
}

TensorId Draft::constant_of(const TensorInfo& info, const Values& values) {
  return tensor_of({info.shape, info.type, info.quantization, true}, values);
}

TensorId Draft::operand_of(const TensorInfo& info, const Values& values) {
  return flip() ? constant_of(info, values) : input_of(info, values);
}

TensorId Draft::weight_of(const TensorInfo& info, const Values& values) {
  // Where weights arrive at run time, some of the others are still constant.
  return has_constant_weights_ || one_in(4) ? constant_of(info, values) : input_of(info, values);
}

TensorId Draft::scalar(double value) {
  return literal(Tensor::of<double>({}, {value}).converted(kind_.type));
}

TensorId Draft::add(const Layer& layer, const std::vector<TensorId>& inputs) {
  return add_multi(layer, inputs).at(0);
}

std::vector<TensorId> Draft::add_multi(const Layer& layer, const std::vector<TensorId>& inputs) {
  return case_.graph.add_multi(layer, inputs);
}

TensorId Draft::compute(const Layer& layer, const std::vector<TensorId>& inputs) {
  const auto is_quantized = [&](TensorId id) { return id != kAbsent && info(id).is_quantized(); };
  const auto data = std::ranges::find_if(inputs, is_quantized);
  if (data == inputs.end() || one_in(12)) return add(layer, inputs);

  std::vector<Tensor> reals = sample(inputs);
  for (Tensor& tensor : reals) {
    if (tensor && tensor.info().is_quantized()) tensor = tensor.converted(DataType::Float32);
  }
  const Tensor result = evaluate(layer, reals)[0];
  return compute(layer, inputs, fitted_quantization(info(*data).type, result, style(), *this));
}

TensorId Draft::compute(const Layer& layer, const std::vector<TensorId>& inputs,
                        const Quantization& output) {
  return case_.graph.add(layer, inputs, {.quantization = {output}});
}

Quantization Draft::fit(TensorId tensor, DataType type) {
  return fitted_quantization(type, sample({tensor})[0], style(), *this);
}

std::vector<Tensor> Draft::sample(const std::vector<TensorId>& tensors) {
  const Graph& graph = case_.graph;
  samples_.resize(graph.tensor_count());
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const TensorId input = graph.inputs()[i].tensor;
    Tensor& value = samples_[index_of(input)];
    if (!value) value = case_.draw_input(i, shape_of(input), 0);
  }
  for (; sampled_nodes_ < graph.nodes().size(); ++sampled_nodes_) {
    evaluate(graph, graph.nodes()[sampled_nodes_], samples_);
  }
  return gather(graph, tensors, samples_);
}

void Draft::expose(TensorId tensor) {
  Graph& graph = case_.graph;
  if (std::ranges::count(graph.outputs(), tensor, &Port::tensor) == 0) {
    graph.add_output("y" + std::to_string(graph.outputs().size()), tensor);
  }
}

Graph& Draft::restate() {
  Graph& restated = case_.restated.emplace();
  for (const Port& port : case_.graph.inputs()) {
    const TensorInfo known = info(port.tensor);
    restated.add_input(port.name, known.with_shape(Shape::unknown(known.shape.rank())));
  }
  return restated;
}

Case Draft::finish() && {
  std::vector<bool> is_read(case_.graph.tensor_count());
  for (const Node& node : case_.graph.nodes()) {
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) is_read[index_of(input)] = true;
    }
  }
  for (const Node& node : case_.graph.nodes()) {
    for (const TensorId output : node.outputs) {
      if (!is_read[index_of(output)]) expose(output);
    }
  }
  return std::move(case_);
}

}  // namespace lamina::conformance
