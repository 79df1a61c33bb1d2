#pragma once

#include "lamina/tensor.h"

namespace lamina {

/// The error that `WorkloadComparison` describes.
double error_between(const Tensor& found, const Tensor& reference);
/// For tensors of integers.
double share_that_differs(const Tensor& found, const Tensor& reference);
/// So many labels or indices may differ, where floats decide them.
inline constexpr double kShareOfLabels = 0.01;
bool is_within_a_step(const Tensor& found, const Tensor& reference);

/// The error allowed in one workload's result of this type.
double default_tolerance(DataType type);

enum class Finiteness : uint8_t { Finite, HasMinusInfinity, HasPlusInfinity, HasNaN };
Finiteness finiteness(const Tensor& tensor);

}  // namespace lamina
