#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/workloads/blocks.h"
#include "layers/index_geometry.h"
#include "numerics/addressing.h"

namespace lamina::cpu {

/// Turns the indices of a gather or a scatter into places in its data, and checks them.
class Locator {
 public:
  explicit Locator(const Operation& operation)
      : addressing_(addressing_of(operation)),
        blocks_(Blocks::of(addressing_.walk)),
        has_wide_indices_(operation.input(1).type == DataType::Int64),
        size_(static_cast<int64_t>(size_of(operation.output().type))),
        stride_(addressing_.data.elements(addressing_.last_axis, addressing_.data.rank()) * size_) {
    const auto count_bytes = [&](Walk::Loop& loop) {
      loop.strides[0] *= size_;
      loop.strides[1] *= size_;
    };
    std::ranges::for_each(blocks_.outer, count_bytes);
    count_bytes(blocks_.rows);
    count_bytes(blocks_.columns);
  }

  const Blocks& blocks() const { return blocks_; }
  /// The elements in a run.
  size_t length() const { return static_cast<size_t>(addressing_.length); }
  size_t run_bytes() const { return static_cast<size_t>(addressing_.length * size_); }

  /// For each run in a part of the blocks, calls `visit` with the bytes at which it starts in the
  /// dense tensor and in the data. What `visit` holds can stay in registers, and is returned.
  template <class Visit>
  Visit locate(const void* indices, const Offsets& at, size_t rows, size_t columns,
               Visit visit) const {
    return has_wide_indices_
               ? locate_by(static_cast<const int64_t*>(indices), at, rows, columns, visit)
               : locate_by(static_cast<const int32_t*>(indices), at, rows, columns, visit);
  }

 private:
  static bool is_inside(int64_t index, int64_t extent) {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(extent);
  }

  template <class Index, class Visit>
  [[gnu::noinline]] Visit locate_by(const Index* indices, const Offsets& at, size_t rows,
                                    size_t columns, const Visit& given) const {
    Visit visit = given;
    const size_t first = addressing_.first_axis;
    const size_t depth = addressing_.last_axis - first;
    const int64_t stride = stride_;
    const int64_t* const extents = addressing_.data.extents().data() + first;
    if (depth == 1) {
      const int64_t extent = extents[0];
      blocks_.for_each_cell(at, rows, columns, [&](const Offsets& cell) {
        int64_t index = indices[cell[2]];
        if (!is_inside(index, extent)) [[unlikely]] {
          if (index < 0 && addressing_.skips_negative) return;
          index = checked_index(index, first, extent);
        }
        visit(cell[0], cell[1] + index * stride);
      });
      return visit;
    }
    blocks_.for_each_cell(at, rows, columns, [&](const Offsets& cell) {
      const Index* const tuple = indices + cell[2];
      int64_t position = 0;
      for (size_t i = 0; i < depth; ++i) {
        int64_t index = tuple[i];
        if (!is_inside(index, extents[i])) [[unlikely]]
          index = checked_index(index, first + i, extents[i]);
        position = position * extents[i] + index;
      }
      visit(cell[0], cell[1] + position * stride);
    });
    return visit;
  }

  Addressing addressing_;
  Blocks blocks_;
  bool has_wide_indices_;
  /// These two are in bytes.
  int64_t size_;
  int64_t stride_;
};

}  // namespace lamina::cpu
