#pragma once

// Elements of any type are ordered by way of keys: signed integers of which the greatest comes
// first. Of equal keys, the earlier does.

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// How an element becomes a key. It is first extended to the key's width, with its sign.
struct KeyFormat {
  size_t bytes;
  /// The bits of a float's infinity, or 0 for an integer. Both zeros get one key, and every NaN the
  /// greatest.
  int64_t infinity;
  /// The bits to invert last.
  int64_t flip;
};

/// Arrays of keys and places have room for so many more than they hold.
inline constexpr size_t kOrderPadding = 64;
inline constexpr size_t kMostRankedInColumns = 8;

/// Four arrays of one size, all of which get overwritten.
template <class Key>
struct LineArrays {
  Key* keys;
  Key* spare_keys;
  uint32_t* places;
  uint32_t* spare_places;
};

/// `Key` is int64_t for elements of 8 bytes, and int32_t for the others.
template <class Key>
struct OrderKernels {
  size_t lanes;
  /// From `count` elements of each of `rows` rows, which are `step` bytes apart. Each row of keys
  /// is padded to whole vectors.
  void (*make_keys)(const KeyFormat& format, const std::byte* from, size_t step, size_t rows,
                    size_t count, Key* keys);
  /// For keys [length, lanes], writes the rows at which each column's first `k` lie as [k, lanes].
  /// `places` has room for the largest `k`.
  void (*rank_columns)(const Key* keys, size_t length, size_t k, Key* places);
  /// Returns the places of the first `k` of `count` keys, in order.
  const uint32_t* (*rank_line)(const LineArrays<Key>& arrays, size_t count, size_t k);
};

template <class Key>
const OrderKernels<Key>& order_kernels(InstructionSet set);
template <>
const OrderKernels<int32_t>& order_kernels(InstructionSet set);
template <>
const OrderKernels<int64_t>& order_kernels(InstructionSet set);

}  // namespace lamina::cpu
