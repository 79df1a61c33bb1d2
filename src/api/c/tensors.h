#pragma once

// Tensors and their descriptions, in both directions. `from_c` throws InvalidArgument. What `to_c`
// returns points into its argument.

#include <span>
#include <vector>

#include "lamina/c.h"
#include "lamina/tensor.h"

namespace lamina::c {

/// `number` is meant to be a `lamina_type`.
DataType type_from_c(int64_t number);
Shape from_c(const lamina_shape& shape);
/// If it equals `likely`, the result shares that one's scales, and nothing is allocated.
Quantization from_c(const lamina_quantization& quantization, const Quantization& likely = {});
TensorInfo from_c(const lamina_tensor_info& info, const Quantization& likely = {});
/// Borrows the values.
Tensor from_c(const lamina_tensor& tensor, const Quantization& likely = {});

lamina_shape to_c(const Shape& shape);
lamina_tensor_info to_c(const TensorInfo& info);
lamina_tensor to_c(const Tensor& tensor);

}  // namespace lamina::c
