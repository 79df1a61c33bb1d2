#include "layers/permutation.h"

#include <algorithm>
#include <numeric>

#include "lamina/layers/movement.h"
#include "layers/extents.h"

namespace lamina {
namespace {

Permutation identity(size_t rank) {
  Permutation permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

}  // namespace

Permutation permutation_of(const Layer& transpose) {
  Permutation axes = transpose.as<Transpose>().permutation;
  for (int64_t& axis : axes) axis = static_cast<int64_t>(resolve_axis(axis, axes.size()));
  return axes;
}

bool is_identity(const Permutation& permutation) { return std::ranges::is_sorted(permutation); }

Permutation inverse(std::span<const int64_t> permutation) {
  Permutation result(permutation.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    result[static_cast<size_t>(permutation[axis])] = static_cast<int64_t>(axis);
  }
  return result;
}

Permutation compose(const Permutation& first, const Permutation& second) {
  return permuted(first, second);
}

Permutation to_channels_last(size_t rank) {
  Permutation permutation = identity(rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

Permutation swap_last_two(size_t rank) {
  Permutation permutation = identity(rank);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

bool keeps_element_order(const Shape& input, const Permutation& permutation) {
  Permutation moved = permutation;
  std::erase_if(moved, [&](int64_t axis) { return input[static_cast<size_t>(axis)] == 1; });
  return is_identity(moved);
}

}  // namespace lamina
