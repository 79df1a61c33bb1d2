#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Two matrices that do not overlap, with rows that are not empty. Steps are in bytes, from one row
/// to the next.
struct MoveBlock {
  const std::byte* from;
  ptrdiff_t from_step;
  std::byte* to;
  ptrdiff_t to_step;
  size_t rows;  ///< Of the source.
};

/// A shuffle writes this many bytes at a time, and takes them from a few windows of that size.
inline constexpr size_t kShuffleBytes = 16;
inline constexpr size_t kMostShuffleWindows = 4;
/// Marks a byte that comes from another window.
inline constexpr uint8_t kOtherWindow = 0x80;

struct ShuffleWindow {
  const std::byte* from;
  ptrdiff_t step;
  /// For each byte that is written, its place in the window.
  const uint8_t* places;
};

struct MoveKernels {
  /// Copies `bytes` bytes of each row.
  void (*copy)(const MoveBlock& block, size_t bytes);
  /// Fills `columns` elements of each row with the source row's first. They have 1, 2, 4 or 8
  /// bytes.
  void (*fill)(const MoveBlock& block, size_t columns, size_t element_bytes);
  /// The source's columns become the destination's rows. Elements may also have 3 bytes.
  void (*transpose)(const MoveBlock& block, size_t columns, size_t element_bytes);
  /// Writes `kShuffleBytes` bytes of each row. The windows move on by their steps.
  void (*shuffle)(std::span<const ShuffleWindow> windows, std::byte* to, ptrdiff_t to_step,
                  size_t rows);
};

const MoveKernels& move_kernels(InstructionSet set);

}  // namespace lamina::cpu
