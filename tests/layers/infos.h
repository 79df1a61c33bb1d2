#pragma once

#include "lamina/tensor.h"

namespace lamina {

inline constexpr int64_t kAny = kUnknown;

inline TensorInfo f32(const Shape& shape) { return {shape, DataType::Float32}; }

}  // namespace lamina
