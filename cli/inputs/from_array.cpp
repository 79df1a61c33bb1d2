#include "inputs/from_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "files.h"
#include "lamina/backend/elements.h"
#include "lamina/error.h"
#include "lamina/input_range.h"
#include "lamina/npy.h"
#include "text.h"

namespace lamina::cli {
namespace {

[[noreturn]] void refuse(const std::string& path, std::string_view found, const PortInfo& port,
                         std::string_view advice = {}) {
  throw InvalidArgument(fmt::format("{} holds {}, but input {} takes {}{}", quote(path), found,
                                    quote(port.name), to_string(port.info), advice));
}

Shape with_batch_axis(const Shape& shape) {
  Shape batched{1};
  for (const int64_t extent : shape) batched.push_back(extent);
  return batched;
}

Tensor in_shape_of(const PortInfo& port, const Tensor& array, const std::string& path) {
  const Shape& wanted = port.info.shape;
  const Shape shape =
      array.shape().rank() + 1 == wanted.rank() ? with_batch_axis(array.shape()) : array.shape();
  if (!shape.is_compatible_with(wanted)) refuse(path, to_string(array.info()), port);
  return array.viewed_as(array.info().with_shape(shape));
}

/// A long double holds every value of every type exactly, which a double does not.
long double exact_value(const Tensor& tensor, const ElementReader& reader, size_t index) {
  if (is_float(tensor.type())) return reader.stored(index);
  const int64_t value = reader.integer(index);
  if (tensor.type() == DataType::UInt64) return static_cast<uint64_t>(value);
  return value;
}

std::string describe_value(long double value, DataType type) {
  return is_float(type) ? fmt::format("{}", static_cast<double>(value))
                        : fmt::format("{:.0Lf}", value);
}

}  // namespace

Tensor in_type_of(const PortInfo& port, const Tensor& array, const std::string& path) {
  const TensorInfo& info = port.info;
  if (array.type() == info.type) return array.viewed_as(info.with_shape(array.shape()));
  if (info.is_quantized() && !is_float(array.type())) {
    refuse(path, to_string(array.info()), port,
           fmt::format("; save real values as floats, or stored ones as {}", to_string(info.type)));
  }
  if (const std::optional<std::string> fault = quantization_fault(array, info)) {
    throw InvalidArgument(
        fmt::format("{}, for input {}, holds {}", quote(path), quote(port.name), *fault));
  }
  Tensor result = array.converted(info.type, info.quantization);
  if (info.is_quantized()) return result;
  const ElementReader before(array.info(), array.data());
  const ElementReader after(result.info(), result.data());
  const bool rounds = is_float(array.type()) && is_float(info.type);
  for (size_t index = 0, count = array.info().elements(); index < count; ++index) {
    const long double value = exact_value(array, before, index);
    const long double kept = exact_value(result, after, index);
    const bool lost = rounds ? std::isinf(kept) && !std::isinf(value) : kept != value;
    if (!lost) continue;
    refuse(path, fmt::format("{} at element {}", describe_value(value, array.type()), index), port,
           ", which cannot hold that");
  }
  return result;
}

Input input_from_array(const std::string& path, const PortInfo& port, const Limits& limits) {
  // The header is checked against the file's size, so only a large file makes a large array.
  constexpr size_t kRoomForHeader = 4096;
  const size_t bytes = size_of_file(path);
  check_limit(fmt::format("{} has {} bytes", quote(path), bytes),
              bytes - std::min(bytes, kRoomForHeader), "tensor_bytes", limits.tensor_bytes);
  const Tensor array = in_shape_of(port, read_npy(path), path);
  check_input_size(port, array.shape(), limits);
  Input input{in_type_of(port, array, path), path};
  if (array.type() != port.info.type) {
    input.origin +=
        fmt::format(", {} from {}", port.info.is_quantized() ? "quantised" : "converted",
                    to_string(array.type()));
  }
  return input;
}

void check_input_size(const PortInfo& port, const Shape& shape, const Limits& limits) {
  const TensorInfo info = port.info.with_shape(shape);
  check_limit(fmt::format("input {} is {}, which takes {} bytes", quote(port.name), to_string(info),
                          info.bytes()),
              info.bytes(), "tensor_bytes", limits.tensor_bytes);
}

}  // namespace lamina::cli
