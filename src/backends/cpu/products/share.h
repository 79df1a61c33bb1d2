#pragma once

#include <cstddef>

#include "core/rounding.h"

namespace lamina::cpu {

/// Multiply-adds or elements that take a millisecond or more. A kernel with less to do leaves
/// `checkpoint` to its caller.
inline constexpr size_t kLongWork = size_t{1} << 24;

struct Interval {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Interval&) const = default;
};

/// One of `count` nearly equal parts of some work.
struct Share {
  size_t index = 0;
  size_t count = 1;

  Interval of(size_t total) const {
    if (count == 1) return {0, total};
    return {total * index / count, total * (index + 1) / count};
  }
};

}  // namespace lamina::cpu
