#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "lamina/session.h"

namespace lamina::c {

/// A session's memory for one output. It only grows, so that runs of changing shapes settle down
/// and allocate nothing. If the caller feeds a result back, two blocks take turns.
class ResultMemory {
 public:
  OutputBuffer buffer_for(std::span<const Tensor> inputs) {
    if (std::ranges::any_of(inputs, [&](const Tensor& input) { return holds(input); }))
      std::swap(block_, other_);
    return {block_ ? block_.bytes() : std::span<std::byte>(), true};
  }

  /// If the run had to allocate `result`, it becomes the block.
  void adopt(const Tensor& result) {
    if (result.owner()) block_ = result;
  }

 private:
  bool holds(const Tensor& input) const {
    if (!block_) return false;
    const std::span bytes = block_.bytes();
    const std::less<const void*> is_before;
    return !is_before(input.data(), bytes.data()) &&
           is_before(input.data(), bytes.data() + bytes.size());
  }

  Tensor block_;
  Tensor other_;
};

}  // namespace lamina::c
