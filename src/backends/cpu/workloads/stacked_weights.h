#pragma once

#include <cstddef>
#include <memory>

#include "cpu/products/gemm.h"
#include "lamina/backend/region.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {

/// The constants in `count` slots from `first` on, end to end. Absent ones are left out.
std::shared_ptr<const Tensor> join_constants(KernelContext& context, size_t first, size_t count);

/// Matrices of `depth` columns, one on top of the other, packed for a single product. Float ones
/// take and give floats. Int8 ones take centred int16 values and give int32 sums.
class StackedWeights {
 public:
  /// They must be constant, unless there is only one.
  struct Slots {
    size_t first;
    size_t count = 1;
    /// The rows of the stack to use; all if this is empty.
    Interval part{};
  };

  /// Steps count the elements from one row to the next.
  struct Operands {
    const void* input;
    size_t input_step;
    /// May be null.
    const void* biases;
    void* output;
    size_t output_step;
  };

  /// `rows` is how many the left operand will have.
  StackedWeights(KernelContext& context, InstructionSet set, ScratchPlan& scratch, Slots slots,
                 size_t depth, size_t rows);

  /// The results of one row.
  size_t width() const { return part_.size(); }
  /// Once in each run, if the matrix may not be constant.
  void pack(const RunContext& run) const;
  /// Odd steps of a sequence go through the weights backwards, and so start with those that are
  /// still in cache.
  void multiply(const RunContext& run, const Operands& operands, size_t step = 0) const;

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  void pack(const void* stack, std::byte* to) const;

  size_t slot_;
  size_t depth_;
  size_t rows_;
  Interval part_;
  OperandTypes types_;
  Gemm gemm_;
  Epilogue epilogue_;
  std::shared_ptr<const Tensor> packed_;
  ScratchArray<CacheLine> packed_in_run_;
};

}  // namespace lamina::cpu
