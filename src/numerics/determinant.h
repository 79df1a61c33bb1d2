#pragma once

#include <cstddef>

namespace lamina {

/// By Gaussian elimination, which destroys the matrix.
double determinant(double* matrix, size_t order);

}  // namespace lamina
