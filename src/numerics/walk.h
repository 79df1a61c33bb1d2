#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <algorithm>
#include "lamina/backend/checkpoint.h"
#include "lamina/operation.h"
#include "lamina/shape.h"

namespace lamina {

/// One number, counted in elements, for each tensor that a walk passes over. The output is first.
using Offsets = std::array<int64_t, 4>;

/// Nested loops that step through several tensors at once, each with strides of its own.
class Walk {
 public:
  struct Loop {
    int64_t count = 1;
    Offsets strides{};
  };

  explicit Walk(const Offsets& origin = {}) : origin_(origin) {}

  /// Adds a loop inside the others. There may be two for each axis of a shape.
  Walk& loop(int64_t count, const Offsets& strides);
  /// The same loops with the first two tensors exchanged, which undoes a copy.
  Walk inverse() const;

  bool is_empty() const { return empty_; }
  const Offsets& origin() const { return origin_; }
  /// The loops around the row, outermost first.
  const std::vector<Loop>& outer() const { return outer_; }
  /// The innermost loop, merged with as many others as continue it.
  const Loop& row() const { return row_; }

  /// Calls `visit` with the offsets at which each row starts.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    if (empty_) return;
    Counters counters{};
    Offsets at = origin_;
    do {
      visit(at);
    } while (next_row(counters, at));
  }

  /// Calls `visit` with the offsets of each element.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each_row([&](Offsets at) {
      for (int64_t i = 0; i < row_.count; ++i) {
        if (i % kStretch == 0) checkpoint(static_cast<size_t>(std::min(kStretch, row_.count)));
        visit(at);
        for (size_t tensor = 0; tensor < at.size(); ++tensor) at[tensor] += row_.strides[tensor];
      }
    });
  }

 private:
  static constexpr int64_t kStretch = 4096;

  using Counters = std::array<int64_t, 2 * Shape::kMaxRank>;

  bool next_row(Counters& counters, Offsets& at) const;

  Offsets origin_;
  std::vector<Loop> outer_;
  Loop row_;
  bool empty_ = false;
};

/// The distance between neighbours along `axis` of a dense tensor.
inline int64_t stride_of(const Shape& shape, size_t axis) {
  return shape.elements(axis + 1, shape.rank());
}

/// Over the output, with input `i` broadcast to it as tensor `i + 1`.
Walk broadcast_walk(const Operation& operation);
Walk broadcast_walk(const Shape& output, std::span<const Shape> inputs);

/// Copies elements of `size` bytes from the walk's second tensor to its first.
void copy_elements(const Walk& walk, size_t size, const void* from, void* to);

}  // namespace lamina
