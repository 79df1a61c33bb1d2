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

 private:
  size_t block_count() const;
  /// `row` counts through all blocks.
  Offsets offsets_of(size_t row, size_t column) const;
};

}  // namespace lamina::cpu
