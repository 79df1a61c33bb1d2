#include "reference/adjugate.h"

#include <algorithm>
#include <cmath>
#include "lamina/backend/checkpoint.h"

namespace lamina::reference {
namespace {

/// By Gaussian elimination, which destroys the matrix.
double determinant(double* matrix, size_t order) {
  const auto row = [&](size_t index) { return matrix + (index * order); };
  checkpoint(order * order * order);
  double product = 1;
  for (size_t step = 0; step < order; ++step) {
    size_t pivot = step;
    for (size_t r = step + 1; r < order; ++r) {
      if (std::abs(row(r)[step]) > std::abs(row(pivot)[step])) pivot = r;
    }
    if (row(pivot)[step] == 0) return 0;
    if (pivot != step) {
      std::swap_ranges(row(step), row(step + 1), row(pivot));
      product = -product;
    }
    product *= row(step)[step];
    for (size_t r = step + 1; r < order; ++r) {
      const double factor = row(r)[step] / row(step)[step];
      for (size_t c = step + 1; c < order; ++c) row(r)[c] -= factor * row(step)[c];
    }
  }
  return product;
}

double cofactor(const double* matrix, size_t order, size_t row, size_t column, double* work) {
  double* next = work;
  for (size_t r = 0; r < order; ++r) {
    for (size_t c = 0; c < order; ++c) {
      if (r != row && c != column) *next++ = matrix[(r * order) + c];
    }
  }
  const double minor = determinant(work, order - 1);
  return (row + column) % 2 == 0 ? minor : -minor;
}

}  // namespace

void adjugates(std::span<const double> matrices, size_t order, std::span<double> result,
               std::span<double> work) {
  for (size_t first = 0; first < matrices.size(); first += order * order) {
    for (size_t row = 0; row < order; ++row) {
      for (size_t column = 0; column < order; ++column) {
        result[first + (column * order) + row] =
            cofactor(&matrices[first], order, row, column, work.data());
      }
    }
  }
}

}  // namespace lamina::reference
