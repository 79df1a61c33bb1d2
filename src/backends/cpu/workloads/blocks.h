#pragma once

#include <cstddef>
#include <vector>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "numerics/walk.h"

namespace lamina::cpu {

/// A walk cut into blocks of two loops, which a row kernel takes in one call.
struct Blocks {
  Offsets origin{};
  std::vector<Walk::Loop> outer{};
  Walk::Loop rows{};
  Walk::Loop columns{};

  /// The walk's two innermost loops are the rows and the columns.
  static Blocks of(const Walk& walk);

  /// Calls `visit(at, rows, columns)` on blocks, or parts of them, that cover the walk.
  template <class Visit>
  void for_each(ThreadPool& pool, size_t work_each, const Visit& visit) const {
    // So few rows cannot be shared evenly.
    constexpr size_t kFewRows = 8;
    const auto height = static_cast<size_t>(rows.count);
    const auto width = static_cast<size_t>(columns.count);
    const size_t total = block_count() * height;
    const auto visit_part = [&](Interval some_rows, Interval some_columns) {
      for (size_t row = some_rows.begin; row < some_rows.end;) {
        const size_t count = std::min(height - row % height, some_rows.end - row);
        visit(offsets_of(row, some_columns.begin), count, some_columns.size());
        row += count;
      }
    };
    if (total < kFewRows) {
      share_elements(pool, width, total * work_each,
                     [&](Interval part) { visit_part({0, total}, part); });
    } else {
      share_out(pool, total, width * work_each,
                [&](Interval part, size_t) { visit_part(part, {0, width}); });
    }
  }

  /// The same on this thread, in the walk's order.
  template <class Visit>
  void for_each_in_order(const Visit& visit) const {
    const auto height = static_cast<size_t>(rows.count);
    const auto width = static_cast<size_t>(columns.count);
    for (size_t row = 0, total = block_count() * height; row < total; row += height) {
      visit(offsets_of(row, 0), height, width);
      checkpoint(height * width);
    }
  }

  /// Calls `visit` with the offsets of each element of one such part.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(const Offsets& at, size_t height, size_t width,
                                            const Visit& visit) const {
    // Copies, which the compiler can keep in registers while `visit` writes to memory.
    const Offsets down = rows.strides;
    const Offsets across = columns.strides;
    const auto moved = [](const Offsets& from, const Offsets& by) {
      return Offsets{from[0] + by[0], from[1] + by[1], from[2] + by[2], from[3] + by[3]};
    };
    for (Offsets start = at; height > 0; --height, start = moved(start, down)) {
      Offsets cell = start;
      for (size_t left = width; left > 0; --left, cell = moved(cell, across)) visit(cell);
    }
  }

 private:
  size_t block_count() const;
  /// `row` counts through all blocks.
  Offsets offsets_of(size_t row, size_t column) const;
};

}  // namespace lamina::cpu
