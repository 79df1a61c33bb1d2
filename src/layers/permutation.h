#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <span>
#include "lamina/layer.h"
#include "lamina/shape.h"

namespace lamina {

/// As in `Transpose`, with no negative axes: output axis `i` comes from input axis `p[i]`.
using Permutation = std::vector<int64_t>;

Permutation permutation_of(const Layer& transpose);

bool is_identity(const Permutation& permutation);
Permutation inverse(std::span<const int64_t> permutation);
/// The one transpose that does `first` and then `second`.
Permutation compose(const Permutation& first, const Permutation& second);
/// NCHW to NHWC, for any rank.
Permutation to_channels_last(size_t rank);
Permutation swap_last_two(size_t rank);

/// A list with an entry for each axis, rearranged as the axes are.
template <class T = int64_t>
std::vector<T> permuted(const std::vector<T>& values, const Permutation& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(values[static_cast<size_t>(axis)]);
  return result;
}

/// Whether only axes of extent 1 move, so that the elements stay where they are.
bool keeps_element_order(const Shape& input, const Permutation& permutation);

}  // namespace lamina
