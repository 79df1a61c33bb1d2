#include "layers/arithmetic.h"

#include <cmath>

#include <algorithm>
#include "layers/extents.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

void require_quantized_product_types(const Operands& in, size_t channel_axis) {
  const bool is_wide = !is_8_bit(in[0].type);
  const TensorInfo& weights = in[1];
  in.require(weights.is_quantized() && size_of(weights.type) <= size_of(in[0].type), 1,
             is_wide ? "a quantised type of 8 or 16 bits" : "quantised int8 or uint8");
  if (weights.quantization.is_per_axis() && weights.quantization.axis() != channel_axis) {
    in.require(false, 1, fmt::format("one scale, or scales along axis {},", channel_axis));
  }
  if (is_wide) {
    in.require_type(2, {DataType::Int32, DataType::Int64});
  } else {
    in.require_type(2, {DataType::Int32});
  }
}

}  // namespace

void require_at_least(int64_t value, int64_t least, std::string_view what) {
  if (value < least) invalid("{} is {}; at least {} is expected", what, value, least);
}

void require_finite(float value, std::string_view what) {
  if (!std::isfinite(value)) invalid("{} is {}; a finite number is expected", what, value);
}

void require_positive(float value, std::string_view what) {
  require_finite(value, what);
  if (value <= 0) invalid("{} is {}; a positive number is expected", what, value);
}

void require_not_negative(float value, std::string_view what) {
  require_finite(value, what);
  if (value < 0) invalid("{} is {}; at least 0 is expected", what, value);
}

void require_real_data(const Operands& in, size_t slot) {
  in.require_real(slot);
  require_computable(in, slot);
}

void require_product_types(const Operands& in, size_t channel_axis) {
  if (in[0].is_quantized()) {
    require_real_data(in, 0);
    require_quantized_product_types(in, channel_axis);
    return;
  }
  in.require(is_float(in[0].type) || size_of(in[0].type) >= 4, 0,
             "a float type, a quantised type or an integer of 32 or 64 bits");
  in.require_same_type(1);
  in.require_same_type(2);
}

Shape dense_shape(const Operands& in, size_t channel_axis) {
  in.require_rank_at_least(0, 1);
  in.require_rank(1, 2);
  const Shape& weights = in[1].shape;
  Shape shape = in[0].shape;
  merge_extents(shape.back(), weights[1 - channel_axis], "the input's and the weights' depths");
  in.require_shape(2, {weights[channel_axis]});
  shape[shape.rank() - 1] = weights[channel_axis];
  return shape;
}

void require_codes(const Operands& in, size_t codes_slot, size_t scales_slot,
                   const Shape& parameters) {
  const TensorInfo& codes = in[codes_slot];
  in.require((is_4_bit(codes.type) || is_8_bit(codes.type)) && !codes.is_quantized(), codes_slot,
             "plain int4, uint4, int8 or uint8");
  in.require_type(scales_slot, {DataType::Float32});
  in.require_shape(scales_slot, parameters);
  const size_t zeros_slot = scales_slot + 1;
  if (!in.has(zeros_slot)) return;
  in.require_type(zeros_slot, {range_of(codes.type).min < 0 ? DataType::Int8 : DataType::UInt8});
  require_plain_integer(in, zeros_slot);
  in.require_shape(zeros_slot, parameters);
}

int64_t largest_centred(const TensorInfo& info) {
  const IntegerRange range = range_of(info.type);
  int64_t largest = 0;
  for (const int64_t zero_point : info.quantization.zero_points()) {
    largest = std::max({largest, range.max - zero_point, zero_point - range.min});
  }
  return largest;
}

int64_t window_span(int64_t size, int64_t dilation) {
  require_at_least(dilation, 1, "a dilation");
  if (size == kUnknown) return kUnknown;
  require_at_least(size, 1, "a window's size");
  return checked_cast<int32_t>(checked_add(checked_mul(size - 1, dilation), 1), "a window's span");
}

}  // namespace lamina
