#pragma once

// Sharing a workload's items among a session's threads.

#include <algorithm>
#include <cstddef>

#include "cpu/products/share.h"
#include "lamina/backend/checkpoint.h"
#include "lamina/backend/thread_pool.h"

namespace lamina::cpu {

/// Work is counted in elements of a pass as cheap as a copy. Less than this takes no longer than
/// handing it to another core, whose cache does not hold the data.
inline constexpr size_t kWorkPerTask = size_t{24} * 1024;

inline size_t count_tasks(const ThreadPool& pool, size_t most, size_t work) {
  const size_t turns = pool.is_uneven() ? 4 : 1;
  return std::max<size_t>(std::min({turns * pool.size(), most, work / kWorkPerTask}), 1);
}

/// Calls `body(items, worker)` on parts of `count` items, on several threads if that is a gain.
template <class Body>
void share_out(ThreadPool& pool, size_t count, size_t work_each, const Body& body) {
  const size_t work = count * work_each;
  const size_t rounds = 1 + (work / (kLongWork * pool.size()));
  const size_t tasks =
      std::min(count_tasks(pool, count, work) * rounds, std::max<size_t>(count, 1));
  pool.parallel_for(tasks, [&](size_t task, size_t worker) {
    const Interval items = Share{task, tasks}.of(count);
    body(items, worker);
    checkpoint(items.size() * work_each);
  });
}

/// The same for adjacent elements, in parts that are whole vectors and whole cache lines.
template <class Body>
void share_elements(ThreadPool& pool, size_t count, size_t work_each, const Body& body) {
  constexpr size_t kUnit = 64;
  share_out(pool, divide_rounding_up(count, kUnit), work_each * kUnit, [&](Interval units, size_t) {
    body(Interval{units.begin * kUnit, std::min(units.end * kUnit, count)});
  });
}

/// Calls `body(row, part)` for each part of `items` that lies in one row of `length` items.
template <class Body>
void for_row_parts(Interval items, size_t length, const Body& body) {
  for (size_t row = items.begin / length; row * length < items.end; ++row) {
    const size_t first = row * length;
    body(row, Interval{std::max(items.begin, first) - first, std::min(items.end - first, length)});
  }
}

}  // namespace lamina::cpu
