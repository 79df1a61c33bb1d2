#pragma once

#include <cstddef>
#include <span>

#include "core/checked.h"
#include "lamina/backend/workload.h"

namespace lamina {

/// An array's place in a workload's scratch space.
template <class T>
struct ScratchArray {
  size_t offset = 0;
  size_t size = 0;

  std::span<T> in(const RunContext& run) const {
    return {reinterpret_cast<T*>(run.scratch + offset), size};
  }
};

/// Lays out a workload's working arrays while it is built.
class ScratchPlan {
 public:
  template <class T>
  ScratchArray<T> reserve(size_t size) {
    const size_t offset = round_up(bytes_, alignof(T));
    const int64_t bytes =
        checked_mul(checked_cast<int64_t>(size, "a working array's size"), sizeof(T));
    bytes_ = static_cast<size_t>(checked_add(static_cast<int64_t>(offset), bytes));
    return {offset, size};
  }

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace lamina
