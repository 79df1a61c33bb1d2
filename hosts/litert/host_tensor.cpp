#include "host_tensor.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "lamina/error.h"

namespace lamina::litert {
namespace {

/// The file's name for each of the host's types, which count from 1.
constexpr auto kFileTypes = [] {
  using enum schema::TensorType;
  return std::array{FLOAT32,   INT32,  UINT8,   INT64,   STRING,     BOOL,   INT16,
                    COMPLEX64, INT8,   FLOAT16, FLOAT64, COMPLEX128, UINT64, RESOURCE,
                    VARIANT,   UINT32, UINT16,  INT4,    BFLOAT16,   INT2,   UINT4};
}();

bool is_complex(const abi::Tensor& tensor) {
  return type_of(tensor) == schema::TensorType::COMPLEX64;
}

}  // namespace

OwnedInts to_host(std::span<const int32_t> values) {
  OwnedInts array(static_cast<abi::Ints*>(std::malloc(sizeof(abi::Ints) + values.size_bytes())),
                  std::free);
  if (!array) throw std::bad_alloc();
  array->count = static_cast<int32_t>(values.size());
  if (!values.empty()) std::memcpy(array.get() + 1, values.data(), values.size_bytes());
  return array;
}

std::string name_of(const abi::Context& context, int32_t tensor) {
  const char* name = context.tensors[tensor].name;
  return name != nullptr && *name != '\0' ? name : fmt::format("tensor_{}", tensor);
}

std::optional<std::string> unreadable(const abi::Tensor& tensor) {
  if (tensor.type < 1 || std::cmp_greater(tensor.type, kFileTypes.size()))
    return fmt::format("has the unknown type {}", tensor.type);
  if (tensor.quantization_kind > abi::QuantizationKind::ByBlock)
    return fmt::format("has quantisation of kind {}", static_cast<int>(tensor.quantization_kind));
  if (is_constant(tensor) && tensor.data == nullptr && tensor.bytes > 0)
    return "is a constant that has not been loaded";
  return std::nullopt;
}

schema::TensorType type_of(const abi::Tensor& tensor) { return kFileTypes.at(tensor.type - 1); }

bool is_quantized_integer(const abi::Tensor& tensor) {
  using enum schema::TensorType;
  const schema::TensorType type = type_of(tensor);
  return tensor.first_scale != 0 && (type == INT8 || type == UINT8 || type == INT16);
}

Shape shape_of(const abi::Tensor& tensor) {
  Shape shape;
  for (const int32_t extent : values(tensor.shape)) shape.push_back(extent);
  if (is_complex(tensor)) shape.push_back(2);
  return shape;
}

void resize(abi::Context& context, abi::Tensor& tensor, const Shape& shape) {
  std::vector<int32_t> extents;
  for (const int64_t extent : shape) {
    if (!std::in_range<int32_t>(extent))
      throw LimitExceeded("the host cannot hold a tensor of shape " + to_string(shape));
    extents.push_back(static_cast<int32_t>(extent));
  }
  if (is_complex(tensor) && !extents.empty()) extents.pop_back();
  if (context.resize(&context, &tensor, to_host(extents).release()) != abi::Status::Ok)
    throw RunError("the host could not resize a tensor to " + to_string(shape));
}

}  // namespace lamina::litert
