#include "opencl/layers/fusion.h"

#include <limits>

#include "lamina/layers/elementwise.h"
#include "numerics/clamp.h"

namespace lamina::opencl {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void fuse_residual(Builder& builder, FusedEpilogue& fused) {
  const std::optional<Builder::Follower> next = builder.follower();
  const auto* binary = next ? next->operation.layer().get_if<ElementwiseBinary>() : nullptr;
  if (binary == nullptr || binary->operation != BinaryOperation::Add) return;
  const TensorInfo& sum = next->operation.input(next->slot);
  const TensorInfo& other = next->operation.input(1 - next->slot);
  if (sum.shape != other.shape) return;
  fused.residual = builder.other_input(*next);
  if (fused.residual == kNoValue) return;

  builder.fuse(*next);
  const float output_scale = next->operation.output().quantization.scale();
  Epilogue& epilogue = fused.epilogue;
  epilogue.sum = epilogue.output;
  epilogue.residual = format_of(other);
  epilogue.sum_factor = sum.quantization.scale() / output_scale;
  epilogue.residual_factor = other.quantization.scale() / output_scale;
  epilogue.output = fuse_clamps(builder);
}

bool has_slope_for_each_channel(const Operation& prelu) {
  const Shape& data = prelu.input(0).shape;
  const Shape& slopes = prelu.input(1).shape;
  return slopes.rank() > 0 && slopes.rank() <= data.rank() && slopes.back() == data.back() &&
         slopes.elements() == data.back();
}

void fuse_float_activation(Builder& builder, FusedEpilogue& fused) {
  const Format& output = fused.epilogue.output;
  const std::optional<Builder::Follower> next = builder.follower();
  // Quantised data have finite bounds too.
  if (!next || next->slot != 0 || output.low != -kInfinity || output.high != kInfinity) return;
  const Layer& layer = next->operation.layer();
  if (layer.is<Prelu>() && has_slope_for_each_channel(next->operation)) {
    fused.slopes = builder.other_input(*next);
    if (fused.slopes == kNoValue) return;
  } else if (const auto* activation = layer.get_if<Activation>()) {
    fused.epilogue.function = {static_cast<int>(activation->function), -1, activation->a,
                               activation->b};
    // The others would slow the building of every product's program.
    if (activation->function != ActivationFunction::HardSwish) fused.macros = " -DANY_ACTIVATION";
  } else {
    return;
  }
  builder.fuse(*next);
  fused.epilogue.output = fuse_clamps(builder);
}

}  // namespace

Format fuse_clamps(Builder& builder) {
  Format format = format_of(builder.output_info());
  while (const std::optional<Builder::Follower> next = builder.follower()) {
    const std::optional<Bounds> bounds = clamp_of(next->operation);
    const Quantization& quantization = next->operation.input(0).quantization;
    if (!bounds || quantization != next->operation.output().quantization) break;
    const Bounds in_steps = bounds->minus(static_cast<float>(quantization.zero_point()));
    format.low = in_steps(format.low);
    format.high = in_steps(format.high);
    builder.fuse(*next);
  }
  return format;
}

FusedEpilogue fuse_epilogue(Builder& builder) {
  FusedEpilogue fused;
  fused.epilogue.function.activation = -1;
  fused.epilogue.output = fuse_clamps(builder);
  fuse_residual(builder, fused);
  fuse_float_activation(builder, fused);
  return fused;
}

}  // namespace lamina::opencl
