#include <fmt/core.h>
#include <gtest/gtest.h>

#include "support/products.h"

namespace lamina::test {
namespace {

TEST(ProductTable, DispatchReachesEveryRow) {
  for (const cpu::ProductKernel* kernel : runnable_product_kernels()) {
    EXPECT_EQ(cpu::product_kernel(kernel->needs, kernel->operands, kernel->form), kernel)
        << kernel->name;
  }
}

TEST(ProductTable, EveryRowGivesExactSums) {
  // These straddle the tiles, the vectors, the steps in depth and the blocks.
  constexpr ProductShape kShapes[] = {
      {1, 1, 1},
      {1, 48, 64, false, 32},
      {2, 3, 33, true, 32, true},
      {3, 37, 96, false, 64, true},
      {4, 16, 40, true, 0, true},
      {5, 82, 72, true, 32},
      {7, 17, 31, false, 0},
      {13, 67, 130, true, 128, true},
      {109, 20, 65, false, 32, true},
  };
  for (const cpu::ProductKernel* kernel : runnable_product_kernels()) {
    for (const ProductShape& shape : kShapes) {
      ProductProblem problem(*kernel, shape);
      problem.run();
      EXPECT_EQ(problem.result(), problem.expected())
          << fmt::format("{} on {}, {} x {} x {}", kernel->name, name_of(kernel->needs),
                         shape.pixels, shape.columns, shape.depth);
    }
  }
}

}  // namespace
}  // namespace lamina::test
