// Operations on images. Each is converted as NHWC, between transposes if it is NCHW.

#include "convert/image.h"

#include <algorithm>

#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/resize.h"

namespace lamina::nnapi {
namespace {

/// NNAPI puts the width first.
Size2 size_at(const Site& call, size_t slot) {
  return {call.integer(slot + 1), call.integer(slot)};
}

bool is_same_padding(const Site& call, size_t slot) {
  const int32_t code = call.integer(slot);
  if (code != ANEURALNETWORKS_PADDING_SAME && code != ANEURALNETWORKS_PADDING_VALID) {
    invalid("there is no padding scheme {}", code);
  }
  return code == ANEURALNETWORKS_PADDING_SAME;
}

template <class Windowed>
void read_explicit_padding(const Site& call, size_t slot, Windowed& layer) {
  layer.pad_before = {call.integer(slot + 2), call.integer(slot)};
  layer.pad_after = {call.integer(slot + 3), call.integer(slot + 1)};
}

/// Reads the padding at `slot` and the strides, and returns the slot after them. `implicit_count`
/// is the number of inputs ahead of the layout flag if the padding is one code.
template <class Windowed>
size_t read_window(const Site& call, size_t slot, size_t implicit_count, Windowed& layer) {
  if (!call.has(implicit_count) || call.info(call[implicit_count]).type == DataType::Bool) {
    if (is_same_padding(call, slot)) layer.padding = Padding::Same;
    slot += 1;
  } else {
    read_explicit_padding(call, slot, layer);
    slot += 4;
  }
  layer.strides = size_at(call, slot);
  return slot + 2;
}

/// From `slot` on come the activation, the layout and the dilations.
template <class Convolution>
Tensors convolve(Site& call, Convolution layer, size_t slot) {
  const Image image(call, slot + 1);
  if (call.has(slot + 2)) layer.dilations = size_at(call, slot + 2);
  return image.restored(call.activate(call.compute(layer, {image.nhwc(), call[1], call[2]}), slot));
}

Tensors convolution(Site& call) {
  Convolution2d layer;
  const size_t slot = read_window(call, 3, 7, layer);
  return convolve(call, layer, slot);
}

Tensors grouped_convolution(Site& call) {
  Convolution2d layer;
  const size_t slot = read_window(call, 3, 8, layer);
  layer.groups = call.integer(slot);
  return convolve(call, layer, slot + 1);
}

Tensors depthwise_convolution(Site& call) {
  DepthwiseConvolution2d layer;
  const size_t slot = read_window(call, 3, 8, layer);
  const int64_t channels = call.shape(0, 4)[call.flag(slot + 2) ? 1 : 3];
  if (const int64_t filters = call.shape(1, 4)[3]; channels * call.integer(slot) != filters) {
    invalid("{} channels with multiplier {} do not make {}", channels, call.integer(slot), filters);
  }
  return convolve(call, layer, slot + 1);
}

Tensors transpose_convolution(Site& call) {
  const size_t count = call.inputs().size();
  TransposeConvolution2d layer{.strides = size_at(call, count - 4)};
  if (count == 11) {
    read_explicit_padding(call, 3, layer);
  } else if (is_same_padding(call, 4)) {
    const Integers output = call.integers(3);
    require_data(output.size() == 4, "the output shape does not have four entries");
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t extent = output[axis + (call.flag(count - 1) ? 2 : 1)];
      const int64_t stride = std::max(layer.strides[axis], 1);
      const int64_t last_start = (extent - 1) / stride * stride;
      const int32_t total =
          narrowed(static_cast<double>(last_start + call.shape(1, 4)[axis + 1] - extent));
      layer.pad_before[axis] = std::max(total, 0) / 2;
      layer.pad_after[axis] = total - layer.pad_before[axis];
    }
  }
  return convolve(call, layer, count - 2);
}

template <PoolingFunction kFunction>
Tensors pool(Site& call) {
  Pooling2d layer{kFunction};
  const size_t slot = read_window(call, 1, 7, layer);
  layer.window = size_at(call, slot);
  const Image image(call, slot + 3);
  return image.restored(call.activate(call.compute(layer, {image.nhwc()}), slot + 2));
}

template <ResizeMethod kMethod>
Tensors resize(Site& call) {
  const Image image(call, 3);
  const auto extent = [&](size_t slot, size_t axis) {
    if (!is_float(call.info(call[slot]).type)) return call.integer(slot);
    return narrowed(static_cast<float>(image.shape()[axis]) * call.real(slot));
  };
  const Resize layer{{extent(2, 1), extent(1, 2)}, kMethod, call.flag(4), call.flag(5)};
  return image.restored(call.add(layer, {image.nhwc()}));
}

Tensors instance_normalization(Site& call) {
  const Image image(call, 4);
  return image.restored(
      call.add(InstanceNormalization{call.real(3)}, {image.nhwc(), call[1], call[2]}));
}

template <class Descriptor>
Tensors move_blocks(Site& call) {
  const Image image(call, 2);
  return image.restored(call.add(Descriptor{call.integer(1)}, {image.nhwc()}));
}

Tensors space_to_batch(Site& call) {
  const Image image(call, 3);
  const Integers pads = call.integers(2);
  require_data(pads.size() == 4, "the paddings are not [2, 2]");
  const SpaceToBatchNd layer{call.integers(1), {pads[0], pads[2]}, {pads[1], pads[3]}};
  return image.restored(call.add(layer, {image.nhwc()}));
}

Tensors batch_to_space(Site& call) {
  const Image image(call, 2);
  return image.restored(call.add(BatchToSpaceNd{call.integers(1), {0, 0}, {0, 0}}, {image.nhwc()}));
}

constexpr std::string_view kPoolForms = "Ti6|b>T Ti9|b>T";

constexpr Translator kImageTranslators[] = {
    {LAMINA_OPERATION(CONV_2D), "FHUZ", "TKAi4|b|ii>T TKAi7|b|ii>T", convolution},
    {LAMINA_OPERATION(DEPTHWISE_CONV_2D), "FHUZ", "TKAi5|b|ii>T TKAi8|b|ii>T",
     depthwise_convolution},
    {LAMINA_OPERATION(GROUPED_CONV_2D), "FHUZ", "TKAi5b>T TKAi8b>T", grouped_convolution},
    {LAMINA_OPERATION(TRANSPOSE_CONV_2D), "FHUZ", "TKAvi4b>T TKAi7b>T", transpose_convolution},
    {LAMINA_OPERATION(AVERAGE_POOL_2D), "FHUZ", kPoolForms, pool<PoolingFunction::Average>},
    {LAMINA_OPERATION(MAX_POOL_2D), "FHUZ", kPoolForms, pool<PoolingFunction::Max>},
    {LAMINA_OPERATION(L2_POOL_2D), "FH", kPoolForms, pool<PoolingFunction::L2>},
    {LAMINA_OPERATION(RESIZE_BILINEAR), "FHUZ", "Tii|b|b|b>T Tff|b|b|b>T",
     resize<ResizeMethod::Bilinear>},
    {LAMINA_OPERATION(RESIZE_NEAREST_NEIGHBOR), "FHUZ", "Tiib|b|b>T Tffb|b|b>T",
     resize<ResizeMethod::Nearest>},
    {LAMINA_OPERATION(INSTANCE_NORMALIZATION), "FH", "Tfffb>T", instance_normalization},
    {LAMINA_OPERATION(SPACE_TO_DEPTH), "FHUZ", "Ti|b>T", move_blocks<SpaceToDepth>},
    {LAMINA_OPERATION(DEPTH_TO_SPACE), "FHUZ", "Ti|b>T", move_blocks<DepthToSpace>},
    {LAMINA_OPERATION(SPACE_TO_BATCH_ND), "FHUZ", "Tvv|b>T", space_to_batch},
    {LAMINA_OPERATION(BATCH_TO_SPACE_ND), "FHUZ", "Tv|b>T", batch_to_space},
};

}  // namespace

std::span<const Translator> image_translators() { return kImageTranslators; }

}  // namespace lamina::nnapi
