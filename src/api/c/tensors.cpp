#include "tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "boundary.h"

namespace lamina::c {
namespace {

constexpr lamina_type type_to_c(DataType type) {
  return static_cast<lamina_type>(static_cast<int>(type) + 1);
}

constexpr bool is_type(int64_t number) {
  return number >= LAMINA_FLOAT32 && number <= LAMINA_UINT4;
}

static_assert(type_to_c(DataType::Bool) == LAMINA_BOOL &&
                  type_to_c(DataType::UInt4) == LAMINA_UINT4,
              "the C API's numbers are fixed, so a new type goes at the end");
static_assert(Shape::kMaxRank == LAMINA_MAX_RANK && kUnknown == LAMINA_UNKNOWN);

/// Lamina's own checks take a bad shape or scale for a model's fault. Here it is the caller's.
template <class Make>
auto from_caller(const Make& make) {
  try {
    return make();
  } catch (const InvalidModel& error) {
    throw InvalidArgument(error.what());
  }
}

size_t checked_bytes(const TensorInfo& info) {
  if (!info.shape.is_static())
    throw InvalidArgument(fmt::format("shape {} is not fully known", to_string(info.shape)));
  return info.bytes();
}

}  // namespace

DataType type_from_c(int64_t number) {
  if (!is_type(number)) throw InvalidArgument(fmt::format("{} is not a lamina_type", number));
  return static_cast<DataType>(number - 1);
}

Shape from_c(const lamina_shape& shape) {
  if (shape.rank == LAMINA_UNKNOWN) return Shape::unranked();
  if (shape.rank < 0 || shape.rank > LAMINA_MAX_RANK)
    throw InvalidArgument(fmt::format("rank {} is not from 0 to {}", shape.rank, Shape::kMaxRank));
  return from_caller([&] { return Shape(std::span(shape.extents, shape.rank)); });
}

Quantization from_c(const lamina_quantization& quantization, const Quantization& likely) {
  const size_t count = quantization.count;
  if (count == 0) return {};
  const std::span scales = required_array(quantization.scales, count, "quantization.scales");
  const std::span zeros(quantization.zero_points, quantization.zero_points != nullptr ? count : 0);
  if (count == 1)
    return from_caller([&] { return Quantization(scales[0], zeros.empty() ? 0 : zeros[0]); });
  const auto is_zero = [](int32_t point) { return point == 0; };
  if (quantization.axis == likely.axis() && std::ranges::equal(scales, likely.scales()) &&
      (zeros.empty() ? std::ranges::all_of(likely.zero_points(), is_zero)
                     : std::ranges::equal(zeros, likely.zero_points()))) {
    return likely;
  }
  return from_caller([&] {
    return Quantization({scales.begin(), scales.end()}, {zeros.begin(), zeros.end()},
                        quantization.axis);
  });
}

TensorInfo from_c(const lamina_tensor_info& info, const Quantization& likely) {
  TensorInfo result{from_c(info.shape), type_from_c(number_of(info.type)),
                    from_c(info.quantization, likely), info.constant};
  from_caller([&] { result.validate(); });
  return result;
}

Tensor from_c(const lamina_tensor& tensor, const Quantization& likely) {
  const TensorInfo info = from_c(tensor.info, likely);
  if (checked_bytes(info) != tensor.bytes) {
    throw InvalidArgument(fmt::format("{} {} takes {} bytes, but {} were given",
                                      to_string(info.type), to_string(info.shape), info.bytes(),
                                      tensor.bytes));
  }
  return Tensor::borrow(info, tensor.data);
}

lamina_shape to_c(const Shape& shape) {
  lamina_shape result{shape.is_ranked() ? static_cast<int32_t>(shape.rank()) : LAMINA_UNKNOWN, {}};
  std::ranges::copy(shape, result.extents);
  return result;
}

lamina_tensor_info to_c(const TensorInfo& info) {
  lamina_tensor_info result{type_to_c(info.type), to_c(info.shape), {}, info.constant};
  if (const Quantization& given = info.quantization) {
    const std::span scales = given.scales();
    result.quantization = {scales.size(), scales.data(), given.zero_points().data(), given.axis()};
  }
  return result;
}

lamina_tensor to_c(const Tensor& tensor) {
  return {to_c(tensor.info()), tensor.data(), tensor.bytes().size()};
}

}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

const char* lamina_type_name(lamina_type type) {
  const int number = number_of(type);
  // The views are of literals, so a zero follows each.
  return is_type(number) ? to_string(type_from_c(number)).data() : "unknown";
}

lamina_status lamina_tensor_bytes(const lamina_tensor_info* info, size_t* bytes) {
  return guarded([&] { required(bytes, "bytes") = checked_bytes(from_c(required(info, "info"))); });
}

lamina_status lamina_tensor_convert(const lamina_tensor* tensor, lamina_type type,
                                    const lamina_quantization* quantization,
                                    const lamina_buffer* buffer) {
  return guarded([&] {
    const Tensor source = from_c(required(tensor, "tensor"));
    const TensorInfo info{source.shape(), type_from_c(number_of(type)),
                          quantization != nullptr ? from_c(*quantization) : Quantization()};
    const auto [data, capacity] = required(buffer, "buffer");
    const std::span room = required_array(static_cast<std::byte*>(data), capacity, "buffer.data");
    if (info.bytes() > capacity) {
      throw InvalidArgument(fmt::format("{} takes {} bytes, but the buffer has {}", to_string(info),
                                        info.bytes(), capacity));
    }
    const Tensor result =
        from_caller([&] { return source.converted(info.type, info.quantization); });
    std::ranges::copy(result.bytes(), room.begin());
  });
}
