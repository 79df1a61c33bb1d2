#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/code_format.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Each converts `count` elements. Those that keep the element size also work in place.
struct ConvertKernels {
  /// `store(value / scale)`.
  void (*quantize)(const float* from, float scale, CodeFormat format, uint8_t* to, size_t count);
  void (*dequantize)(const uint8_t* from, CodeFormat format, float scale, float* to, size_t count);
  /// `table` has 256 entries.
  void (*look_up)(const uint8_t* from, const uint8_t* table, uint8_t* to, size_t count);
  /// `clamp(byte ^ flip_before, low, high) ^ flip_after`: what many tables amount to.
  void (*clamp_bytes)(const uint8_t* from, uint8_t flip_before, uint8_t low, uint8_t high,
                      uint8_t flip_after, uint8_t* to, size_t count);
};

const ConvertKernels& convert_kernels(InstructionSet set);

/// Conversions between floats and codes of 8 or 16 bits.
struct CodeKernels {
  /// `store(value / scale)`.
  void (*quantize)(const float* from, float scale, CodeFormat format, void* to, size_t count);
  /// `store(value * factor)`.
  void (*scale_and_store)(const float* from, float factor, CodeFormat format, void* to,
                          size_t count);
  /// `store(value / scale)` with a scale and a zero point for each element. The format has none.
  void (*quantize_each)(const float* from, const float* scales, const float* zero_points,
                        CodeFormat format, void* to, size_t count);
  /// The layers Div, Round, Add and Cast, as which a quantisation with a varying scale is spelt.
  void (*spelt_quantize)(const float* from, const float* divisors, const float* addends,
                         CodeFormat format, void* to, size_t count);
  void (*dequantize)(const void* from, CodeFormat format, float scale, float* to, size_t count);
  void (*dequantize_each)(const void* from, CodeFormat format, const float* scales,
                          const float* zero_points, float* to, size_t count);
};

/// For elements of one byte or two.
const CodeKernels& code_kernels(InstructionSet set, size_t element_bytes);

/// Clamps floats to `low` and `high`, and rounds them to steps of `scale` from `low`, with ties up.
using RoundToGrid = void (*)(const float* from, float low, float high, float scale, float* to,
                             size_t count);
RoundToGrid grid_kernel(InstructionSet set);

}  // namespace lamina::cpu
