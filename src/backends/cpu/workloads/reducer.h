#pragma once

#include <cstddef>
#include <optional>

#include "cpu/simd/fold.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {

/// Folds windows of a layer's input into its output: what pooling and reductions share.
class Reducer {
 public:
  Reducer(const Operation& operation, FoldKind kind, InstructionSet set);

  /// Folds `block`, whose windows start at element `from` of its input and whose results go to
  /// element `to` of its output. A sum is divided by `divisor`.
  void fold(FoldBlock block, size_t from, size_t to, int64_t divisor) const;
  /// The same for all of a layer, in parts for the threads.
  void fold_shared(const FoldBlock& block, int64_t divisor, ThreadPool& pool) const;

 private:
  FoldKernel kernel_;
  size_t element_bytes_;
  CodeFormat input_format_;
  CodeFormat output_format_;
  float input_scale_;
  float output_scale_;
  std::optional<ByteTable> requantize_;
};

}  // namespace lamina::cpu
