#pragma once

#include <vector>

#include "cpu/products/gemm.h"
#include "lamina/tensor.h"

namespace lamina::test {

struct ProductShape {
  size_t pixels;
  size_t columns;
  size_t depth;
  bool inputs_major = false;
  /// These two are for operands that have them.
  size_t block = 0;
  bool has_zero_points = false;
};

/// A product for one row of CpuAcc's table. Its numbers are so small that every sum is exact.
class ProductProblem {
 public:
  ProductProblem(const cpu::ProductKernel& kernel, const ProductShape& shape);

  size_t packed_bytes() const { return gemm_.packed_bytes(); }
  /// Packs the weights somewhere else too, for `run` to read from there.
  void pack_to(std::byte* to) const { gemm_.pack(source(), to); }
  void run(const std::byte* weights = nullptr);
  std::vector<double> result() const { return output_.to_reals(); }
  /// By the definition of a matrix product.
  std::vector<double> expected() const;

 private:
  cpu::WeightSource source() const;
  size_t weight_index(size_t column, size_t k, size_t length) const;
  double weight(size_t column, size_t k) const;

  cpu::OperandTypes operands_;
  ProductShape shape_;
  size_t blocks_;
  cpu::Gemm gemm_;
  size_t channels_;  // The inputs for each step in depth.
  size_t run_length_;
  std::vector<size_t> input_runs_;
  std::vector<size_t> weight_runs_;
  Tensor input_;
  Tensor weights_;
  Tensor scales_;
  Tensor block_zero_points_;
  std::vector<int32_t> zero_points_;
  Tensor packed_;
  Tensor work_;
  Tensor output_;
};

/// Each row of the table that this processor runs, once.
std::vector<const cpu::ProductKernel*> runnable_product_kernels();

}  // namespace lamina::test
