#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/chain/op.h"
#include "cpu/chain/tensor.h"

namespace lamina::cpu {

/// For an op that is `ChainTensor::is_line`: the float pixels from `first` to before `end`, which
/// may lie outside a line of `length`, and then `spare` pixels of zeros. They are in `work`, or
/// where they were.
inline const float* padded_line(const Rows& input, int64_t length, int64_t first, int64_t end,
                                std::byte* work, size_t spare = 0) {
  const int64_t left = std::clamp<int64_t>(0, first, end);
  const int64_t right = std::clamp(length, left, end);
  const size_t inside = as_size(right - left);
  const size_t unwrapped =
      inside == 0 ? 0 : std::min(inside, input.capacity - input.slot(as_size(left)));
  if (unwrapped == as_size(end - first) + spare) return input.at<float>(as_size(first));
  std::byte* to = std::fill_n(work, as_size(left - first) * input.row_bytes, std::byte{});
  if (inside > 0) to = std::copy_n(input.at(as_size(left)), unwrapped * input.row_bytes, to);
  to = std::copy_n(input.data, (inside - unwrapped) * input.row_bytes, to);
  std::fill_n(to, (as_size(end - right) + spare) * input.row_bytes, std::byte{});
  return reinterpret_cast<const float*>(work);
}

}  // namespace lamina::cpu
