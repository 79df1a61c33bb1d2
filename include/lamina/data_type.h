#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "lamina/export.h"
#include "lamina/half.h"

namespace lamina {

/// How an element is stored. An integer tensor is quantised if it also has a `Quantization`.
enum class DataType : uint8_t {
  Float32,
  Float16,
  BFloat16,
  Float64,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Bool,  ///< One byte; anything but zero reads as true, and true is written as one.
  /// These two hold weights, two to a byte with the first in the low bits, and no padding between
  /// rows. Only a layer that `takes_4_bit` reads or writes them, and no input or output of a model.
  Int4,
  UInt4,
};

/// The types of one byte or more, which any tensor may have.
inline constexpr std::array kDataTypes = {
    DataType::Float32, DataType::Float16, DataType::BFloat16, DataType::Float64, DataType::Int8,
    DataType::UInt8,   DataType::Int16,   DataType::UInt16,   DataType::Int32,   DataType::UInt32,
    DataType::Int64,   DataType::UInt64,  DataType::Bool};

/// NumPy's name for the type: "float32", "uint8".
LAMINA_API std::string_view to_string(DataType type);

constexpr bool is_4_bit(DataType type) { return type == DataType::Int4 || type == DataType::UInt4; }

/// In bytes, rounded up. `TensorInfo::bytes` gives a whole tensor's size.
constexpr size_t size_of(DataType type) {
  constexpr std::array<uint8_t, kDataTypes.size()> kSizes = {4, 2, 2, 8, 1, 1, 2, 2, 4, 4, 8, 8, 1};
  return is_4_bit(type) ? 1 : kSizes[static_cast<size_t>(type)];
}

constexpr size_t bits_of(DataType type) { return is_4_bit(type) ? 4 : 8 * size_of(type); }

constexpr bool is_float(DataType type) { return type <= DataType::Float64; }
constexpr bool is_integer(DataType type) { return !is_float(type) && type != DataType::Bool; }
constexpr bool is_8_bit(DataType type) { return type == DataType::Int8 || type == DataType::UInt8; }

/// The `DataType` that stores a C++ type.
template <class T>
constexpr DataType data_type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DataType::Bool;
  } else if constexpr (std::is_same_v<T, Half>) {
    return DataType::Float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DataType::BFloat16;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DataType::Float32 : DataType::Float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DataType::Int8 : DataType::UInt8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DataType::Int16 : DataType::UInt16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::Int32 : DataType::UInt32;
  } else {
    return std::is_signed_v<T> ? DataType::Int64 : DataType::UInt64;
  }
}

/// The values that an integer type holds; uint64's range is cut off at the largest int64.
struct IntegerRange {
  int64_t min;
  int64_t max;
};
LAMINA_API IntegerRange range_of(DataType type);

}  // namespace lamina
