#pragma once

#include <cstddef>
#include <memory>

#include "cpu/products/gemm.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// The constants in `count` slots from `first` on, end to end. Absent ones are left out.
std::shared_ptr<const Tensor> join_constants(KernelContext& context, size_t first, size_t count);

/// Constant matrices of `depth` columns, one on top of the other, packed for a single product.
/// Float ones take and give floats. Int8 ones take centred int16 values and give int32 sums.
class StackedWeights {
 public:
  struct Slots {
    size_t first;
    size_t count;
  };

  /// `rows` is how many the left operand will have.
  StackedWeights(KernelContext& context, InstructionSet set, Slots slots, size_t depth,
                 size_t rows);

  /// The results of one row.
  size_t width() const { return width_; }
  /// Steps count the elements from one row to the next. `biases` may be null.
  void multiply(const void* input, size_t input_step, const void* biases, void* output,
                size_t output_step, ThreadPool& pool) const;

 private:
  size_t depth_;
  size_t rows_;
  size_t width_;
  OperandTypes operands_;
  Gemm gemm_;
  Epilogue epilogue_;
  std::shared_ptr<const Tensor> packed_;
};

}  // namespace lamina::cpu
