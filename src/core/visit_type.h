#pragma once

#include <cstdint>

#include "lamina/data_type.h"

namespace lamina {

/// Calls `visitor` with a zero of the C++ type that stores `type`. Bool is stored as uint8_t, since
/// a caller's byte may hold any value. So are pairs of 4-bit integers.
template <class Visitor>
decltype(auto) visit_storage_type(DataType type, const Visitor& visitor) {
  switch (type) {
    case DataType::Float32:
      return visitor(float{});
    case DataType::Float16:
      return visitor(Half{});
    case DataType::BFloat16:
      return visitor(BFloat16{});
    case DataType::Float64:
      return visitor(double{});
    case DataType::Int8:
      return visitor(int8_t{});
    case DataType::Int16:
      return visitor(int16_t{});
    case DataType::UInt16:
      return visitor(uint16_t{});
    case DataType::Int32:
      return visitor(int32_t{});
    case DataType::UInt32:
      return visitor(uint32_t{});
    case DataType::Int64:
      return visitor(int64_t{});
    case DataType::UInt64:
      return visitor(uint64_t{});
    case DataType::UInt8:
    case DataType::Bool:
    case DataType::Int4:
    case DataType::UInt4:
      break;
  }
  return visitor(uint8_t{});
}

}  // namespace lamina
