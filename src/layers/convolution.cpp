#include "lamina/layers/convolution.h"

#include <algorithm>

#include "layers/arithmetic.h"
#include "layers/convolution_axes.h"
#include "layers/define.h"

namespace lamina {
namespace {

int64_t transposed_extent(const WindowAxis& axis) {
  require_at_least(axis.stride, 1, "a stride");
  const int64_t span = window_span(axis.size, axis.dilation);
  if (axis.input == 0) return 0;
  if (axis.input == kUnknown || span == kUnknown) return kUnknown;
  const int64_t full = checked_add(checked_mul(axis.input - 1, axis.stride), span);
  const int64_t extent = checked_add(full, -(axis.pad_before + axis.pad_after));
  if (extent < 0) {
    invalid("pads {} and {} remove more than the output's {} cells", axis.pad_before,
            axis.pad_after, full);
  }
  return extent;
}

template <class T>
int64_t output_extent(const T& layer, size_t axis, int64_t input, int64_t size) {
  if constexpr (TransposedConvolution<T>) {
    return transposed_extent({input, size, layer.strides[axis], layer.dilations[axis],
                              layer.pad_before[axis], layer.pad_after[axis]});
  } else {
    return window_axis(layer, axis, input, size).output;
  }
}

void check_groups(int64_t groups, int64_t inputs, int64_t inputs_per_group, int64_t outputs) {
  require_at_least(groups, 1, "groups");
  merge_extents(divide_extent(inputs, groups, "the number of input channels"), inputs_per_group,
                "the input's and the weights' channels per group");
  divide_extent(outputs, groups, "the number of output channels");
}

void check_depthwise(const Operands& in, int64_t inputs, int64_t outputs) {
  in.require_shape(1, {1, kUnknown, kUnknown, inputs == 0 ? 0 : kUnknown});
  if (inputs > 0) divide_extent(outputs, inputs, "the number of output channels");
}

/// Kernels walk an image's rows and a window's taps even where those hold nothing, and no limit on
/// bytes bounds their number then.
void check_empty_factor(const Operands& in, size_t slot, size_t first_axis) {
  constexpr int64_t kMostCells = int64_t{1} << 20;
  const Shape& shape = in[slot].shape;
  if (shape.elements() != 0) return;
  int64_t cells = 1;
  for (const int64_t extent : shape.extents().subspan(first_axis, shape.rank() - 2)) {
    cells *= std::max<int64_t>(extent, 1);
  }
  in.require(cells <= kMostCells, slot, fmt::format("some data, or at most {} cells,", kMostCells));
}

template <OneOf<Convolution2d, CompressedConvolution2d, DepthwiseConvolution2d, Convolution3d,
                TransposeConvolution2d, TransposeConvolution3d>
              T>
Outputs infer(const T& layer, const Operands& in) {
  const size_t rank = layer.strides.size() + 2;
  in.require_rank(0, rank);
  in.require_rank(1, rank);
  const WeightAxes axes = weight_axes(layer);
  if constexpr (std::is_same_v<T, CompressedConvolution2d>) {
    in.require_type(0, {DataType::Float32});
    in.require_same_type(2);
    require_codes(in, 1, 3, {in[1].shape[axes.outputs]});
  } else {
    require_product_types(in, axes.outputs);
  }

  const Shape& weights = in[1].shape;
  const int64_t outputs = weights[axes.outputs];
  in.require_shape(2, {outputs});
  Shape shape = in[0].shape;
  int64_t& channels = shape[channel_axis(layer.layout, rank)];
  if constexpr (std::is_same_v<T, DepthwiseConvolution2d>) {
    check_depthwise(in, channels, outputs);
  } else {
    check_groups(layer.groups, channels, weights[axes.inputs], outputs);
  }
  channels = outputs;
  for (size_t axis = 0; axis < layer.strides.size(); ++axis) {
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    extent = output_extent(layer, axis, extent, weights[axes.first_tap + axis]);
  }
  if (shape.elements() > 0) {
    check_empty_factor(in, 0, first_spatial_axis(layer.layout));
    check_empty_factor(in, 1, axes.first_tap);
  }
  return {in.computed(shape)};
}

/// Every weight is used once for each output pixel, or each input pixel if transposed.
template <class T>
int64_t count_macs(const Operation& operation) {
  const Shape& image = (TransposedConvolution<T> ? operation.input(0) : operation.output()).shape;
  if (image.elements() == 0) return 0;
  const int64_t channels = image[channel_axis(operation.as<T>().layout, image.rank())];
  return checked_mul(image.elements() / channels, operation.input(1).shape.elements());
}

template <class T>
std::optional<ChannelAxes> filter_axes(const Operation& operation) {
  const auto& layer = operation.as<T>();
  return {{weight_axes(layer).outputs, channel_axis(layer.layout, layer.strides.size() + 2)}};
}

template <class T>
AxisSources filter_sources(const Operation& operation, size_t, size_t axis) {
  if constexpr (!TransposedConvolution<T>) {
    const auto& layer = operation.as<T>();
    const size_t spatial = axis - first_spatial_axis(layer.layout);
    if (spatial < layer.strides.size()) {
      const int64_t taps = operation.input(1).shape[weight_axes(layer).first_tap + spatial];
      return kept_if(keeps_extent(layer, spatial, taps), axis);
    }
  }
  return kept_if(axis == 0, axis);
}

std::vector<Slot> filter_slots() {
  return {"input", weight_slot("weights"), optional_weight_slot("bias")};
}

}  // namespace

LAMINA_DEFINE_LAYER(Convolution2d, .inputs = filter_slots(), .macs = count_macs<Convolution2d>,
                    .channel_axes = filter_axes<Convolution2d>,
                    .axis_sources = filter_sources<Convolution2d>);
LAMINA_DEFINE_LAYER(CompressedConvolution2d, .inputs = compressed_slots(),
                    .macs = count_macs<CompressedConvolution2d>,
                    .axis_sources = filter_sources<CompressedConvolution2d>);
LAMINA_DEFINE_LAYER(DepthwiseConvolution2d, .inputs = filter_slots(),
                    .macs = count_macs<DepthwiseConvolution2d>,
                    .channel_axes = filter_axes<DepthwiseConvolution2d>,
                    .axis_sources = filter_sources<DepthwiseConvolution2d>);
LAMINA_DEFINE_LAYER(Convolution3d, .inputs = filter_slots(), .macs = count_macs<Convolution3d>,
                    .channel_axes = filter_axes<Convolution3d>,
                    .axis_sources = filter_sources<Convolution3d>);
LAMINA_DEFINE_LAYER(TransposeConvolution2d, .inputs = filter_slots(),
                    .macs = count_macs<TransposeConvolution2d>,
                    .channel_axes = filter_axes<TransposeConvolution2d>,
                    .axis_sources = filter_sources<TransposeConvolution2d>);
LAMINA_DEFINE_LAYER(TransposeConvolution3d, .inputs = filter_slots(),
                    .macs = count_macs<TransposeConvolution3d>,
                    .channel_axes = filter_axes<TransposeConvolution3d>,
                    .axis_sources = filter_sources<TransposeConvolution3d>);

}  // namespace lamina
