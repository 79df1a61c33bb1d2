#include "lamina/layers/convolution.h"

#include <algorithm>

#include "core/strings.h"
#include "layers/extents.h"
#include "onnx/operators/translators.h"
#include "onnx/operators/window.h"

namespace lamina::onnx {
namespace {

/// The window and groups, in any of the four convolutions' descriptors.
template <class Descriptor, class Each>
Descriptor describe(const Operator& op, const Window& window, Each each, int32_t groups) {
  Descriptor layer{.strides = each(window, &WindowAxis::stride),
                   .dilations = each(window, &WindowAxis::dilation),
                   .groups = groups,
                   .layout = Layout::ChannelsFirst};
  set_padding(layer, op, window, each);
  return layer;
}

template <class Planar, class Volumetric>
Value apply_window(const Operator& op, const Window& window, int32_t groups, Value x, Value weights,
                   Value bias, const Quantization& output = {}) {
  if (window.size() == 3) {
    return add_layer(describe<Volumetric>(op, window, each3, groups),
                     {x, transpose(weights, {2, 3, 4, 1, 0}), bias}, output);
  }
  if (window.size() == 1) weights = unsqueeze(weights, 2);
  return as_image(x, [&](Value image) {
    return add_layer(describe<Planar>(op, window, each2, groups), {image, weights, bias}, output);
  });
}

Values conv(const Operator& op) { return {convolve(op, op[0], op[1], op.optional(2))}; }

Window transposed_window(const Operator& op) {
  Window window = unresolved_window(op, image_of(op[0]), part(op[1].shape(), 2));
  const auto rank = std::ssize(window);
  const Integers extra = op.has("output_padding") ? op.integers("output_padding") : Integers(rank);
  Integers sizes = op.integers("output_shape");
  // Some exporters state the batch and channels too.
  if (std::ssize(sizes) == rank + 2) sizes = part(sizes, 2);
  if (std::ssize(extra) != rank || (!sizes.empty() && std::ssize(sizes) != rank)) {
    invalid("output_padding {} or output_shape {} does not fit {} axes", to_string(extra),
            to_string(sizes), rank);
  }
  const Padding padding = auto_pad(op);
  for (int64_t i = 0; i < rank; ++i) {
    WindowAxis& axis = window[i];
    const int64_t enlargement = checked_cast<int32_t>(extra[i], "output_padding");
    if (!sizes.empty() || padding != Padding::Explicit) {
      axis.input = op[0].extent(2 + i);
      const int64_t wanted = sizes.empty() ? checked_mul(axis.input, axis.stride) : sizes[i];
      const int64_t full = checked_add(checked_mul(axis.input - 1, axis.stride),
                                       checked_mul(axis.size - 1, axis.dilation));
      const int64_t total =
          checked_add(checked_add(full, enlargement + 1), checked_mul(wanted, -1));
      const int64_t cropped = std::max<int64_t>(total, 0);
      axis.pad_before = padding == Padding::Same ? cropped / 2 : cropped - (cropped / 2);
      axis.pad_after = total - axis.pad_before;
    }
    axis.pad_after = checked_add(axis.pad_after, -enlargement);
  }
  return window;
}

Values conv_transpose(const Operator& op) {
  const Window window = transposed_window(op);
  const int32_t groups = op.count("group", 1);
  // From [I, O / groups, ...] to [O, I / groups, ...].
  const Value stored = op[1];
  const Integers kernel = part(stored.shape(), 2);
  const int64_t inputs = divide_extent(stored.extent(0), groups, "the number of input channels");
  const Value weights =
      groups == 1
          ? move_axis(stored, 0, 1)
          : reshape(move_axis(reshape(stored, joined({groups, inputs, stored.extent(1)}, kernel)),
                              1, 2),
                    joined({checked_mul(groups, stored.extent(1)), inputs}, kernel));
  return {apply_window<TransposeConvolution2d, TransposeConvolution3d>(op, window, groups, op[0],
                                                                       weights, op.optional(2))};
}

Values causal_conv_with_state(const Operator& op) {
  const Value x = op[0];
  x.require_rank("the input", 3, 3);
  op[1].require_rank("the weight", 3, 3);
  const int32_t dilation = op.count("dilation", 1);
  const int64_t history = checked_mul(op[1].extent(2) - 1, dilation);
  const Value samples = op.has(3) ? concat({op[3], x}, 2) : pad(x, 2, history, 0);
  if (samples.extent(2) - x.extent(2) != history)
    invalid("past_state is {}; {} samples are expected", to_string(op[3].info()), history);
  const Value state = slice(samples, 2, x.extent(2), history);
  if (x.elements() == 0) return {x, state};
  const Value y = apply_window<Convolution2d, Convolution3d>(
      op, {{.dilation = dilation}}, checked_cast<int32_t>(x.extent(1), "the number of channels"),
      samples, op[1], op.optional(2));
  const bool activates = op.choice("activation", {"none", "silu", "swish"}) != 0;
  return {activates ? activate(ActivationFunction::Swish, y) : y, state};
}

constexpr Translator kConvolutionTranslators[] = {
    {"CausalConvWithState", causal_conv_with_state, "input weight bias past_state",
     "activation dilation", kWidens},
    {"Conv", conv, "X W B", kConvAttributes},
    {"ConvTranspose", conv_transpose, "X W B",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
};

}  // namespace

Value convolve(const Operator& op, Value x, Value weights, Value bias, const Quantization& output) {
  const Window window = sliding_window(op, image_of(x), part(weights.shape(), 2));
  return apply_window<Convolution2d, Convolution3d>(op, window, op.count("group", 1), x, weights,
                                                    bias, output);
}

Translators convolution_translators() { return kConvolutionTranslators; }

}  // namespace lamina::onnx
