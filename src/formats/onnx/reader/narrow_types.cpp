#include "onnx/reader/narrow_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "lamina/backend/elements.h"
#include "onnx/reader/tensors.h"

namespace lamina::onnx {
namespace {

constexpr NarrowType kNarrowTypes[] = {
    {17, 8, DataType::Float16, -448, 448, 3, 7},
    {18, 8, DataType::Float16, -240, 240, 3, 8, false, false},
    {19, 8, DataType::Float16, -57344, 57344, 2, 15, true},
    {20, 8, DataType::Float16, -57344, 57344, 2, 16, false, false},
    {21, 4, DataType::UInt8, 0, 15},
    {22, 4, DataType::Int8, -8, 7},
    {23, 4, DataType::Float16, -6, 6, 1, 1},
    {25, 2, DataType::UInt8, 0, 3},
    {26, 2, DataType::Int8, -2, 1},
};

double value_of_code(const NarrowType& type, int code) {
  const int half = (1 << type.bits) / 2;
  if (!is_float(type.carrier)) return code > type.highest ? code - (2 * half) : code;
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (code == half && !type.has_negative_zero) return kNan;
  const int unit = 1 << type.fraction_bits;
  const int exponent = code % half / unit;
  const int fraction = code % unit;
  double size = std::ldexp(exponent > 0 ? unit + fraction : fraction,
                           std::max(exponent, 1) - type.exponent_bias - type.fraction_bits);
  if (size > type.highest)
    size = type.has_infinity && fraction == 0 ? std::numeric_limits<double>::infinity() : kNan;
  return code >= half ? -size : size;
}

Tensor unpack(const NarrowType& type, const Tensor& bytes, const TensorInfo& info) {
  const int codes = 1 << type.bits;
  std::array<double, 256> values{};
  for (int code = 0; code < codes; ++code) values[code] = value_of_code(type, code);
  Tensor tensor = Tensor::uninitialized(info);
  const ElementWriter writer(info, tensor.data());
  const std::span<const uint8_t> packed = bytes.values<uint8_t>();
  for (size_t index = 0, count = info.elements(); index < count; ++index) {
    const size_t bit = index * static_cast<size_t>(type.bits);
    writer.set_real(index, values[(packed[bit / 8] >> (bit % 8)) % codes]);
  }
  return tensor;
}

}  // namespace

std::string_view NarrowType::name() const { return element_type(number).name; }

ConstantData NarrowType::unpacked(const ConstantData& bytes, const Shape& shape) const {
  const TensorInfo info{shape, carrier};
  return {info, [this, bytes, info] { return unpack(*this, bytes.value(), info); }};
}

const NarrowType* find_narrow_type(int64_t number) {
  const NarrowType* found = std::ranges::find(kNarrowTypes, number, &NarrowType::number);
  return found != std::end(kNarrowTypes) ? found : nullptr;
}

const NarrowType* find_narrow_type(std::string_view name) {
  const NarrowType* found = std::ranges::find(kNarrowTypes, name, &NarrowType::name);
  return found != std::end(kNarrowTypes) ? found : nullptr;
}

}  // namespace lamina::onnx
