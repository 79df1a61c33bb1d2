#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/simd/move.h"
#include "cpu/workloads/blocks.h"
#include "cpu/workloads/shuffle.h"

namespace lamina::cpu {

/// Copies elements from a walk's second tensor to its first, in whatever order is fastest.
class Copy {
 public:
  Copy(const Walk& walk, size_t element_bytes, InstructionSet set);

  /// Whether it copies the first `elements` elements to the same places, and nothing else.
  bool is_identity(size_t elements) const;
  void run(const void* from, void* to, ThreadPool& pool) const;

 private:
  enum class Method : uint8_t { Runs, Fill, Transpose, Shuffle };

  // Those that return false have changed nothing.
  bool arrange_transposition();
  bool arrange_shuffle();
  void lengthen_rows();
  void run_block(const MoveBlock& block, size_t columns) const;

  Blocks blocks_;
  size_t element_bytes_;
  const MoveKernels* rows_;
  Method method_ = Method::Runs;
  /// Its rows are the blocks' columns.
  std::optional<Shuffle> shuffle_;
};

}  // namespace lamina::cpu
