#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/byte_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/layers/resize.h"

namespace lamina::cpu {

/// The two passes of a bilinear resize. Both give `low + (high - low) * weight`, in that order.
struct InterpolateKernels {
  /// One pixel for each sample. It reads and writes up to a vector past the rows' ends.
  void (*along)(const float* from, std::span<const ResizeSample> samples, size_t channels,
                float* to);
  void (*between)(const float* top, const float* bottom, float weight, float* to, size_t count);
  /// Multiplies by `scale` and stores.
  void (*between_to_bytes)(const float* top, const float* bottom, float weight, float scale,
                           ByteFormat format, uint8_t* to, size_t count);
};

const InterpolateKernels& interpolate_kernels(InstructionSet set);

}  // namespace lamina::cpu
