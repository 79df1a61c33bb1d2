#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/backend/workload.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

/// Resizes a row by copying, for each output, one of its cells of any type.
class NearestCells {
 public:
  /// `cell_of(output)` gives the cell, or -1 for an output that is left as it is.
  template <class CellOf>
  NearestCells(size_t inputs, size_t outputs, size_t cell_bytes, const CellOf& cell_of)
      : inputs_(inputs),
        bytes_(cell_bytes),
        table_(Tensor::uninitialized({{static_cast<int64_t>(outputs)}, DataType::Int64})),
        cells_(table_.values<int64_t>()) {
    for (size_t i = 0; i < outputs; ++i) cells_[i] = cell_of(static_cast<int64_t>(i));
  }

  std::span<const int64_t> cells() const { return cells_; }
  /// How many times in a row each cell is copied, if that is all that happens; else 0.
  size_t repeats() const;
  /// Both point to the start of a row.
  void copy(const std::byte* from, Interval outputs, std::byte* to) const;
  /// A faster workload for `rows` rows that are each written `down` times, if there is one.
  std::unique_ptr<Workload> repeating_workload(size_t rows, size_t down, InstructionSet set) const;

 private:
  size_t inputs_;
  size_t bytes_;
  Tensor table_;
  std::span<int64_t> cells_;
};

}  // namespace lamina::cpu
