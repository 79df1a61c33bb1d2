#pragma once

#include "cpu/workloads/stacked_weights.h"

namespace lamina::cpu {

/// Constant codes [depth, width]. They multiply rows of floats, which are quantised by their common
/// range. Any gaps between the rows must hold zeros.
class DynamicWeights {
 public:
  /// The zero points follow the scales.
  struct Slots {
    size_t codes;
    size_t scales;
  };

  /// The left operand will have `rows` rows, `row_step` elements apart.
  DynamicWeights(KernelContext& context, InstructionSet set, ScratchPlan& scratch, Slots slots,
                 size_t rows, size_t row_step);

  void multiply(const RunContext& run, const StackedWeights::Operands& operands) const;

 private:
  InstructionSet set_;
  size_t scales_slot_;
  size_t rows_;
  size_t depth_;
  size_t width_;
  OperandTypes types_;
  Gemm gemm_;
  std::shared_ptr<const Tensor> packed_;
  ScratchArray<int16_t> codes_;
};

}  // namespace lamina::cpu
