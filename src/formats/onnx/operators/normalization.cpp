#include "lamina/layers/normalization.h"

#include "lamina/layers/indexing.h"
#include "layers/extents.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using Unary = UnaryOperation;

constexpr float kEpsilon = 1e-5F;

/// Before opset 13 these operators took `axis` and all later axes as one.
Value along_softmax_axis(const Operator& op, Value (*normalize)(Value, int32_t)) {
  const Value x = op[0];
  const int32_t axis = x.axis(op.integer("axis", op.opset() < 13 ? 1 : -1));
  if (op.opset() >= 13 || axis + 1 == x.rank()) return normalize(x, axis);
  const Integers merged = joined(part(x.shape(), 0, axis), {product(part(x.shape(), axis))});
  return reshape(normalize(reshape(x, merged), axis), x.shape());
}

template <class SoftmaxLayer>
Values softmax(const Operator& op) {
  return {along_softmax_axis(
      op, [](Value x, int32_t axis) { return add_layer(SoftmaxLayer{1, axis}, {x}); })};
}

Values hardmax(const Operator& op) {
  return {along_softmax_axis(op, [](Value x, int32_t axis) {
    if (x.elements() == 0) return x;
    const Value best = add_layer(ArgMinMax{Extreme::Max, axis, DataType::Int64}, {x});
    return add_layer(OneHot{x.extent(axis), axis},
                     {best, scalar(x.graph(), x.type(), 1), scalar(x.graph(), x.type(), 0)});
  })};
}

Value mean_square(Value x, const Integers& axes) {
  return reduce(ReduceOperation::Mean, unary(Unary::Square, x), axes, true);
}

Value inverse_root(Value power, float epsilon) { return unary(Unary::Rsqrt, power + epsilon); }

struct Moments {
  Value mean;
  Value variance;
};

Moments moments(Value x, const Integers& axes) {
  const Value mean = reduce(ReduceOperation::Mean, x, axes, true);
  return {mean, mean_square(x - mean, axes)};
}

Values batch_normalization(const Operator& op) {
  Value x = op[0].rank() == 1 ? unsqueeze(op[0], 1) : op[0];
  // Opsets 7 and 8 can keep statistics for each element of a sample, not just each channel.
  if (!op.flag("spatial", true) && op[1].elements() != x.extent(1))
    x = reshape(x, {x.extent(0), product(part(x.shape(), 1))});
  const auto normalize = [&](Value mean, Value variance) {
    const BatchNormalization layer{op.real("epsilon", kEpsilon), Layout::ChannelsFirst};
    const auto vector = [&](Value v) { return reshape(cast(v, x.type()), {v.elements()}); };
    return reshape_as(
        add_layer(layer, {x, vector(mean), vector(variance), vector(op[2]), vector(op[1])}),
        op[0].dims());
  };
  // Before opset 14, asking for the statistics meant training.
  const bool is_training = op.opset() < 14 ? op.wants(1) : op.flag("training_mode");
  if (!is_training) return {normalize(op[3], op[4])};

  const Moments batch = moments(widened(x), joined({0}, axis_range(2, x.rank())));
  const float momentum = op.real("momentum", 0.9F);
  const auto updated = [&](Value running, Value current) {
    return (running * momentum) +
           (reshape(cast(current, running.type()), running.shape()) * (1 - momentum));
  };
  const auto saved = [&](Value current) { return reshape(cast(current, x.type()), op[3].shape()); };
  // For the saved variance, ONNX Runtime gives the inverse of the standard deviation.
  return {normalize(batch.mean, batch.variance), updated(op[3], batch.mean),
          updated(op[4], batch.variance), saved(batch.mean),
          saved(inverse_root(batch.variance, op.real("epsilon", kEpsilon)))};
}

Values instance_normalization(const Operator& op) {
  return {add_layer(InstanceNormalization{op.real("epsilon", kEpsilon), Layout::ChannelsFirst},
                    {op[0], op[1], op[2]})};
}

Values layer_normalization(const Operator& op) {
  const Value x = op[0];
  const LayerNormalization layer{op.real("epsilon", kEpsilon), x.axis(op.integer("axis", -1))};
  const Dims dims = x.dims();
  const Integers tail = numbers_of({dims.begin() + layer.axis, dims.end()});
  Value y;
  if (op[1].shape() == tail && (!op.has(2) || op[2].shape() == tail)) {
    y = add_layer(layer, {x, op[1], op.optional(2)});
  } else {
    y = add_layer(layer, {x}) * op[1];
    if (op.has(2)) y = y + op[2];
  }
  if (!op.wants(1) && !op.wants(2)) return {y};
  const Moments found =
      moments(cast(x, op.type("stash_type", DataType::Float32)), axis_range(layer.axis, x.rank()));
  return {y, found.mean, inverse_root(found.variance, layer.epsilon)};
}

Values rms_normalization(const Operator& op) {
  const Value x = op[0];
  const Value scale = op[1];
  const RmsNormalization layer{op.real("epsilon", kEpsilon), x.axis(op.integer("axis", -1))};
  const Dims dims = x.dims();
  const bool is_gamma =
      scale.type() == x.type() && scale.dims() == Dims(dims.begin() + layer.axis, dims.end());
  const Value y = is_gamma ? add_layer(layer, {x, scale})
                           : cast(add_layer(layer, {widened(x)}), scale.type()) * scale;
  if (!op.wants(1)) return {y};
  const Value stashed = cast(x, op.type("stash_type", DataType::Float32));
  return {y, inverse_root(mean_square(stashed, axis_range(layer.axis, x.rank())), layer.epsilon)};
}

/// The input, the skip and the optional bias. The bias is added first, since it can then join the
/// product that computes the input.
Value residual_sum(const Operator& op, size_t bias) {
  return widened(op.has(bias) ? op[0] + op[bias] : op[0]) + widened(op[1]);
}

Values skip_layer_normalization(const Operator& op) {
  const Value sum = residual_sum(op, 4);
  const LayerNormalization layer{op.real("epsilon", kMicrosoftEpsilon)};
  const Value y = add_layer(layer, {sum, widened(op[2]), widened(op.optional(3))});
  Values outputs{cast(y, op[0].type()), {}, {}, cast(sum, op[0].type())};
  if (op.wants(1) || op.wants(2)) {
    const Moments found = moments(cast(sum, DataType::Float32), {-1});
    outputs[1] = found.mean;
    outputs[2] = inverse_root(found.variance, layer.epsilon);
  }
  return outputs;
}

Values skip_rms_normalization(const Operator& op) {
  const Value sum = residual_sum(op, 3);
  const RmsNormalization layer{op.real("epsilon", kMicrosoftEpsilon)};
  const Value y = add_layer(layer, {sum, widened(op[2])});
  Values outputs{cast(y, op[0].type()), {}, {}, cast(sum, op[0].type())};
  if (op.wants(1) || op.wants(2)) {
    const Value power = mean_square(cast(sum, DataType::Float32), {-1});
    outputs[1] = filled_as(power, power.type(), power.dims(), 0);
    outputs[2] = inverse_root(power, layer.epsilon);
  }
  return outputs;
}

Values group_normalization(const Operator& op) {
  const Value x = op[0];
  const int64_t groups = op.count("num_groups");
  const int64_t cells =
      divide_extent(x.extent(1), groups, "the number of channels") * product(part(x.shape(), 2));
  const auto affine = [&](Value y) {
    return (y * along(op[1], 1, y.rank())) + along(op[2], 1, y.rank());
  };
  const Value grouped = add_layer(LayerNormalization{op.real("epsilon", kEpsilon)},
                                  {reshape(x, {x.extent(0), groups, cells})});
  // Scale and bias were first given for each group, and later for each channel.
  return {op.opset() < 21 ? reshape(affine(grouped), x.shape())
                          : affine(reshape(grouped, x.shape()))};
}

Values mean_variance_normalization(const Operator& op) {
  Integers axes = op.has("axes") ? op.integers("axes") : Integers{0, 2, 3};
  if (axes.empty()) axes = axis_range(0, op[0].rank());
  const Moments found = moments(op[0], axes);
  return {(op[0] - found.mean) / (unary(Unary::Sqrt, found.variance) + op.real("epsilon", 1e-9F))};
}

Values lp_normalization(const Operator& op) {
  const int64_t p = op.integer("p", 2);
  if (p != 1 && p != 2) invalid("attribute 'p' is {}; 1 or 2 is expected", p);
  const Value terms = unary(p == 1 ? Unary::Abs : Unary::Square, op[0]);
  const Value sum = reduce(ReduceOperation::Sum, terms, {op.integer("axis", -1)}, true);
  return {op[0] / where(equal(sum, 0), 1, p == 1 ? sum : unary(Unary::Sqrt, sum))};
}

Values lrn(const Operator& op) {
  const int32_t size = op.count("size");
  return {
      add_layer(Normalization{NormalizationRegion::Across, size,
                              op.real("alpha", 1e-4F) / static_cast<float>(size),
                              op.real("beta", 0.75F), op.real("bias", 1), Layout::ChannelsFirst},
                {op[0]})};
}

constexpr Translator kNormalizationTranslators[] = {
    {"BatchNormalization", batch_normalization, "X scale B input_mean input_var",
     "epsilon momentum spatial training_mode"},
    {"GroupNormalization", group_normalization, "X scale bias", "epsilon num_groups stash_type",
     kWidens},
    {"Hardmax", hardmax, "input", "axis"},
    {"InstanceNormalization", instance_normalization, "input scale B", "epsilon"},
    {"LRN", lrn, "X", "alpha beta bias size"},
    {"LayerNormalization", layer_normalization, "X Scale B", "axis epsilon stash_type"},
    {"LogSoftmax", softmax<LogSoftmax>, "input", "axis"},
    {"LpNormalization", lp_normalization, "input", "axis p", kWidens},
    {"MeanVarianceNormalization", mean_variance_normalization, "X", "axes epsilon", kWidens},
    {"RMSNormalization", rms_normalization, "X scale", "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rms_normalization, "X scale", "axis epsilon stash_type"},
    {"Softmax", softmax<Softmax>, "input", "axis"},
    {"com.microsoft.SkipLayerNormalization", skip_layer_normalization, "input skip gamma beta bias",
     "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_normalization,
     "input skip gamma bias", "epsilon"},
};

}  // namespace

Translators normalization_translators() { return kNormalizationTranslators; }

}  // namespace lamina::onnx
