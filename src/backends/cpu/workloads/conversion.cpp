// The stages that convert between types.
#include "lamina/layers/conversion.h"

#include <vector>

#include "cpu/simd/cast.h"
#include "cpu/simd/convert.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/stages.h"
#include "numerics/quantization_grid.h"

namespace lamina::cpu {
namespace {

const float* as_floats(const void* operand) { return static_cast<const float*>(operand); }

/// The scales and the zero points of a tensor, shaped to broadcast against it.
struct Channels {
  Tensor scales;
  Tensor zero_points;
  /// Whether each has so many elements in a row that a tile can keep to one of them.
  bool are_long;

  static Channels of(const TensorInfo& info) {
    constexpr int64_t kLong = 256;
    const Quantization& quantization = info.quantization;
    const std::span<const float> scales = quantization.scales();
    const size_t rank = info.shape.rank();
    const size_t later = quantization.is_per_axis() ? quantization.axis() + 1 : rank;
    Shape shape;
    if (quantization.is_per_axis()) shape.push_back(std::ssize(scales));
    for (size_t axis = later; axis < rank; ++axis) shape.push_back(1);
    std::vector<float> zero_points(scales.size());
    for (size_t i = 0; i < scales.size(); ++i)
      zero_points[i] = static_cast<float>(quantization.zero_point(i));
    return {Tensor::of<float>(shape, scales), Tensor::of<float>(shape, zero_points),
            info.shape.elements(later, rank) >= kLong};
  }

  /// A stage whose operands are `x`, the scales and the zero points.
  Pass::Value add_stage(Pass& pass, Pass::Kernel kernel, Pass::Value x, DataType result) && {
    const auto add = [&](Tensor& values) {
      return are_long ? pass.tile_constant(std::move(values)) : pass.constant(std::move(values));
    };
    return pass.stage(std::move(kernel), {x, add(scales), add(zero_points)}, result);
  }
};

/// `format`, which has no zero point, with the one that an operand holds.
CodeFormat centred_at(CodeFormat format, const void* zero_point) {
  const float zero = *as_floats(zero_point);
  return {format.flip, static_cast<int32_t>(zero), format.low - zero, format.high - zero};
}

}  // namespace

Pass::Value LayerStages::cast(Value x, DataType from, DataType to) const {
  using enum DataType;
  const bool keeps_bits = is_integer(from) && is_integer(to) && size_of(from) == size_of(to);
  if (keeps_bits || (from == to && to != Bool)) return x;
  if (const MapKernel kernel = cast_kernel(set_, from, to)) return map(kernel, x, to);
  // An integer that float32 rounds is beyond float16's range, but would be rounded twice to
  // bfloat16.
  const DataType between =
      to == BFloat16 && is_integer(from) && size_of(from) > 2 ? Float64 : Float32;
  return cast(cast(x, from, between), between, to);
}

Pass::Value LayerStages::decode(Value x, const TensorInfo& from, float factor) const {
  const auto stage = [kernel = code_kernels(set_, size_of(from.type)).dequantize, factor,
                      format = code_format(from)](const Pass::Operands& in, void* to,
                                                  size_t count) {
    kernel(in[0], format, factor, static_cast<float*>(to), count);
  };
  return pass_.stage(stage, {x}, DataType::Float32);
}

Pass::Value LayerStages::dequantize(Value x, const TensorInfo& from) const {
  constexpr DataType kFloat = DataType::Float32;
  if (from.type == DataType::Int32) {
    const Value scales = pass_.constant(Channels::of(from).scales);
    return plain_binary(BinaryOperation::Mul, cast(x, from.type, kFloat), scales, kFloat);
  }
  if (!from.quantization.is_per_axis()) return decode(x, from, from.quantization.scale());
  Channels channels = Channels::of(from);
  const auto stage = [kernels = &code_kernels(set_, size_of(from.type)),
                      are_long = channels.are_long, format = code_format({.type = from.type})](
                         const Pass::Operands& in, void* to, size_t count) {
    auto* values = static_cast<float*>(to);
    if (are_long)
      return kernels->dequantize(in[0], centred_at(format, in[2]), *as_floats(in[1]), values,
                                 count);
    kernels->dequantize_each(in[0], format, as_floats(in[1]), as_floats(in[2]), values, count);
  };
  return std::move(channels).add_stage(pass_, stage, x, kFloat);
}

Pass::Value LayerStages::store(Value x, float factor) const {
  const TensorInfo& output = operation_.output();
  const auto stage = [kernel = code_kernels(set_, size_of(output.type)).scale_and_store, factor,
                      format = code_format(output)](const Pass::Operands& in, void* to,
                                                    size_t count) {
    kernel(as_floats(in[0]), factor, format, to, count);
  };
  return pass_.stage(stage, {x}, output.type);
}

Pass::Value LayerStages::quantize(Value x) const {
  const TensorInfo& output = operation_.output();
  const CodeKernels& kernels = code_kernels(set_, size_of(output.type));
  if (!output.quantization.is_per_axis()) {
    const auto stage = [kernel = kernels.quantize, scale = output.quantization.scale(),
                        format = code_format(output)](const Pass::Operands& in, void* to,
                                                      size_t count) {
      kernel(as_floats(in[0]), scale, format, to, count);
    };
    return pass_.stage(stage, {x}, output.type);
  }
  Channels channels = Channels::of(output);
  const auto stage = [kernels = &kernels, are_long = channels.are_long,
                      format = code_format({.type = output.type})](const Pass::Operands& in,
                                                                   void* to, size_t count) {
    const float* values = as_floats(in[0]);
    if (are_long)
      return kernels->quantize(values, *as_floats(in[1]), centred_at(format, in[2]), to, count);
    kernels->quantize_each(values, as_floats(in[1]), as_floats(in[2]), format, to, count);
  };
  return std::move(channels).add_stage(pass_, stage, x, output.type);
}

Pass::Value LayerStages::requantize(Value x, const TensorInfo& from) const {
  const TensorInfo& output = operation_.output();
  if (from.type == output.type && from.quantization == output.quantization) return x;
  if (is_8_bit(from.type) && is_8_bit(output.type)) {
    const Operation alone(Quantize{output.type, output.quantization}, {from});
    return ByteTable::of(alone, set_).value().add_to(pass_, x);
  }
  return store(decode(x, from, 1), from.quantization.scale() / output.quantization.scale());
}

Pass::Value LayerStages::fake_quantize(Value x) const {
  const auto stage = [kernel = grid_kernel(set_),
                      grid = QuantizationGrid::of(operation_.as<FakeQuantization>())](
                         const Pass::Operands& in, void* to, size_t count) {
    kernel(as_floats(in[0]), grid.min, grid.max, grid.scale, static_cast<float*>(to), count);
  };
  return pass_.stage(stage, {x}, DataType::Float32);
}

}  // namespace lamina::cpu
