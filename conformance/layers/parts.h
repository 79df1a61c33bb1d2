#pragma once

// Layers added to a tensor that already exists: for single cases, and as the links of chains.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "conformance/cases/draft.h"
#include "lamina/layers/attention.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/window.h"

namespace lamina::conformance {

/// What convolutions and matrix products take.
inline constexpr Kinds kProducts =
    kReals | kIndices | only(DataType::UInt32) | only(DataType::UInt64);

inline std::vector<int64_t> to_vector(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline size_t channel_axis(size_t rank, Layout layout) {
  return layout == Layout::ChannelsLast ? rank - 1 : 1;
}
inline size_t spatial_axis(size_t index, Layout layout) {
  return index + (layout == Layout::ChannelsLast ? 1 : 2);
}

/// Mostly channels last, as simplified models are.
Layout any_layout(Draft& draft);
int64_t any_channels(Draft& draft);
/// A batch of images or volumes.
Shape image_shape(Draft& draft, Layout layout, size_t spatial_axes = 2, int64_t channels = 0);

/// A convolution's or pooling layer's window. One with two axes leaves the third unused.
struct Window {
  Size3 size{1, 1, 1};
  Size3 strides{1, 1, 1};
  Size3 dilations{1, 1, 1};
  Padding padding = Padding::Explicit;
  Size3 before{};
  Size3 after{};
};
/// A descriptor with the window's parameters.
template <class Windowed>
Windowed windowed(const Window& window, Layout layout) {
  Windowed layer;
  layer.layout = layout;
  if constexpr (requires { layer.padding; }) layer.padding = window.padding;
  for (size_t axis = 0; axis < layer.strides.size(); ++axis) {
    layer.strides[axis] = window.strides[axis];
    layer.dilations[axis] = window.dilations[axis];
    layer.pad_before[axis] = window.before[axis];
    layer.pad_after[axis] = window.after[axis];
    if constexpr (requires { layer.window; }) layer.window[axis] = window.size[axis];
  }
  return layer;
}

/// A square window that, at stride 1, keeps the image's size.
Window same_window(int32_t size, int32_t stride = 1);
/// A window that fits the image.
Window any_window(Draft& draft, const Shape& image, Layout layout);

/// Weights that keep a sum of `depth` products about the size of its inputs, and usually a bias.
/// `channel_axis` is where the weights have their output channels.
std::vector<TensorId> with_weights(Draft& draft, TensorId input, const Shape& weights,
                                   size_t channel_axis, int64_t depth);

TensorId add_convolution(Draft& draft, TensorId image, Layout layout, const Window& window,
                         int64_t outputs, int64_t groups = 1);
TensorId add_depthwise(Draft& draft, TensorId image, Layout layout, const Window& window,
                       int64_t multiplier = 1);
TensorId add_pooling(Draft& draft, TensorId image, Layout layout, const Window& window);
TensorId add_resize(Draft& draft, TensorId image, Layout layout);
TensorId add_fully_connected(Draft& draft, TensorId input, int64_t outputs);
TensorId add_batch_normalization(Draft& draft, TensorId input, Layout layout);
/// Constant padding more often than the other modes.
TensorId add_pad(Draft& draft, TensorId input, const std::vector<size_t>& axes);
struct AttentionSizes {
  int64_t samples = 1;
  /// Of the query, and of the key and the value.
  int64_t heads = 1;
  int64_t groups = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
};

/// A prompt, or a few queries with many keys.
AttentionSizes any_attention_sizes(Draft& draft);
Attention any_attention(Draft& draft, const AttentionSizes& sizes);
/// Values for 4-bit or 8-bit codes, which lie at one end of their range in some extreme cases.
Values code_values(Draft& draft, DataType type);
/// Values for the scales of such codes, which keep a sum of `depth` products about its inputs'
/// size.
Values scale_values(Draft& draft, DataType type, int64_t depth);
/// Codes with blocks along `axis`, then scales and zero points or `kAbsent`, for `layer`, whose
/// block is chosen already and whose zero point this chooses.
std::vector<TensorId> any_codes(Draft& draft, DataType type, const Shape& shape, Decompress& layer);
TensorId add_compressed_dense(Draft& draft, TensorId input, int64_t outputs);
TensorId add_compressed_convolution(Draft& draft, TensorId image, Layout layout,
                                    const Window& window, int64_t outputs, int64_t groups = 1);

/// The function with parameters that suit it.
Activation any_activation(Draft& draft, ActivationFunction function);

}  // namespace lamina::conformance
