// ONNX keeps a tensor's scale beside it and Lamina within it, so between operators tensors are
// plain integers, and a Bitcast, which costs nothing, puts the scale on or takes it off.

#include <algorithm>
#include <cmath>

#include "graph/codes.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/normalization.h"
#include "onnx/narrow_values.h"
#include "onnx/operators/codes.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// Empty unless the scale is constant and positive, and one number or a vector along `axis`.
Quantization fixed_quantization(Value scale, Value zero, Value data, int64_t axis) {
  if (!scale.is_constant() || (zero.is_present() && !zero.is_constant())) return {};
  if (scale.elements() == 0 || (scale.rank() > 1 && scale.elements() > 1)) return {};
  std::vector<float> scales;
  for (const double value : scale.reals()) scales.push_back(static_cast<float>(value));
  if (!std::ranges::all_of(scales, [](float value) { return value > 0 && std::isfinite(value); }))
    return {};
  std::vector<int32_t> zero_points;
  for (const int64_t value : zero.is_present() ? zero.integers() : Integers{}) {
    zero_points.push_back(checked_cast<int32_t>(value, "a zero point"));
  }
  const size_t channel_axis = scales.size() > 1 ? data.axis(axis) : 0;
  return {std::move(scales), std::move(zero_points), channel_axis};
}

Value with_scale(Value x, const Quantization& quantization) {
  return add_layer(Bitcast{x.type(), quantization}, {x});
}

Value plain(Value x) { return with_scale(x, {}); }

/// A scale or zero point in a shape that broadcasts against `x`.
Value spread(Value parameter, Value x, int64_t axis, int64_t block) {
  if (parameter.elements() == 1) return reshape(parameter, {});
  if (block == 0) return along(parameter, axis, x.rank());
  return gather(parameter, iota(x.graph(), x.extent(axis)) / static_cast<double>(block), axis);
}

struct Affine {
  Value scale;
  Value zero;
  int64_t axis = 1;
  int64_t block = 0;

  Quantization fixed(Value x) const {
    return block == 0 ? fixed_quantization(scale, zero, x, axis) : Quantization{};
  }
};

/// For parameters that broadcast against `x`.
Value to_steps(Value x, Value scale, Value zero, DataType type) {
  // The zero point comes first, which leaves the rest side by side for a backend to fuse.
  const DataType wide =
      is_float(scale.type()) && size_of(scale.type()) == 2 ? DataType::Float32 : scale.type();
  const Value offset = zero.is_present() ? cast(zero, wide) : zero;
  const Value steps = widened(unary(UnaryOperation::Round, cast(x, scale.type()) / scale));
  return cast(zero.is_present() ? steps + offset : steps, type);
}

Value quantize(Value x, const Affine& affine, DataType type) {
  if (!is_integer(type)) invalid("it cannot quantise to {}", to_string(type));
  if (const Quantization fixed = affine.fixed(x); fixed && x.type() == DataType::Float32) {
    return plain(add_layer(Quantize{type, fixed}, {x}));
  }
  if (affine.block > 1 && affine.scale.elements() > 1 && x.rank() < int64_t{Shape::kMaxRank} &&
      x.extent(affine.axis) % affine.block == 0) {
    // With an axis for the place in a block, the parameters broadcast.
    const int64_t axis = x.axis(affine.axis);
    const Integers shape = x.shape();
    const Integers split =
        joined(joined(part(shape, 0, axis), {shape[axis] / affine.block, affine.block}),
               part(shape, axis + 1));
    const Value zero = affine.zero.is_present() ? unsqueeze(affine.zero, axis + 1) : Value();
    return reshape(to_steps(reshape(x, split), unsqueeze(affine.scale, axis + 1), zero, type),
                   shape);
  }
  const auto for_each_element = [&](Value parameter) {
    return parameter.is_present() ? spread(parameter, x, affine.axis, affine.block) : parameter;
  };
  return to_steps(x, for_each_element(affine.scale), for_each_element(affine.zero), type);
}

Value dequantize(Value x, const Affine& affine, DataType type = DataType::Float32) {
  if (const Quantization fixed = is_float(x.type()) ? Quantization{} : affine.fixed(x))
    return add_layer(Dequantize{type}, {with_scale(x, fixed)});
  Value steps = cast(x, DataType::Float32);
  if (affine.zero.is_present())
    steps = steps - cast(spread(affine.zero, x, affine.axis, affine.block), steps.type());
  return cast(steps * cast(spread(affine.scale, x, affine.axis, affine.block), steps.type()), type);
}

Affine linear_parameters(const Operator& op) {
  return {op[1], op.optional(2), op.integer("axis", 1), op.integer("block_size", 0)};
}

/// Throws unless there is one scale, or one for each index of the axis, or for each block.
void check_parameters(Value x, const Affine& affine) {
  if (affine.block < 0) invalid("block_size is {} for {}", affine.block, described(x));
  if (!affine.scale.info().shape.is_static() || affine.scale.elements() == 1) return;
  const Shape data = x.info().shape;
  const int64_t extent = data[x.axis(affine.axis)];
  if (extent == kUnknown || (affine.block > 0 && !data.is_static())) return;
  if (affine.block == 0) {
    require_elements(affine.scale, "the scale", extent);
    if (affine.zero.is_present() && affine.zero.elements() != 1)
      require_elements(affine.zero, "the zero point", extent);
    return;
  }
  const Integers blocks = shape_of_blocks(x.shape(), x.axis(affine.axis), affine.block);
  require_extents(affine.scale, "the scale", blocks);
  require_extents(affine.zero, "the zero point", blocks);
}

/// The zero point as the layers take it. A `Quantization` needs its values now.
Value zero_in_bytes(const Affine& affine) {
  const Value zero = affine.zero;
  if (!zero.is_constant() || !is_4_bit(zero.type()) || affine.block != 0)
    return in_whole_bytes(zero);
  return constant(zero.graph(), zero.tensor().converted(byte_type(zero.type())));
}

Value quantize_narrow(Value x, const Affine& affine, const NarrowType& type, bool saturates) {
  if (!is_float(type.carrier))
    return clamp(quantize(x, affine, type.carrier), type.lowest, type.highest);
  // The zero point of a float type can only be zero.
  const Value scale = widened(spread(affine.scale, x, affine.axis, affine.block));
  return round_to_narrow_float(cast(x, scale.type()) / scale, type, saturates);
}

Values quantize_linear(const Operator& op) {
  Affine affine = linear_parameters(op);
  check_parameters(op[0], affine);
  affine.scale = cast(affine.scale, op.type("precision", affine.scale.type()));
  if (const NarrowType* type = find_narrow_type(op.integer("output_dtype", 0))) {
    affine.zero = zero_in_bytes(affine);
    return {quantize_narrow(op[0], affine, *type, op.flag("saturate", true))};
  }
  return {
      quantize(op[0], affine, op.type("output_dtype", op.has(2) ? op[2].type() : DataType::UInt8))};
}

/// The forms that a `Quantization` cannot hold: blocks, and a matrix with a channel whose scale is
/// not positive.
std::optional<Codes> as_codes(Value x, const Affine& affine) {
  if ((!is_4_bit(x.type()) && !is_8_bit(x.type())) || affine.scale.rank() == 0) return std::nullopt;
  const Value scale = cast(affine.scale, DataType::Float32);
  const Value zero = affine.zero;
  if (zero.is_present() && (zero.type() != in_whole_bytes(x).type() || zero.dims() != scale.dims()))
    return std::nullopt;
  if (affine.block > 0) {
    if (scale.info().shape.elements() == 1) return std::nullopt;
    return Codes{
        {x.axis(affine.axis), checked_cast<int32_t>(affine.block, "block_size")}, x, scale, zero};
  }
  if (!x.is_constant() || x.rank() != 2 || scale.rank() != 1 || scale.elements() == 1 ||
      affine.fixed(x))
    return std::nullopt;
  const int32_t depth = 1 - x.axis(affine.axis);
  return Codes{
      {depth}, x, unsqueeze(scale, depth), zero.is_present() ? unsqueeze(zero, depth) : zero};
}

Values dequantize_linear(const Operator& op) {
  Affine affine = linear_parameters(op);
  check_parameters(op[0], affine);
  affine.zero = zero_in_bytes(affine);
  const DataType type = op.type("output_dtype", op[1].type());
  if (const std::optional<Codes> codes = as_codes(op[0], affine))
    return {cast(codes->decompressed(), type)};
  // Quantised layers take bytes. A float product sees through this, and keeps the 4 bits.
  return {dequantize(in_whole_bytes(op[0]), affine, type)};
}

Quantization required(Quantization quantization, size_t slot) {
  if (!quantization) invalid("input {} holds a scale that is not positive and finite", slot);
  return quantization;
}

/// The one scale in `slot` and the zero point after it.
Quantization stated(const Operator& op, size_t slot) {
  if (op[slot].elements() != 1)
    throw Untranslatable{fmt::format("input {} has {} scales", slot, op[slot].elements())};
  return required(fixed_quantization(op[slot], op.optional(slot + 1), {}, 0), slot);
}

struct Weights {
  Value values;
  Value bias;
};

/// `weights` under the scales in input 4 and the zero points in input 5. A `Quantization` needs
/// positive scales, so a channel of scale zero gets a tiny one, and one of negative scale is
/// mirrored: inverting the bits of its codes and of its zero point negates their difference.
Weights stated_weights(const Operator& op, Weights weights, int64_t axis) {
  if (op[4].elements() != 1 && op[4].rank() > 1)
    throw Untranslatable{fmt::format("input 4 has {} scales", op[4].elements())};
  Graph& graph = op.graph();
  const DataType type = weights.values.type();
  std::vector<double> scales = op[4].reals();
  const Shape each{std::ssize(scales)};
  Value zero = op.optional(5);
  if (std::ranges::any_of(scales, [](double scale) { return scale < 0; })) {
    const int64_t all_bits = range_of(type).min < 0 ? -1 : range_of(type).max;
    Integers zeros = zero.is_present() ? zero.integers() : Integers{0};
    if (zeros.size() == 1) zeros.assign(scales.size(), int64_t{zeros[0]});
    if (zeros.size() != scales.size()) require_elements(zero, "the zero point", each[0]);
    Integers masks;
    Integers signs;
    for (const double scale : scales) {
      signs.push_back(scale < 0 ? -1 : 1);
      masks.push_back(scale < 0 ? all_bits : 0);
      zeros[masks.size() - 1] ^= masks.back();
    }
    const Value mask = constant(graph, Tensor::of<int64_t>(each, masks).converted(type));
    weights.values = binary(BinaryOperation::BitwiseXor, weights.values,
                            along(mask, axis, weights.values.rank()));
    if (weights.bias.is_present())
      weights.bias = weights.bias * cast(vector_of(graph, signs), weights.bias.type());
    zero = vector_of(graph, zeros);
  }
  for (double& scale : scales)
    scale = scale == 0 ? std::numeric_limits<float>::min() : std::abs(scale);
  const Value sizes = constant(graph, Tensor::of<double>(each, scales));
  return {with_scale(weights.values,
                     required(fixed_quantization(sizes, zero, weights.values, axis), 4)),
          weights.bias};
}

Value labelled(const Operator& op, size_t slot) {
  return with_scale(op[slot], stated(op, slot + 1));
}

/// A quantised layer's output has its input's type. Int8 and uint8 differ only by 128.
Value as_output(const Operator& op, size_t scale_slot,
                const std::function<Value(const Quantization&)>& layer) {
  const Quantization wanted = stated(op, scale_slot);
  const DataType type = op.has(scale_slot + 1) ? op[scale_slot + 1].type() : op[0].type();
  if (type == op[0].type()) return plain(layer(wanted));
  const int32_t shift = type == DataType::UInt8 ? -128 : 128;
  return plain(
      add_layer(Quantize{type, wanted}, {layer({wanted.scale(), wanted.zero_point() + shift})}));
}

Values qlinear_conv(const Operator& op) {
  return {as_output(op, 6, [&](const Quantization& output) {
    const auto [weights, bias] = stated_weights(op, {op[3], op.optional(8)}, 0);
    return convolve(op, labelled(op, 0), weights, bias, output);
  })};
}

Values qlinear_matmul(const Operator& op) {
  return {as_output(op, 6, [&](const Quantization& output) {
    return promoted_product(labelled(op, 0), op[3], [&](Value a, Value b) {
      return add_layer(BatchMatMul{}, {a, stated_weights(op, {b, {}}, -1).values}, output);
    });
  })};
}

// ONNX Runtime's quantiser also writes operators of its own. Most stand for a float operator
// between dequantisation and quantisation, which the planner turns into one quantised layer.

Values qgemm(const Operator& op) {
  const bool transpose_b = op.flag("transB");
  op[0].require_rank("A", 2, 2);
  op[3].require_rank("B", 2, 2);
  const Value a = op.flag("transA") ? move_axis(op[0], 0, 1) : op[0];
  const int64_t outputs = op[3].extent(transpose_b ? 0 : 1);
  const float alpha = op.real("alpha", 1);
  const bool has_plain_bias = !op.has(6) || (op[6].rank() > 0 && op[6].extent(-1) == outputs &&
                                             op[6].elements() == outputs);
  if (op.has(7) && alpha == 1 && has_plain_bias) {
    const Value bias = op.has(6) ? reshape(op[6], {outputs}) : Value();
    const Weights b = stated_weights(op, {op[3], bias}, transpose_b ? 0 : 1);
    return {as_output(op, 7, [&](const Quantization& output) {
      return add_layer(FullyConnected{!transpose_b},
                       {with_scale(a, stated(op, 1)), b.values, b.bias}, output);
    })};
  }
  Value sums = integer_product(a, transpose_b ? move_axis(op[3], 0, 1) : op[3], op.optional(2),
                               op.optional(5));
  if (op.has(6)) sums = sums + op[6];
  const Value y =
      cast(sums, DataType::Float32) * (scaled(as_scalar(op[1], "a_scale"), alpha) * op[4]);
  if (!op.has(7)) return {y};
  return {quantize(y, {op[7], op.optional(8)}, op.has(8) ? op[8].type() : op[0].type())};
}

Value real_input(const Operator& op, size_t slot) {
  return dequantize(op[slot], {op[slot + 1], op.optional(slot + 2)});
}

/// Runs another translator on `count` dequantised inputs, each followed by its scale and zero
/// point.
Values through_floats(const Operator& op, std::string_view name, size_t count) {
  Values reals;
  for (size_t i = 0; i < count; ++i) reals.push_back(real_input(op, 3 * i));
  const bool moves_channels = op.flag("channels_last");
  if (moves_channels) reals[0] = move_axis(reals[0], -1, 1);
  const Value y = quantize(find_translator(name)->expand(op.with_inputs(reals))[0],
                           {op[3 * count], op.optional((3 * count) + 1)}, op[0].type());
  return {moves_channels ? move_axis(y, 1, -1) : y};
}

Values qlinear_add(const Operator& op) { return through_floats(op, "Add", 2); }
Values qlinear_mul(const Operator& op) { return through_floats(op, "Mul", 2); }
Values qlinear_sigmoid(const Operator& op) { return through_floats(op, "Sigmoid", 1); }
Values qlinear_leaky_relu(const Operator& op) { return through_floats(op, "LeakyRelu", 1); }
Values qlinear_average_pool(const Operator& op) { return through_floats(op, "AveragePool", 1); }
Values qlinear_global_average_pool(const Operator& op) {
  return through_floats(op, "GlobalAveragePool", 1);
}

Values qlinear_softmax(const Operator& op) {
  const Value x = real_input(op, 0);
  const Softmax layer{.axis = x.axis(op.integer("axis", -1))};
  // Before opset 13, `axis` and all later axes were one.
  const bool merges = op.integer("opset") < 13 && layer.axis != x.rank() - 1;
  const auto merged = [&] {
    return reshape(x,
                   joined(part(x.shape(), 0, layer.axis), {product(part(x.shape(), layer.axis))}));
  };
  const Value y = merges ? reshape(add_layer(layer, {merged()}), x.shape()) : add_layer(layer, {x});
  return {quantize(y, {op[3], op.optional(4)}, op[0].type())};
}

Values qlinear_concat(const Operator& op) {
  Values reals;
  for (size_t slot = 2; slot < op.inputs().size(); slot += 3) reals.push_back(real_input(op, slot));
  return {quantize(concat(reals, op.integer("axis")), {op[0], op[1]}, op[1].type())};
}

Values qlinear_where(const Operator& op) {
  return {plain(add_layer(Select{}, {op[0], labelled(op, 1), labelled(op, 4)}, stated(op, 7)))};
}

constexpr std::string_view kUnaryInputs = "X $X_scale $X_zero_point $Y_scale $Y_zero_point";
constexpr std::string_view kBinaryInputs =
    "A $A_scale $A_zero_point B $B_scale $B_zero_point $C_scale $C_zero_point";

constexpr Translator kQuantizationTranslators[] = {
    {"DequantizeLinear", dequantize_linear, "x x_scale x_zero_point",
     "axis block_size output_dtype"},
    {"QLinearConv", qlinear_conv,
     "x $x_scale $x_zero_point w $w_scale $w_zero_point $y_scale $y_zero_point B", kConvAttributes},
    {"QLinearMatMul", qlinear_matmul,
     "a $a_scale $a_zero_point b $b_scale $b_zero_point $y_scale $y_zero_point"},
    {"QuantizeLinear", quantize_linear, "x y_scale y_zero_point",
     "axis block_size output_dtype precision saturate"},
    {"com.microsoft.DequantizeLinear", dequantize_linear, "x x_scale x_zero_point", "axis"},
    {"com.microsoft.QGemm", qgemm,
     "A $a_scale $a_zero_point B $b_scale $b_zero_point C $y_scale $y_zero_point",
     "alpha transA transB"},
    {"com.microsoft.QLinearAdd", qlinear_add, kBinaryInputs},
    {"com.microsoft.QLinearAveragePool", qlinear_average_pool, kUnaryInputs,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", qlinear_concat, "Y_scale Y_zero_point inputs...", "axis"},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool, kUnaryInputs,
     "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", qlinear_leaky_relu, kUnaryInputs, "alpha"},
    {"com.microsoft.QLinearMul", qlinear_mul, kBinaryInputs},
    {"com.microsoft.QLinearSigmoid", qlinear_sigmoid, kUnaryInputs},
    {"com.microsoft.QLinearSoftmax", qlinear_softmax, kUnaryInputs, "axis opset"},
    {"com.microsoft.QLinearWhere", qlinear_where,
     "condition X $x_scale $x_zero_point Y $y_scale $y_zero_point $z_scale $z_zero_point"},
    {"com.microsoft.QuantizeLinear", quantize_linear, "x y_scale y_zero_point", "axis"},
};

}  // namespace

Translators quantization_translators() { return kQuantizationTranslators; }

}  // namespace lamina::onnx
