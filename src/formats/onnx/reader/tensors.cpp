#include "onnx/reader/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "core/file.h"
#include "core/strings.h"
#include "onnx/reader/external_files.h"
#include "onnx/reader/fields.h"
#include "onnx/reader/message.h"

namespace lamina::onnx {
namespace {

constexpr int64_t kUInt4 = 21;
constexpr int64_t kInt4 = 22;

struct ExternalData {
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct TensorFields {
  std::string_view name;
  std::vector<int64_t> extents;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  std::vector<int64_t> integers;
  /// The first run of `float_data`, if it is packed. It is usually all of them, and is then left
  /// in the file as raw data are.
  std::string_view first_floats;
  std::vector<float> later_floats;
  std::vector<double> doubles;
  bool is_external = false;
  ExternalData external;
};

void parse_external_entry(std::string_view bytes, ExternalData& external) {
  using Field = field::StringStringEntryProto;
  std::string_view key;
  std::string_view value;
  for (Message entry(bytes); entry.next();) {
    if (entry.field<Field>() == Field::key) key = entry.bytes();
    if (entry.field<Field>() == Field::value) value = entry.bytes();
  }
  if (key == "location") external.location = value;
  if (key == "offset") external.offset = value;
  if (key == "length") external.length = value;
}

TensorFields parse_fields(std::string_view bytes) {
  using enum field::TensorProto;
  TensorFields tensor;
  for (Message message(bytes); message.next();) {
    const auto found = message.field<field::TensorProto>();
    if (found == dims) message.append_integers(tensor.extents);
    if (found == data_type) tensor.type = message.integer();
    if (found == name) tensor.name = message.bytes();
    if (found == raw_data) tensor.raw = message.bytes();
    if (found == float_data) {
      if (message.is_packed() && tensor.first_floats.empty() && tensor.later_floats.empty()) {
        tensor.first_floats = message.bytes();
      } else {
        message.append_floats(tensor.later_floats);
      }
    }
    if (found == double_data) message.append_doubles(tensor.doubles);
    if (found == int32_data || found == int64_data || found == uint64_data) {
      message.append_integers(tensor.integers);
    }
    if (found == external_data) parse_external_entry(message.bytes(), tensor.external);
    if (found == data_location) tensor.is_external = message.integer() != 0;
  }
  return tensor;
}

uint64_t parse_count(std::string_view text, std::string_view what, uint64_t fallback) {
  if (text.empty()) return fallback;
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size()) {
    invalid("the {} of its external data is {}", what, quote(text));
  }
  return count;
}

ConstantData read_external(const ExternalData& external, const TensorInfo& info,
                           const Source& source) {
  if (external.location.empty()) invalid("its external data have no location");
  const uint64_t length = parse_count(external.length, "length", info.bytes());
  if (length != info.bytes()) {
    invalid("its external data have {} bytes, which do not fit {}", length, to_string(info));
  }
  const uint64_t offset = parse_count(external.offset, "offset", 0);
  return source.external.part(external.location, offset, length).constant(info);
}

/// Types without a field of their own keep their bits in the low bytes of an integer.
Tensor narrowed(std::span<const int64_t> integers, const TensorInfo& info) {
  const size_t size = size_of(info.type);
  if (integers.size() * size != info.bytes()) {
    invalid("it has {} values, which do not fit {}", integers.size(), to_string(info));
  }
  Tensor tensor = Tensor::uninitialized(info);
  for (size_t i = 0; i < integers.size(); ++i) {
    std::memcpy(&tensor.bytes()[i * size], &integers[i], size);
  }
  return tensor;
}

ConstantData read_floats(const TensorFields& fields, const TensorInfo& info, const Source& source) {
  const auto first = std::as_bytes(std::span(fields.first_floats));
  if (fields.later_floats.empty()) return source.file.constant(info, first);
  const auto later = std::as_bytes(std::span(fields.later_floats));
  std::vector<std::byte> joined(first.begin(), first.end());
  joined.insert(joined.end(), later.begin(), later.end());
  return SharedBytes().constant(info, joined);
}

ConstantData read_values(const TensorFields& fields, const TensorInfo& info, const Source& source) {
  if (fields.is_external) return read_external(fields.external, info, source);
  if (fields.raw) return source.file.constant(info, std::as_bytes(std::span(*fields.raw)));
  if (info.type == DataType::Float32) return read_floats(fields, info, source);
  if (info.type == DataType::Float64)
    return SharedBytes().constant(info, std::as_bytes(std::span(fields.doubles)));
  return ConstantData(narrowed(fields.integers, info));
}

StoredTensor decode(const TensorFields& fields, const Source& source) {
  const ElementType element = element_type(fields.type);
  const bool is_4_bit = fields.type == kUInt4 || fields.type == kInt4;
  if (fields.type == 0) invalid("it has no element type");
  if (!element.type && !is_4_bit) return {.foreign = element.name};

  const DataType packed = fields.type == kInt4 ? DataType::Int4 : DataType::UInt4;
  const TensorInfo info{Shape(fields.extents), element.type.value_or(packed)};
  if (!info.shape.is_static()) invalid("its shape is {}", to_string(fields.extents));
  check_tensor_bytes(info, source.limits);
  return {read_values(fields, info, source), is_4_bit ? element.name : ""};
}

}  // namespace

ElementType element_type(int64_t number) {
  using enum DataType;
  static constexpr auto kTypes = std::to_array<ElementType>({{"undefined"},
                                                             {"float32", Float32},
                                                             {"uint8", UInt8},
                                                             {"int8", Int8},
                                                             {"uint16", UInt16},
                                                             {"int16", Int16},
                                                             {"int32", Int32},
                                                             {"int64", Int64},
                                                             {"string"},
                                                             {"bool", Bool},
                                                             {"float16", Float16},
                                                             {"float64", Float64},
                                                             {"uint32", UInt32},
                                                             {"uint64", UInt64},
                                                             {"complex64"},
                                                             {"complex128"},
                                                             {"bfloat16", BFloat16},
                                                             {"float8e4m3fn"},
                                                             {"float8e4m3fnuz"},
                                                             {"float8e5m2"},
                                                             {"float8e5m2fnuz"},
                                                             {"uint4"},
                                                             {"int4"},
                                                             {"float4e2m1"},
                                                             {"float8e8m0"},
                                                             {"uint2"},
                                                             {"int2"},
                                                             {"float6e2m3"},
                                                             {"float6e3m2"}});
  const auto index = static_cast<uint64_t>(number);
  return index < kTypes.size() ? kTypes[index] : ElementType{"of an unknown type"};
}

Initializer parse_tensor(std::string_view bytes, const Source& source) {
  const TensorFields fields = parse_fields(bytes);
  try {
    return {fields.name, decode(fields, source)};
  } catch (const Error&) {
    rethrow_with_context("tensor " + quote(fields.name));
  }
}

}  // namespace lamina::onnx
