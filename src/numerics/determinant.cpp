#include "numerics/determinant.h"

#include <algorithm>
#include <cmath>

#include "core/rounding.h"
#include "lamina/backend/checkpoint.h"

namespace lamina {

double determinant(double* matrix, size_t order, SubtractMultiple subtract) {
  constexpr size_t kLongRow = 8;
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
      if (subtract != nullptr && order - step > kLongRow) {
        // Columns that are done with fill up whole vectors.
        const size_t first = order - std::min(round_up(order - step - 1, kLongRow), order);
        subtract(row(r) + first, row(step) + first, factor, order - first);
      } else {
        for (size_t c = step + 1; c < order; ++c) row(r)[c] -= factor * row(step)[c];
      }
    }
    if (order > kLongRow) checkpoint(order * order);
  }
  return product;
}

}  // namespace lamina
