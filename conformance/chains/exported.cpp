// Layers as exporters spell them out, which simplification recognises and puts back together. Some
// cases are near misses, which it must leave alone.

#include <cmath>
#include <numbers>

#include "conformance/chains/spelling.h"
#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"

namespace lamina::conformance {
namespace {

using enum BinaryOperation;

TensorId power(Draft& draft, TensorId x, int exponent) {
  if (draft.flip()) return binary(draft, Power, x, draft.scalar(exponent));
  const TensorId square = binary(draft, Mul, x, x);
  return exponent == 2 ? square : binary(draft, Mul, square, x);
}

Shape tokens(Draft& draft) {
  Shape shape = draft.flip() ? Shape{draft.between(1, 2)} : Shape{};
  shape.push_back(draft.between(1, draft.by_size(3, 9, 40)));
  shape.push_back(draft.is_large() ? draft.between(100, 200) : 2 + draft.extent(65));
  return shape;
}

void matmul_and_add(Draft& draft) {
  const Shape shape = tokens(draft);
  const int64_t width = draft.extent(65);
  const BatchMatMul layer{.transpose_b = draft.one_in(4)};
  const Shape weights = layer.transpose_b ? Shape{width, shape.back()} : Shape{shape.back(), width};
  TensorId x = draft.input(shape);
  x = draft.one_in(4) ? add_fully_connected(draft, x, width)
                      : apply(draft, layer, {x, draft.constant(weights, {-0.3, 0.3})});
  const Shape bias = draft.one_in(4) ? draft.part_of(draft.shape_of(x)) : Shape{width};
  x = binary(draft, Add, x, draft.constant(bias));
  if (draft.flip()) x = apply(draft, any_activation(draft, draft.any<ActivationFunction>()), {x});
  if (draft.one_in(3)) binary(draft, Add, x, draft.input(draft.shape_of(x)));
}

/// `x` over the root of its mean square.
TensorId over_root_mean_square(Draft& draft, TensorId x, const Reduce& mean) {
  const TensorId variance = apply(draft, mean, {power(draft, x, 2)});
  const TensorId padded = with_scalar(draft, Add, variance, draft.pick({1e-5, 1e-3, 0.1}));
  const auto of = [&](UnaryOperation operation, TensorId operand) {
    return apply(draft, ElementwiseUnary{operation}, {operand});
  };
  switch (draft.below(6)) {
    case 0:
      return binary(draft, Mul, x, of(UnaryOperation::Rsqrt, padded));
    case 1:
      return binary(draft, Mul, x,
                    of(UnaryOperation::Reciprocal, of(UnaryOperation::Sqrt, padded)));
    case 2:
      return binary(draft, Mul, x, with_scalar(draft, Power, padded, -0.5));
    case 3: {
      const TensorId root = of(UnaryOperation::Sqrt, padded);
      return binary(draft, Mul, x, binary(draft, Div, draft.scalar(draft.one_in(8) ? 2 : 1), root));
    }
    default:
      return binary(draft, Div, x, of(UnaryOperation::Sqrt, padded));
  }
}

void normalization(Draft& draft, bool centres) {
  const Shape shape = tokens(draft);
  const Reduce mean{ReduceOperation::Mean, {draft.one_in(10) ? -2 : -1}, true};
  TensorId x = draft.input(shape);
  if (centres) x = binary(draft, Sub, x, apply(draft, mean, {x}));
  TensorId y = over_root_mean_square(draft, x, mean);
  for (const BinaryOperation operation : {Mul, Add}) {
    const Shape parameter = draft.one_in(8) ? draft.part_of(shape) : Shape{shape.back()};
    if (!draft.one_in(5)) y = binary(draft, operation, y, draft.constant(parameter));
  }
}

void layer_norm(Draft& draft) { normalization(draft, true); }

void rms_norm(Draft& draft) { normalization(draft, false); }

void gelu(Draft& draft) {
  const TensorId x = draft.input(tokens(draft), {-5, 5});
  TensorId curve = kAbsent;
  if (draft.one_in(3)) {
    const TensorId cubic = with_scalar(draft, Mul, power(draft, x, 3), 0.044715);
    const TensorId inner =
        with_scalar(draft, Mul, binary(draft, Add, x, cubic), std::sqrt(2 / std::numbers::pi));
    curve = apply(draft, Activation{ActivationFunction::Tanh}, {inner});
  } else {
    curve = apply(draft, ElementwiseUnary{UnaryOperation::Erf},
                  {divided(draft, x, std::numbers::sqrt2)});
  }
  const TensorId gate = with_scalar(draft, Add, curve, 1);
  switch (draft.below(3)) {
    case 0:
      with_scalar(draft, Mul, binary(draft, Mul, x, gate), 0.5);
      break;
    case 1:
      binary(draft, Mul, with_scalar(draft, Mul, x, 0.5), gate);
      break;
    default:
      binary(draft, Mul, x, with_scalar(draft, Mul, gate, 0.5));
  }
}

/// Swish and hard-swish, as a tensor times a function of itself.
void self_gate(Draft& draft) {
  const TensorId x = draft.input(tokens(draft), {-5, 5});
  if (draft.flip()) {
    const Activation gate = any_activation(
        draft, draft.pick({ActivationFunction::Sigmoid, ActivationFunction::HardSigmoid}));
    binary(draft, Mul, x, apply(draft, gate, {x}));
    return;
  }
  const TensorId ramp =
      apply(draft, Activation{ActivationFunction::Clamp, 0, 6}, {with_scalar(draft, Add, x, 3)});
  draft.flip() ? divided(draft, binary(draft, Mul, x, ramp), 6)
               : binary(draft, Mul, x, divided(draft, ramp, 6));
}

TensorId dequantized(Draft& draft, TensorId x) { return draft.add(Dequantize{}, {x}); }

/// The inputs of a float layer with quantised weights.
std::vector<TensorId> dequantized_operands(Draft& draft, TensorId x, const Shape& weights,
                                           size_t channel_axis) {
  const int64_t depth = weights.elements() / weights[channel_axis];
  std::vector<TensorId> operands = with_weights(draft, x, weights, channel_axis, depth);
  for (TensorId& operand : operands) operand = dequantized(draft, operand);
  return operands;
}

TensorId any_float_layer(Draft& draft) {
  const Layout layout = draft.any<Layout>();
  const Shape shape = image_shape(draft, layout);
  const TensorId x = draft.input(shape);
  const size_t axis = channel_axis(4, layout);
  const auto other = [&](const Shape& its) { return dequantized(draft, draft.operand(its)); };
  const ElementwiseBinary arithmetic{draft.pick({Add, Add, Sub, Mul})};
  switch (draft.below(10)) {
    case 0:
      return add_pooling(draft, dequantized(draft, x), layout, any_window(draft, shape, layout));
    case 1:
      return draft.add(arithmetic, {dequantized(draft, x), other(draft.part_of(shape))});
    case 2:
      return draft.add(any_activation(draft, draft.any<ActivationFunction>()),
                       {dequantized(draft, x)});
    case 3:
      return draft.add(Concat{static_cast<int32_t>(axis)}, {dequantized(draft, x), other(shape)});
    case 4:
      return draft.add(draft.pick<Layer>({Softmax{}, Transpose{{0, 2, 3, 1}}, Reshape{{-1}},
                                          Reduce{ReduceOperation::Mean, {2, 3}}}),
                       {dequantized(draft, x)});
    case 5:
      return draft.add(FullyConnected{},
                       dequantized_operands(draft, x, {draft.extent(33), shape.back()}, 0));
    case 6:
      return draft.add(BatchMatMul{},
                       {dequantized(draft, x), other({shape.back(), draft.extent(33)})});
    default:
      break;
  }
  const int64_t size = draft.pick({1, 3});
  Shape weights{any_channels(draft), size, size, size};
  weights[axis] = shape[axis];
  return draft.add(Convolution2d{.padding = Padding::Same, .layout = layout},
                   dequantized_operands(draft, x, weights, 0));
}

void qdq_group(Draft& draft) {
  draft.allow_qdq_groups();
  TensorId y = any_float_layer(draft);
  if (draft.one_in(3)) {
    y = draft.add(
        any_activation(draft, draft.pick({ActivationFunction::Relu, ActivationFunction::Clamp})),
        {y});
  }
  if (draft.one_in(12)) draft.expose(y);
  const DataType type = draft.one_in(8) ? draft.any_kind(kQuantized8).type : draft.kind().type;
  y = draft.add(Quantize{type, draft.fit(y, type)}, {y});
  if (draft.one_in(4)) dequantized(draft, y);
}

/// A dilated convolution of an image or a line, as TensorFlow writes it.
void dilation_in_batches(Draft& draft) {
  const size_t axes = draft.one_in(3) ? 1 : 2;
  const int32_t taps = draft.pick({2, 3, 3});
  const size_t unit_axis = draft.below(2);
  Shape shape{draft.between(1, 2)};
  SpaceToBatchNd forth;
  BatchToSpaceNd back;
  Window window;
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t block = draft.pick({2, 3, 4, 6});
    const int64_t reach = (taps - 1) * block;
    const int64_t before = draft.pick({int64_t{0}, reach / 2, reach});
    shape.push_back(reach + draft.between(2, 9));
    const int64_t excess = block - 1 - ((before + shape.back() + block - 1) % block);
    forth.block.push_back(block);
    forth.pad_before.push_back(before);
    forth.pad_after.push_back(excess + (draft.flip() ? block : 0));
    back.crop_before.push_back(draft.one_in(6) ? 1 : 0);
    back.crop_after.push_back(excess);
    window.size[axes == 1 ? 1 - unit_axis : axis] = taps;
  }
  back.block = forth.block;
  shape.push_back(draft.extent(20));
  TensorId x = draft.add(forth, {draft.input(shape)});
  const auto at_unit_axis = [&](std::vector<int64_t>& extents) {
    return extents.begin() + 1 + static_cast<ptrdiff_t>(unit_axis);
  };
  if (std::vector<int64_t> image = to_vector(draft.shape_of(x)); axes == 1) {
    image.insert(at_unit_axis(image), 1);
    x = draft.add(Reshape{image}, {x});
  }
  x = draft.flip() ? add_depthwise(draft, x, Layout::ChannelsLast, window)
                   : add_convolution(draft, x, Layout::ChannelsLast, window, draft.extent(20));
  if (draft.flip()) x = draft.add(Activation{ActivationFunction::Relu}, {x});
  if (std::vector<int64_t> line = to_vector(draft.shape_of(x)); axes == 1) {
    line.erase(at_unit_axis(line));
    x = draft.add(Reshape{line}, {x});
  }
  draft.add(back, {x});
}

/// One-dimensional convolutions on an image of one column, as some converters write them.
void column_convolutions(Draft& draft) {
  TensorId x = draft.input(
      {draft.between(1, 2), draft.between(2, draft.by_size(5, 30, 90)), 1, any_channels(draft)});
  for (int64_t count = draft.between(1, 3); count > 0; --count) {
    Window window = any_window(draft, draft.shape_of(x), Layout::ChannelsLast);
    window.size[1] = 1;
    if (!draft.one_in(8)) window.before[1] = window.after[1] = 0;
    x = draft.flip() ? add_depthwise(draft, x, Layout::ChannelsLast, window)
                     : add_convolution(draft, x, Layout::ChannelsLast, window, any_channels(draft));
    if (draft.flip()) x = binary(draft, Add, x, draft.operand(draft.part_of(draft.shape_of(x))));
    if (draft.flip()) x = draft.add(Activation{ActivationFunction::Relu}, {x});
  }
}

/// Arithmetic whose operands are earlier results, inputs and constants, broadcast in any way.
void elementwise_graph(Draft& draft) {
  const Shape shape = draft.shape();
  std::vector<TensorId> results{draft.input(draft.one_in(6) ? draft.part_of(shape) : shape)};
  const auto any_result = [&] { return results[draft.below(results.size())]; };
  for (int64_t count = draft.between(2, 6); count > 0; --count) {
    const TensorId x = draft.one_in(4) ? any_result() : results.back();
    const TensorId other = draft.flip() ? any_result() : draft.operand(draft.part_of(shape));
    const BinaryOperation operation =
        draft.pick({Add, Add, Sub, Mul, Mul, Maximum, Minimum, SquaredDifference});
    if (draft.one_in(4)) {
      results.push_back(apply(draft, any_activation(draft, draft.any<ActivationFunction>()), {x}));
    } else if (draft.one_in(8)) {
      results.push_back(binary(draft, Div, x, draft.operand(draft.part_of(shape), positive())));
    } else if (draft.one_in(8)) {
      results.push_back(apply(draft, Prelu{}, {x, other}));
    } else {
      results.push_back(draft.flip() ? binary(draft, operation, x, other)
                                     : binary(draft, operation, other, x));
    }
  }
}

/// Layers of several types in a row: a mask that selects, or a quantisation that is spelt out.
void converting_graph(Draft& draft) {
  const Shape shape = draft.shape();
  const auto other = [&](const Values& values) {
    return draft.operand(draft.part_of(shape), values);
  };
  const TensorId x = draft.input(shape, anything(-300, 300));
  if (draft.flip()) {
    const TensorId mask =
        draft.add(Comparison{draft.any<ComparisonOperation>()}, {x, other(anything())});
    const TensorId chosen = draft.add(Select{}, {mask, x, other(anything())});
    const DataType type = draft.any_kind(kIntegers).type;
    binary(draft, Mul, draft.add(Cast{type}, {chosen}), draft.add(Cast{type}, {mask}));
    return;
  }
  // A power of two divides exactly, so that no backend may round otherwise.
  const TensorId steps = binary(draft, Div, x, draft.scalar(draft.pick({0.25, 1.0, 4.0})));
  const TensorId offset = draft.operand(draft.part_of(shape), whole(-9, 9));
  const TensorId rounded = draft.add(ElementwiseUnary{UnaryOperation::Round}, {steps});
  draft.add(Cast{draft.any_kind(kIntegers).type}, {binary(draft, Add, rounded, offset)});
}

/// Work on constants alone, repeated layers and pairs that undo each other, around a little work.
void redundant_layers(Draft& draft) {
  const Shape shape = draft.filled_shape(2, 4);
  TensorId x = draft.input(shape);
  const std::vector<int64_t> order = draft.permutation(shape.rank());
  x = draft.add(Transpose{order}, {x});
  if (draft.flip()) x = apply(draft, Activation{}, {x});
  x = draft.add(Permute{draft.flip() ? order : draft.permutation(shape.rank())}, {x});
  const Shape moved = draft.shape_of(x);
  if (draft.flip()) x = draft.add(Reshape{to_vector(moved)}, {draft.add(Reshape{{-1}}, {x})});
  const TensorId base = draft.constant(draft.part_of(moved));
  const TensorId folded = binary(draft, Mul, base, draft.constant({}));
  const TensorId first = binary(draft, Add, x, folded);
  binary(draft, Mul, first, binary(draft, draft.pick({Add, Sub}), x, folded));
}

}  // namespace

void add_exported_chains(GeneratorTable& table) {
  table.add_chain("matmul-and-add", kCommon | kFloat16, matmul_and_add);
  table.add_chain("exported-layer-norm", kFloat32, layer_norm, 3);
  table.add_chain("exported-rms-norm", kFloat32, rms_norm, 3);
  table.add_chain("exported-gelu", kFloat32, gelu, 3);
  table.add_chain("exported-swish", kFloat32, self_gate);
  table.add_chain("dilation-in-batches", kCommon, dilation_in_batches);
  table.add_chain("column-convolutions", kFloat32, column_convolutions);
  table.add_chain("qdq-group", kQuantized8, qdq_group, 6);
  table.add_chain("elementwise-graph", kCommon | kQuantized, elementwise_graph, 4);
  table.add_chain("converting-graph", kFloat32, converting_graph, 2);
  table.add_chain("redundant-layers", kCommon, redundant_layers, 1);
}

}  // namespace lamina::conformance
