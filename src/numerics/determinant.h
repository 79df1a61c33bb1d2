#pragma once

#include <cstddef>

namespace lamina {

/// Takes `factor` times `other` from `row`, with each product rounded.
using SubtractMultiple = void (*)(double* row, const double* other, double factor, size_t count);

/// By Gaussian elimination, which destroys the matrix. `subtract`, if given, does the long rows.
double determinant(double* matrix, size_t order, SubtractMultiple subtract = nullptr);

}  // namespace lamina
