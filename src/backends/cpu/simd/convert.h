#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/byte_format.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Each converts `count` elements. Those that keep the element size also work in place.
struct ConvertKernels {
  /// `store(value / scale)`.
  void (*quantize)(const float* from, float scale, ByteFormat format, uint8_t* to, size_t count);
  void (*dequantize)(const uint8_t* from, ByteFormat format, float scale, float* to, size_t count);
  void (*from_halves)(const uint16_t* from, float* to, size_t count);
  void (*to_halves)(const float* from, uint16_t* to, size_t count);
  /// `table` has 256 entries.
  void (*look_up)(const uint8_t* from, const uint8_t* table, uint8_t* to, size_t count);
  /// `clamp(byte ^ flip_before, low, high) ^ flip_after`: what many tables amount to.
  void (*clamp_bytes)(const uint8_t* from, uint8_t flip_before, uint8_t low, uint8_t high,
                      uint8_t flip_after, uint8_t* to, size_t count);
};

const ConvertKernels& convert_kernels(InstructionSet set);

}  // namespace lamina::cpu
