#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "cpu/simd/instruction_set.h"
#include "lamina/lamina.h"

namespace lamina::test {
namespace {

constexpr int64_t kRows = 70;
constexpr int64_t kDepth = 200;
constexpr int64_t kColumns = 200;

/// relu(x), or x, times a matrix; seeded, and normal until a test changes them.
class Shortcuts : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  Shortcuts() {
    for (float& value : x_.values<float>()) value = normal_(random_);
    for (float& value : w_.values<float>()) value = normal_(random_);
  }

  float& x(int64_t row, int64_t k) { return at(x_, row * kDepth + k); }
  float& w(int64_t column, int64_t k) { return at(w_, column * kDepth + k); }
  void prune(double share) {
    std::bernoulli_distribution is_pruned(share);
    for (float& value : w_.values<float>()) value = is_pruned(random_) ? 0 : value;
  }

  Model model(int64_t rows = kRows) const {
    Graph graph;
    TensorId input = graph.add_input("x", {{rows, kDepth}});
    if (rectifies_) input = graph.add(Activation{ActivationFunction::Relu}, {input});
    graph.add_output("y", graph.add(FullyConnected{}, {input, graph.add_constant(w_)}));
    Options options;
    options.threads = 1;
    options.backend_options = {{"CpuAcc", {{"InstructionSet", std::string(name_of(GetParam()))}}}};
    return Model(graph, options);
  }
  std::string kernel(int64_t rows = kRows) const {
    return model(rows).explain().workloads.back().kernel;
  }

  /// Against sums in double of the terms that have no zero factor, within the kit's bound.
  void expect_sums_without_zero_terms() {
    Tensor y = Session(model()).run({x_})[0];
    for (int64_t i = 0; i < kRows * kColumns; ++i) {
      double sum = 0;
      double terms = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double a = rectifies_ ? std::max(x(i / kColumns, k), 0.0F) : x(i / kColumns, k);
        const double term = a == 0 || w(i % kColumns, k) == 0 ? 0 : a * w(i % kColumns, k);
        sum += term;
        terms += std::abs(term);
      }
      if (std::isnan(sum)) {
        ASSERT_TRUE(std::isnan(at(y, i))) << i;
      } else {
        ASSERT_NEAR(at(y, i), sum, (4 + std::sqrt(kDepth)) * 0x1p-23 * terms) << i;
      }
    }
  }

  bool rectifies_ = false;

 private:
  static float& at(Tensor& tensor, int64_t i) {
    return tensor.values<float>()[static_cast<size_t>(i)];
  }

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::normal_distribution<float> normal_;
  Tensor x_{{{kRows, kDepth}}};
  Tensor w_{{{kColumns, kDepth}}};
};

INSTANTIATE_TEST_SUITE_P(CpuAcc, Shortcuts, testing::ValuesIn(cpu::runnable_instruction_sets()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST_P(Shortcuts, PrunedWeightsRunSparseUnlessThereIsOneRow) {
  prune(0.9);
  EXPECT_EQ(kernel(), "sparse gemm");
  EXPECT_EQ(kernel(1), "gemm");
  expect_sums_without_zero_terms();
}

TEST_P(Shortcuts, ANaNPassesThroughEveryWeightThatIsNotZero) {
  prune(0.9);
  x(3, 0) = x(kRows - 1, kDepth - 1) = std::numeric_limits<float>::quiet_NaN();
  expect_sums_without_zero_terms();
}

TEST_P(Shortcuts, ZerosAfterAReluAreSkippedButANaNIsNot) {
  rectifies_ = true;
  for (int64_t i = 0; i < kRows * kDepth; ++i) x(0, i) -= 1.3F;
  x(5, 77) = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(kernel().ends_with("skipping gemm")) << kernel();
  expect_sums_without_zero_terms();
}

TEST_P(Shortcuts, OnlyZen5PairsTerms) {
  EXPECT_EQ(kernel(), GetParam() == cpu::InstructionSet::Zen5 ? "paired gemm" : "gemm");
  expect_sums_without_zero_terms();
}

TEST_P(Shortcuts, RowsAndColumnsOfAnySizeKeepTheirOwnPrecision) {
  for (int64_t k = 0; k < kDepth; ++k) {
    for (int64_t row = 0; row < kRows; ++row) x(row, k) = std::ldexp(x(row, k), row - 35);
    for (int64_t column = 0; column < kColumns; ++column)
      w(column, k) = column % 50 == 7 ? 0 : std::ldexp(w(column, k), -(column % 60));
  }
  expect_sums_without_zero_terms();
}

TEST_P(Shortcuts, LargeInputsWithSmallWeightsDoNotDrownTheOthers) {
  for (int64_t row = 0; row < 20; ++row) x(row, 0) = x(row, 1) = 1e6F;
  for (int64_t column = 0; column < kColumns; ++column) w(column, 0) = w(column, 1) = 1e-7F;
  for (int64_t k = 0; k < kDepth; ++k) x(30, k) = k == 6 ? 1 : 0;
  w(9, 6) = 1e-9F;
  expect_sums_without_zero_terms();
}

}  // namespace
}  // namespace lamina::test
