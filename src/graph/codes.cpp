#include "graph/codes.h"

#include <algorithm>

#include "lamina/backend/elements.h"
#include "lamina/layers/conversion.h"

namespace lamina {
namespace {

/// `values` repeated until they fill a tensor.
template <class T>
Tensor cycled(std::span<const T> values, const TensorInfo& info) {
  Tensor tensor = Tensor::uninitialized(info);
  const ElementWriter writer(tensor.info(), tensor.data());
  for (size_t i = 0, count = info.elements(); i < count; ++i)
    writer.set_real(i, values[i % values.size()]);
  return tensor;
}

/// Gather takes whole bytes, so 4-bit codes go in pairs.
Value gather_codes(Value codes, Value indices, int32_t axis) {
  if (!is_4_bit(codes.type())) return gather(codes, indices, axis);
  const Integers outer = part(codes.shape(), 0, axis + 1);
  const Integers inner = part(codes.shape(), axis + 1);
  const Value pairs = reshape(codes, joined(outer, {product(inner) / 2, 2}));
  const Value bytes = gather(add_layer(Bitcast{DataType::UInt8}, {pairs}), indices, axis);
  Dims dims = bytes.dims();
  dims.pop_back();
  dims.insert(dims.end(), inner.begin(), inner.end());
  return reshape_as(add_layer(Bitcast{codes.type()}, {bytes}), std::move(dims));
}

}  // namespace

bool are_large_weights(const TensorInfo& weights) {
  constexpr int64_t kFewest = int64_t{1} << 16U;
  return weights.shape.is_static() && weights.shape.elements() >= kFewest;
}

Codes Codes::of_channels(Value codes, int32_t axis, std::span<const float> scales,
                         std::span<const int32_t> zero_points,
                         const std::function<Value(const Tensor&)>& add_constant) {
  Shape shape(codes.shape());
  shape[codes.axis(axis)] = 1;
  Codes result{{.axis = axis}, codes, add_constant(cycled(scales, {shape, DataType::Float32}))};
  if (std::ranges::adjacent_find(zero_points, std::not_equal_to()) != zero_points.end()) {
    result.zero_points = add_constant(cycled(zero_points, {shape, byte_type(codes.type())}));
  } else if (!zero_points.empty()) {
    result.coding.zero_point = zero_points[0];
  }
  return result;
}

Value Codes::decompressed() const { return add_layer(coding, {codes, scales, zero_points}); }

bool Codes::can_gather(int64_t axis) const {
  return !is_4_bit(codes.type()) ||
         lamina::product(part(codes.shape(), codes.axis(axis) + 1)) % 2 == 0;
}

Value Codes::gathered(Value indices, int64_t axis) const {
  const int32_t taken = codes.axis(axis);
  const int32_t blocked = codes.axis(coding.axis);
  if (!can_gather(taken)) return gather(decompressed(), indices, taken);
  const Value rows = gather_codes(codes, indices, taken);
  const auto look_up = [&](Value table, Value places) {
    return table.is_present() ? gather(table, places, taken) : table;
  };
  Decompress layer = coding;
  if (blocked != taken) {
    layer.axis = blocked < taken ? blocked : blocked + static_cast<int32_t>(indices.rank()) - 1;
    return add_layer(layer, {rows, look_up(scales, indices), look_up(zero_points, indices)});
  }
  // Each code that is taken lies in a block of its own.
  const auto extent = static_cast<double>(codes.extent(taken));
  const Value blocks = floor_mod(indices, extent) / (coding.block > 0 ? coding.block : extent);
  const auto as_blocks = [](Value x) { return x.is_present() ? unsqueeze(x, -1) : x; };
  layer.axis = -1;
  return squeeze(add_layer(layer, {as_blocks(rows), as_blocks(look_up(scales, blocks)),
                                   as_blocks(look_up(zero_points, blocks))}),
                 -1);
}

Value Codes::product(Value x, Value bias, InputQuantization rounding) const {
  const CompressedFullyConnected layer{codes.axis(coding.axis) == 0, coding.block,
                                       coding.zero_point, rounding};
  return add_layer(layer, {x, codes, bias, scales, zero_points});
}

InputQuantization by_block_if_possible(int32_t block) {
  return block % 32 == 0 ? InputQuantization::ByBlock : InputQuantization::Never;
}

DataType byte_type(DataType codes) {
  return range_of(codes).min < 0 ? DataType::Int8 : DataType::UInt8;
}

bool fit_codes(std::span<const int32_t> zero_points, DataType codes) {
  const IntegerRange range = range_of(codes);
  return std::ranges::all_of(zero_points,
                             [&](int32_t zero) { return zero >= range.min && zero <= range.max; });
}

Value in_whole_bytes(Value x) {
  if (!x.is_present() || !is_4_bit(x.type())) return x;
  if (x.rank() == 0) return reshape(in_whole_bytes(reshape(x, {1})), {});
  return cast(add_layer(Decompress{}, {x}), byte_type(x.type()));
}

}  // namespace lamina
