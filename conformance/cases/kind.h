#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lamina/tensor.h"

namespace lamina::conformance {

/// What a case's data are: a column of the support matrix.
struct Kind {
  DataType type = DataType::Float32;
  bool quantized = false;

  static Kind of(const TensorInfo& info) { return {info.type, info.is_quantized()}; }
  bool is_real() const { return quantized || is_float(type); }
  bool operator==(const Kind&) const = default;
};

/// "float32", "int8", or "qint8" if quantised.
inline std::string to_string(Kind kind) {
  return (kind.quantized ? "q" : "") + std::string(to_string(kind.type));
}

/// A set of kinds.
enum class Kinds : uint32_t {};

constexpr Kinds only(DataType type, bool quantized = false) {
  return Kinds{1U << (static_cast<uint32_t>(type) + (quantized ? kDataTypes.size() : 0))};
}
constexpr Kinds operator|(Kinds a, Kinds b) {
  return Kinds{static_cast<uint32_t>(a) | static_cast<uint32_t>(b)};
}
constexpr bool contains(Kinds set, Kind kind) {
  return (set | only(kind.type, kind.quantized)) == set;
}

/// Floats, then quantised kinds, then the rest.
inline std::vector<Kind> members(Kinds set) {
  std::vector<Kind> kinds;
  const auto take = [&](bool quantized, bool floats) {
    for (const DataType type : kDataTypes) {
      if (is_float(type) == floats && contains(set, {type, quantized})) {
        kinds.push_back({type, quantized});
      }
    }
  };
  take(false, true);
  take(true, false);
  take(false, false);
  return kinds;
}

inline constexpr Kinds kFloat32 = only(DataType::Float32);
inline constexpr Kinds kFloat16 = only(DataType::Float16);
inline constexpr Kinds kFloats =
    kFloat32 | kFloat16 | only(DataType::BFloat16) | only(DataType::Float64);
inline constexpr Kinds kQuantized8 = only(DataType::Int8, true) | only(DataType::UInt8, true);
inline constexpr Kinds kQuantized = kQuantized8 | only(DataType::Int16, true);
inline constexpr Kinds kReals = kFloats | kQuantized;
inline constexpr Kinds kBytes = only(DataType::Int8) | only(DataType::UInt8);
inline constexpr Kinds kIndices = only(DataType::Int32) | only(DataType::Int64);
inline constexpr Kinds kIntegers = kBytes | kIndices | only(DataType::Int16) |
                                   only(DataType::UInt16) | only(DataType::UInt32) |
                                   only(DataType::UInt64);
inline constexpr Kinds kBool = only(DataType::Bool);
inline constexpr Kinds kNumbers = kReals | kIntegers;
inline constexpr Kinds kAll = kNumbers | kBool;
/// What most models are made of.
inline constexpr Kinds kCommon = kFloat32 | kQuantized8;

}  // namespace lamina::conformance
