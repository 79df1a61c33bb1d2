#include "reference/adjugate.h"

#include "lamina/backend/checkpoint.h"
#include "numerics/determinant.h"

namespace lamina::reference {
namespace {

double cofactor(const double* matrix, size_t order, size_t row, size_t column, double* work) {
  double* next = work;
  for (size_t r = 0; r < order; ++r) {
    for (size_t c = 0; c < order; ++c) {
      if (r != row && c != column) *next++ = matrix[(r * order) + c];
    }
  }
  checkpoint(order * order * order);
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
