#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "cpu/simd/binary.h"
#include "lamina/backend/workload.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// One layer's part in a BroadcastPass.
struct BroadcastOp {
  /// In place of an input: what the op before gave.
  static constexpr size_t kResult = kMostOperands;

  BroadcastKernel kernel;
  BinaryParameters parameters{};
  /// Which of the pass's inputs each operand is.
  std::array<size_t, kMostOperands> sources{0, 1, 2};

  /// For an ElementwiseBinary or Prelu layer that CpuAcc accepts.
  static BroadcastOp of_arithmetic(const Operation& operation, InstructionSet set);
};

/// Elementwise layers that run in one pass over their inputs. Every op's result has the shape
/// and type of the output.
struct BroadcastPass {
  std::vector<TensorInfo> inputs;
  TensorInfo output;
  std::vector<BroadcastOp> ops;

  std::unique_ptr<Workload> workload() const;
};

}  // namespace lamina::cpu
