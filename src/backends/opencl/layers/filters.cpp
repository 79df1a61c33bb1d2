// Convolutions and matrix products.

#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "opencl/layers/filter_launch.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

/// Input `slot` as a stack of matrices of `rows` by `columns`, each transposed.
ValueId transposed(Builder& builder, size_t slot, int64_t rows, int64_t columns) {
  const int64_t size = rows * columns;
  const int64_t count = size > 0 ? builder.operation().input(slot).shape.elements() / size : 0;
  return builder.rearranged(
      slot, Walk().loop(count, {size, size}).loop(columns, {rows, 1}).loop(rows, {1, columns}));
}

template <class T>
std::array<WindowAxis, 2> axes_of(const Operation& operation) {
  const T& layer = operation.as<T>();
  std::array<WindowAxis, 2> axes;
  if (layer.layout != Layout::ChannelsLast) return axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t input = operation.input(0).shape[1 + i];
    const int64_t size = operation.input(1).shape[1 + i];
    if constexpr (std::is_same_v<T, TransposeConvolution2d>) {
      axes[i] = {input,
                 size,
                 layer.strides[i],
                 layer.dilations[i],
                 layer.pad_before[i],
                 layer.pad_after[i],
                 operation.output().shape[1 + i]};
    } else {
      axes[i] = window_axis(layer, i, input, size);
    }
  }
  return axes;
}

template <class T>
void lower_convolution(Builder& builder) {
  const Operation& operation = builder.operation();
  const Shape& weights = operation.input(1).shape;
  launch_filter(builder, {.axes = axes_of<T>(operation),
                          .transposed = std::is_same_v<T, TransposeConvolution2d>,
                          .input_channels = operation.input(0).shape.back(),
                          .groups = operation.as<T>().groups,
                          .depth = weights.back(),
                          .input = builder.input(0),
                          .weights = transposed(builder, 1, weights[0], weights.elements(1, 4)),
                          .weight_channel_axis = 0});
}

/// With several outputs for each input channel, it is a convolution with a group for each.
void lower_depthwise(Builder& builder) {
  const Operation& operation = builder.operation();
  const int64_t channels = operation.input(0).shape.back();
  const bool multiplies = operation.output().shape.back() != channels;
  launch_filter(builder, {.is_depthwise = !multiplies,
                          .axes = axes_of<DepthwiseConvolution2d>(operation),
                          .input_channels = channels,
                          .groups = multiplies ? channels : 1,
                          .depth = 1,
                          .input = builder.input(0),
                          .weights = builder.input(1)});
}

void lower_fully_connected(Builder& builder) {
  const Operation& operation = builder.operation();
  const int64_t depth = operation.input(0).shape.back();
  const bool inputs_major = operation.as<FullyConnected>().inputs_major;
  launch_filter(
      builder,
      {.input_channels = depth,
       .depth = depth,
       .input = builder.input(0),
       .weights = inputs_major ? builder.input(1)
                               : transposed(builder, 1, operation.output().shape.back(), depth),
       .weight_channel_axis = inputs_major ? 1 : 0});
}

/// Over the matrices of the output and of the two factors, which broadcast.
Walk batch_walk(const Operation& operation) {
  const Shape& output = operation.output().shape;
  Walk walk;
  for (size_t axis = 0; axis + 2 < output.rank(); ++axis) {
    Offsets strides{stride_of(output, axis)};
    for (size_t slot = 0; slot < 2; ++slot) {
      const Shape& factor = operation.input(slot).shape;
      const size_t own = axis + factor.rank() - output.rank();
      if (own < factor.rank() && factor[own] != 1) strides[1 + slot] = stride_of(factor, own);
    }
    walk.loop(output[axis], strides);
  }
  return walk;
}

void lower_batch_matmul(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto& layer = operation.as<BatchMatMul>();
  const Shape& a = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  const int64_t rows = output[output.rank() - 2];
  const int64_t depth = layer.transpose_a ? a[a.rank() - 2] : a.back();
  launch_filter(
      builder,
      {.input_channels = depth,
       .depth = depth,
       .batch_count = output.elements(0, output.rank() - 2),
       .batches = batch_walk(operation),
       .input = layer.transpose_a ? transposed(builder, 0, depth, rows) : builder.input(0),
       .weights =
           layer.transpose_b ? transposed(builder, 1, output.back(), depth) : builder.input(1),
       .weight_channel_axis = operation.input(1).shape.rank() - (layer.transpose_b ? 2 : 1)});
}

template <class T>
std::vector<Rule> convolution_rules() {
  return takes_reals() + std::vector{channels_last(), window_fits(axes_of<T>)};
}

}  // namespace

void add_filter_layers(LayerTable& table) {
  table.add<Convolution2d>(convolution_rules<Convolution2d>(), lower_convolution<Convolution2d>);
  table.add<TransposeConvolution2d>(convolution_rules<TransposeConvolution2d>(),
                                    lower_convolution<TransposeConvolution2d>);
  table.add<DepthwiseConvolution2d>(convolution_rules<DepthwiseConvolution2d>(), lower_depthwise);
  table.add<FullyConnected>(takes_reals(), lower_fully_connected);
  table.add<BatchMatMul>(takes_reals() + std::vector{field_in("adjoint_a", {"false"}),
                                                     field_in("adjoint_b", {"false"})},
                         lower_batch_matmul);
}

}  // namespace lamina::opencl
