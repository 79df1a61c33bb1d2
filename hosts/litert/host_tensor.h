#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "abi.h"
#include "lamina/shape.h"
#include "schema_generated.h"

namespace lamina::litert {

namespace schema = tflite::schema;

using OwnedInts = std::unique_ptr<abi::Ints, decltype(&std::free)>;
OwnedInts to_host(std::span<const int32_t> values);

std::string name_of(const abi::Context& context, int32_t tensor);
inline bool is_constant(const abi::Tensor& tensor) {
  return tensor.storage == abi::Storage::Constant;
}

/// Why Lamina cannot make sense of the tensor, if it cannot: "has the unknown type 30". The
/// functions below need that it can.
std::optional<std::string> unreadable(const abi::Tensor& tensor);
schema::TensorType type_of(const abi::Tensor& tensor);
/// Whether it has 8 or 16 bits, and one scale.
bool is_quantized_integer(const abi::Tensor& tensor);

// Lamina gives a complex tensor a last axis of two, which these two add and drop.
Shape shape_of(const abi::Tensor& tensor);
/// Throws if the host fails.
void resize(abi::Context& context, abi::Tensor& tensor, const Shape& shape);

}  // namespace lamina::litert
