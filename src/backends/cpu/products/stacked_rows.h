#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A *stack* is one byte from each of four rows, in one word. One instruction multiplies it by a
/// column of a depthwise window.
inline constexpr size_t kStackRows = 4;

/// Some channels of each pixel of four rows.
struct RowsToStack {
  std::array<const uint8_t*, kStackRows> rows;
  uint8_t flip;  ///< What makes the bytes `Format::ProductByte`.
  uint32_t* to;
  size_t pixels;
  size_t channels;  ///< At least a vector of floats.
  size_t pixel_step;
};

using StackRows = void (*)(const RowsToStack&);

StackRows stacking_kernel(InstructionSet set);

}  // namespace lamina::cpu
