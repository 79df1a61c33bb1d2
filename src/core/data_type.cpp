#include "lamina/data_type.h"

namespace lamina {

std::string_view to_string(DataType type) {
  constexpr std::array kNames = {"float32", "float16", "bfloat16", "float64", "int8",
                                 "uint8",   "int16",   "uint16",   "int32",   "uint32",
                                 "int64",   "uint64",  "bool",     "int4",    "uint4"};
  return kNames.at(static_cast<size_t>(type));
}

IntegerRange range_of(DataType type) {
  switch (type) {
    case DataType::Bool:
      return {0, 1};
    case DataType::Int4:
      return {-8, 7};
    case DataType::UInt4:
      return {0, 15};
    case DataType::Int8:
      return {INT8_MIN, INT8_MAX};
    case DataType::UInt8:
      return {0, UINT8_MAX};
    case DataType::Int16:
      return {INT16_MIN, INT16_MAX};
    case DataType::UInt16:
      return {0, UINT16_MAX};
    case DataType::Int32:
      return {INT32_MIN, INT32_MAX};
    case DataType::UInt32:
      return {0, UINT32_MAX};
    case DataType::UInt64:
      return {0, INT64_MAX};
    default:
      return {INT64_MIN, INT64_MAX};
  }
}

}  // namespace lamina
