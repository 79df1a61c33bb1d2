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
#include "onnx/reader/narrow_types.h"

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
  return source.external.constant(external.location, offset, info);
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

TensorInfo checked_info(const std::vector<int64_t>& extents, DataType type, const Source& source) {
  const TensorInfo info{Shape(extents), type};
  if (!info.shape.is_static()) invalid("its shape is {}", to_string(extents));
  check_tensor_bytes(info, source.limits);
  return info;
}

StoredTensor decode(const TensorFields& fields, const Source& source) {
  if (fields.type == 0) invalid("it has no element type");
  const ElementType element = element_type(fields.type);
  const auto read_as = [&](DataType type) {
    return read_values(fields, checked_info(fields.extents, type, source), source);
  };
  if (element.type) return {read_as(*element.type)};
  // Products and lookups read these as they are stored.
  if (fields.type == kUInt4 || fields.type == kInt4)
    return {read_as(fields.type == kInt4 ? DataType::Int4 : DataType::UInt4), element.name};
  const NarrowType* narrow = find_narrow_type(fields.type);
  if (narrow == nullptr) return {.foreign = element.name};
  const Shape shape = checked_info(fields.extents, narrow->carrier, source).shape;
  const TensorInfo packed{{((shape.elements() * narrow->bits) + 7) / 8}, DataType::UInt8};
  return {narrow->unpacked(read_values(fields, packed, source), shape), element.name};
}

/// Where each of `count` values lies. An index is flat, or has an entry for each axis.
Tensor flat_places(const ConstantData& indices, int64_t count, const Shape& shape) {
  if (count == 0) return Tensor({{0}, DataType::Int64});
  if (!indices || !is_integer(indices.info().type) || is_4_bit(indices.info().type))
    invalid("its indices are missing, or are not integers");
  const Shape extents = indices.info().shape.rank() == 1 ? Shape{shape.elements()} : shape;
  if (indices.info().shape != Shape{count} &&
      indices.info().shape != Shape{count, static_cast<int64_t>(shape.rank())}) {
    invalid("its indices are {}, for {} values in {}", to_string(indices.info()), count,
            to_string(shape));
  }
  const Tensor stored = indices.value().converted(DataType::Int64);
  const int64_t* next = stored.values<int64_t>().data();
  Tensor places({{count}, DataType::Int64});
  for (int64_t& place : std::span(static_cast<int64_t*>(places.data()), places.info().elements())) {
    for (const int64_t extent : extents) {
      const int64_t index = *next++;
      if (index < 0 || index >= extent)
        invalid("index {} is out of range for an extent of {}", index, extent);
      place = (place * extent) + index;
    }
  }
  return places;
}

ConstantData densified(const ConstantData& values, const Tensor& places, const TensorInfo& info) {
  return {info, [values, places, info] {
            Tensor dense(info);
            const Tensor stored = values.value();
            const size_t size = size_of(info.type);
            for (size_t i = 0; const int64_t place : places.values<int64_t>())
              std::memcpy(&dense.bytes()[place * size], &stored.bytes()[size * i++], size);
            return dense;
          }};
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

Initializer parse_sparse_tensor(std::string_view bytes, const Source& source) {
  using enum field::SparseTensorProto;
  Initializer listed;
  StoredTensor places;
  std::vector<int64_t> extents;
  for (Message message(bytes); message.next();) {
    const auto found = message.field<field::SparseTensorProto>();
    if (found == values) listed = parse_tensor(message.bytes(), source);
    if (found == indices) places = parse_tensor(message.bytes(), source).tensor;
    if (found == dims) message.append_integers(extents);
  }
  if (!listed.tensor.foreign.empty()) return {listed.name, {.foreign = listed.tensor.foreign}};
  try {
    const ConstantData& data = listed.tensor.data;
    if (!data) invalid("it has no values");
    const TensorInfo info = checked_info(extents, data.info().type, source);
    const int64_t count = data.info().shape.elements();
    return {listed.name, {densified(data, flat_places(places.data, count, info.shape), info)}};
  } catch (const Error&) {
    rethrow_with_context("sparse tensor " + quote(listed.name));
  }
}

}  // namespace lamina::onnx
