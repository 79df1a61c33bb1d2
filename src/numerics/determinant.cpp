#include "numerics/determinant.h"

#include <algorithm>
#include <cmath>

#include "lamina/backend/checkpoint.h"

namespace lamina {
namespace {

/// Compilers vectorise the loop of a fixed length.
void subtract_multiple(double* __restrict row, const double* __restrict other, double factor,
                       size_t count) {
  constexpr size_t kAtOnce = 4;
  for (; count >= kAtOnce; count -= kAtOnce, row += kAtOnce, other += kAtOnce) {
    for (size_t i = 0; i < kAtOnce; ++i) row[i] -= factor * other[i];
  }
  for (size_t i = 0; i < count; ++i) row[i] -= factor * other[i];
}

}  // namespace

double determinant(double* matrix, size_t order) {
  constexpr size_t kLongOrder = 16;
  const auto row = [&](size_t index) { return matrix + (index * order); };
  double product = 1;
  for (size_t step = 0; step < order; ++step) {
    size_t pivot = step;
    for (size_t r = step + 1; r < order; ++r) {
      if (std::abs(row(r)[step]) > std::abs(row(pivot)[step]) || std::isnan(row(r)[step]))
        pivot = r;
    }
    if (pivot != step) {
      std::swap_ranges(row(step), row(step + 1), row(pivot));
      product = -product;
    }
    const double diagonal = row(step)[step];
    product *= diagonal;
    for (size_t r = step + 1; r < order; ++r) {
      const double factor = diagonal == 0 ? 0 : row(r)[step] / diagonal;
      subtract_multiple(row(r) + step + 1, row(step) + step + 1, factor, order - step - 1);
    }
    if (order >= kLongOrder) checkpoint(order * order);
  }
  return product;
}

}  // namespace lamina
