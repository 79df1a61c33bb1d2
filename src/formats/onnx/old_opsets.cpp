#include "onnx/old_opsets.h"

#include <algorithm>

#include "core/strings.h"
#include "onnx/reader/tensors.h"

namespace lamina::onnx {
namespace {

/// Most old forms are today's operator on other inputs.
Values as_today(const Operator& op, Values inputs) {
  return find_translator(op.name())->expand(op.with_inputs(std::move(inputs)));
}

Values unchanged(const Operator& op) { return as_today(op, op.inputs()); }

/// Only the second input was broadcast, and never the first.
Values onto_first(const Operator& op, Value second) {
  Values outputs = as_today(op, {op[0], second});
  if (outputs[0].shape() != op[0].shape()) {
    invalid("opset {} cannot broadcast {} to {}", op.opset(), to_string(op[1].shape()),
            to_string(op[0].shape()));
  }
  return outputs;
}

/// The second input's axes line up with the first's from `axis` on, or else with its last ones.
Values broadcast_from_axis(const Operator& op) {
  const int64_t axis = op.integer("axis", -1);
  if (axis == -1 || !op.flag("broadcast") || op[1].elements() == 1) return onto_first(op, op[1]);
  const int64_t spare = op[0].rank() - op[1].rank();
  if (axis < 0 || axis > spare) {
    invalid("{} does not fit {} from axis {}", to_string(op[1].shape()), to_string(op[0].shape()),
            axis);
  }
  return onto_first(op, reshape(op[1], joined(op[1].shape(), Integers(spare - axis, 1))));
}

Values prelu_by_channel(const Operator& op) {
  if (op[1].elements() == 1) return onto_first(op, reshape(op[1], {}));
  const bool is_by_channel = op[1].rank() == 1 && op[0].rank() > 1;
  return onto_first(op, is_by_channel ? along(op[1], 1, op[0].rank()) : op[1]);
}

Values only_in_test_mode(const Operator& op) {
  if (!op.flag("is_test")) throw Untranslatable{"attribute 'is_test' is 0, which means training"};
  return unchanged(op);
}

Values cast_by_name(const Operator& op) {
  if (!op.has("to")) invalid("attribute 'to' is missing");
  // In the order of their numbers, from 1.
  const size_t index =
      op.choice("to", {"FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING",
                       "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
  const ElementType element = element_type(static_cast<int64_t>(index) + 1);
  if (!element.type) throw Untranslatable{fmt::format("attribute 'to' is {}", element.name)};
  return {cast(op[0], *element.type)};
}

Values concat_channels(const Operator& op) { return {concat(op.inputs(), op.integer("axis", 1))}; }

Values reshape_by_attribute(const Operator& op) {
  return as_today(op, {op[0], vector_of(op.graph(), op.integers("shape"))});
}

Values selu_with_short_constants(const Operator& op) {
  return {activate(ActivationFunction::Elu, op[0], op.real("alpha", 1.6732F)) *
          op.real("gamma", 1.0507F)};
}

/// The sizes had the type of the data.
Values split_by_reals(const Operator& op) {
  if (!op.has(1)) return unchanged(op);
  return as_today(op, {op[0], constant(op.graph(), op[1].tensor().converted(DataType::Int64))});
}

Values tile_one_axis(const Operator& op) {
  Integers repeats(op[0].rank(), 1);
  repeats[op[0].axis(op[2].integer())] = op[1].integer();
  return as_today(op, {op[0], vector_of(op.graph(), repeats)});
}

Values upsample_image(const Operator& op) {
  const std::vector<float> scales{1, 1, op.real("height_scale", 0), op.real("width_scale", 0)};
  return as_today(op, {op[0], constant(op.graph(), Tensor::of<float>({4}, scales))});
}

// The rest were experimental. ONNX has withdrawn them, so they mean what ONNX Runtime computes.

Values affine(const Operator& op) {
  return {activate(ActivationFunction::Linear, op[0], op.real("alpha", 1), op.real("beta", 0))};
}

Values scaled_tanh(const Operator& op) {
  return {activate(ActivationFunction::ScaledTanh, op[0], op.real("alpha", 1), op.real("beta", 1))};
}

Values parametric_softplus(const Operator& op) {
  const Value curve = activate(ActivationFunction::Softplus, op[0] * op.real("beta", 1));
  return {curve * op.real("alpha", 1)};
}

Values times_scale(const Operator& op) { return {scaled(op[0], op.real("scale", 1))}; }

Values image_scaler(const Operator& op) {
  const Value x = times_scale(op)[0];
  x.require_rank("the input", 4, 4);
  const std::vector<float> biases = op.reals("bias");
  if (biases.empty()) return {x};
  if (std::ssize(biases) != x.extent(1))
    invalid("it has {} biases for {} channels", biases.size(), x.extent(1));
  const Tensor bias = Tensor::of<float>({x.extent(1), 1, 1}, biases).converted(x.type());
  return {x + constant(op.graph(), bias)};
}

/// `border` is left, top, right and bottom. `scale` is a height and a width that replace the last
/// two.
Values crop(const Operator& op) {
  Value x = op[0];
  x.require_rank("the input", 4, 4);
  const Integers border = op.integers("border");
  const Integers size = op.integers("scale");
  if (border.size() != 4 || std::ranges::min(border) < 0 || (!size.empty() && size.size() != 2))
    invalid("border is {} and scale is {}", to_string(border), to_string(size));
  for (const int64_t axis : {2, 3}) {
    const int64_t before = border[3 - axis];
    const int64_t inner = checked_add(x.extent(axis) - before, -border[5 - axis]);
    x = slice(x, axis, before, size.empty() ? inner : size[axis - 2]);
  }
  return {x};
}

Values dynamic_slice(const Operator& op) { return find_translator("Slice")->expand(op); }

Values normalize_image(const Operator& op) {
  const Integers axes = joined(op.flag("across_channels") ? Integers{0, 1} : Integers{0},
                               axis_range(2, op[0].rank()));
  const auto mean = [&](Value x) { return reduce(ReduceOperation::Mean, x, axes, true); };
  const Value centered = op[0] - mean(op[0]);
  if (!op.flag("normalize_variance", true)) return {centered};
  return {centered / (unary(UnaryOperation::Sqrt, mean(centered * centered)) + 1e-9)};
}

struct OldTranslator {
  int64_t last_opset;
  Translator translator;
};

// Pad's `paddings` of opset 1 is left to be refused: its text and its example order them
// differently.
constexpr OldTranslator kOldTranslators[] = {
    {6, {"Add", broadcast_from_axis, "A B", "axis broadcast"}},
    {9, {"Affine", affine, "X", "alpha beta"}},
    {6, {"And", broadcast_from_axis, "A B", "axis broadcast"}},
    {6,
     {"BatchNormalization", only_in_test_mode, "X scale B mean var",
      "epsilon is_test momentum spatial"}},
    {5, {"Cast", cast_by_name, "input", "to"}},
    {3, {"Concat", concat_channels, "inputs...", "axis"}},
    {9, {"Crop", crop, "input", "border scale"}},
    {6, {"Div", broadcast_from_axis, "A B", "axis broadcast"}},
    {6, {"Dropout", only_in_test_mode, "data", "is_test ratio"}},
    {9, {"DynamicSlice", dynamic_slice, "data $starts $ends $axes"}},
    {6, {"Equal", broadcast_from_axis, "A B", "axis broadcast"}},
    {6, {"Gemm", unchanged, "A B C", "alpha beta broadcast transA transB"}},
    {6, {"Greater", broadcast_from_axis, "A B", "axis broadcast"}},
    {9, {"ImageScaler", image_scaler, "input", "bias scale", Trait::Widens}},
    {6, {"Less", broadcast_from_axis, "A B", "axis broadcast"}},
    {8,
     {"MeanVarianceNormalization", normalize_image, "input", "across_channels normalize_variance",
      Trait::Widens}},
    {6, {"Mul", broadcast_from_axis, "A B", "axis broadcast"}},
    {6, {"Or", broadcast_from_axis, "A B", "axis broadcast"}},
    {6, {"PRelu", prelu_by_channel, "X slope"}},
    {9, {"ParametricSoftplus", parametric_softplus, "X", "alpha beta", Trait::Widens}},
    {6, {"Pow", broadcast_from_axis, "X Y", "axis broadcast"}},
    {4, {"Reshape", reshape_by_attribute, "data", "shape"}},
    {9, {"Scale", times_scale, "input", "scale"}},
    {9, {"ScaledTanh", scaled_tanh, "input", "alpha beta"}},
    {5, {"Selu", selu_with_short_constants, "X", "alpha gamma", Trait::Widens}},
    {1, {"Split", split_by_reals, "input $split", "axis split"}},
    {6, {"Sub", broadcast_from_axis, "A B", "axis broadcast"}},
    {5, {"Tile", tile_one_axis, "input $tiles $axis"}},
    {6, {"Upsample", upsample_image, "X", "height_scale mode scales width_scale"}},
    {6, {"Xor", broadcast_from_axis, "A B", "axis broadcast"}},
};

}  // namespace

const Translator* find_old_translator(std::string_view name, int64_t opset) {
  if (opset > 9) return nullptr;
  for (const auto& [last_opset, translator] : kOldTranslators) {
    if (opset <= last_opset && translator.name == name) return &translator;
  }
  return nullptr;
}

bool is_old_hint(std::string_view attribute, int64_t opset) {
  return (opset < 6 && attribute == "consumed_inputs") ||
         (opset < 7 && attribute == "output_sequence");
}

}  // namespace lamina::onnx
