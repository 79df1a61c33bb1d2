#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lamina/layers/window.h"
#include "opencl/region/builder.h"

namespace lamina::opencl {

/// Weights that stay in fewer bits than their data, as kernels/weights.cl has them.
struct Coding {
  int bits;
  bool is_bfloat = false;
  /// The depth that shares a scale.
  int64_t block = 1;
  ValueId zeros = kNoValue;
  ValueId scales = kNoValue;
};

/// A convolution or a matrix product.
struct Filter {
  bool is_depthwise = false;
  std::array<WindowAxis, 2> axes{{{.input = 1, .output = 1}, {.input = 1, .output = 1}}};
  bool transposed = false;
  int64_t input_channels = 0;
  int64_t groups = 1;
  /// The input channels that one output channel reads.
  int64_t depth = 0;
  int64_t batch_count = 1;
  Walk batches{};
  ValueId input = kNoValue;
  /// As [tap, depth, output channel].
  ValueId weights = kNoValue;
  /// Where the layer's own weights have their output channels, if it may use half precision.
  std::optional<size_t> weight_channel_axis{};
  std::optional<Coding> coding{};
};

/// Adds the builder's current layer, whose input 2 is the bias, with what can be fused after it.
void launch_filter(Builder& builder, const Filter& filter);

}  // namespace lamina::opencl
