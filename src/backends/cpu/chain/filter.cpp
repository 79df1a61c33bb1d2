#include "cpu/chain/filter.h"

#include <fmt/core.h>

#include <algorithm>

#include "cpu/chain/tensor.h"
#include "cpu/products/unpacked_tiles.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"

namespace lamina::cpu {
namespace {

size_t extent(const Operation& operation, size_t slot, size_t axis) {
  return static_cast<size_t>(operation.input(slot).shape[axis]);
}

template <class Windowed>
Filter with_windows(const Windowed& layer, const Operation& operation) {
  constexpr bool kIsTransposed = !requires { layer.padding; };
  const size_t axes = layer.strides.size();
  const auto axis = [&](size_t i) {
    const int64_t input = operation.input(0).shape[i + 1];
    const int64_t taps = operation.input(1).shape[axes == 3 ? i : i + 1];
    if constexpr (kIsTransposed) {
      return WindowAxis{input,
                        taps,
                        layer.strides[i],
                        layer.dilations[i],
                        layer.pad_before[i],
                        layer.pad_after[i],
                        operation.output().shape[i + 1]};
    } else {
      return window_axis(layer, i, input, taps);
    }
  };
  Filter filter{axis(0), axis(axes - 1), kIsTransposed, axes == 3};
  if (filter.is_volume) filter.lines = axis(1);
  return filter;
}

/// Weights are [O, H, W, I / groups].
Filter with_channels_last_weights(Filter filter, int32_t groups, const Operation& operation) {
  filter.groups = static_cast<size_t>(groups);
  filter.group_inputs = extent(operation, 1, 3);
  filter.group_outputs = extent(operation, 1, 0) / filter.groups;
  filter.input_step = 1;
  filter.tap_step = filter.group_inputs;
  filter.output_step = filter.taps() * filter.group_inputs;
  return filter;
}

Filter depthwise(const DepthwiseConvolution2d& layer, const Operation& operation) {
  Filter filter = with_windows(layer, operation);
  const size_t outputs = extent(operation, 1, 3);
  filter.groups = extent(operation, 0, 3);
  filter.group_inputs = 1;
  filter.group_outputs = outputs / std::max<size_t>(filter.groups, 1);
  filter.output_step = 1;
  filter.tap_step = filter.input_step = outputs;
  return filter;
}

/// Weights are [D, H, W, I / groups, O].
template <class Volumetric>
Filter volumetric(const Volumetric& layer, const Operation& operation) {
  Filter filter = with_windows(layer, operation);
  filter.groups = static_cast<size_t>(layer.groups);
  filter.group_inputs = extent(operation, 1, 3);
  filter.group_outputs = extent(operation, 1, 4) / filter.groups;
  filter.output_step = 1;
  filter.input_step = filter.outputs();
  filter.tap_step = filter.group_inputs * filter.input_step;
  return filter;
}

Filter matrix(bool inputs_major, const Operation& operation) {
  const ImageShape image = ImageShape::of(operation.input(0));
  const auto axis = [](size_t length) {
    return WindowAxis{.input = static_cast<int64_t>(length),
                      .output = static_cast<int64_t>(length)};
  };
  Filter filter{axis(image.height), axis(image.width)};
  filter.group_inputs = image.channels;
  filter.group_outputs = static_cast<size_t>(operation.output().shape.back());
  filter.output_step = inputs_major ? 1 : filter.group_inputs;
  filter.input_step = inputs_major ? filter.group_outputs : 1;
  filter.tap_step = filter.group_inputs * filter.input_step;
  return filter;
}

bool has_one_matrix(const BatchMatMul& layer, const Operation& operation) {
  const Shape& b = operation.input(1).shape;
  const DataType type = operation.input(0).type;
  if (type != DataType::Float32 && !is_8_bit(type)) return false;
  // A filter would pack a matrix that arrives at run time, which so few rows do not repay.
  const Shape& a = operation.input(0).shape;
  if (type == DataType::Float32 && !operation.input(1).constant &&
      as_size(a.elements(0, a.rank() - 1)) <= kUnpackedTileRows)
    return false;
  return !layer.transpose_a && b.rank() <= operation.input(0).shape.rank() &&
         b.elements(0, b.rank() - 2) == 1;
}

}  // namespace

std::optional<Filter> Filter::of(const Operation& operation) {
  const Layer& layer = operation.layer();
  if (const auto* dense = layer.get_if<Convolution2d>()) {
    return with_channels_last_weights(with_windows(*dense, operation), dense->groups, operation);
  }
  if (const auto* found = layer.get_if<DepthwiseConvolution2d>())
    return depthwise(*found, operation);
  if (const auto* found = layer.get_if<TransposeConvolution2d>()) {
    return with_channels_last_weights(with_windows(*found, operation), found->groups, operation);
  }
  if (const auto* found = layer.get_if<Convolution3d>()) return volumetric(*found, operation);
  if (const auto* found = layer.get_if<TransposeConvolution3d>())
    return volumetric(*found, operation);
  if (const auto* found = layer.get_if<FullyConnected>())
    return matrix(found->inputs_major, operation);
  if (const auto* found = layer.get_if<CompressedFullyConnected>()) {
    Filter filter = matrix(found->inputs_major, operation);
    filter.compression = found->input_quantization;
    return filter;
  }
  if (const auto* found = layer.get_if<CompressedConvolution2d>()) {
    Filter filter =
        with_channels_last_weights(with_windows(*found, operation), found->groups, operation);
    filter.compression = InputQuantization::ByTensor;
    return filter;
  }
  const auto* product = layer.get_if<BatchMatMul>();
  if (product != nullptr && has_one_matrix(*product, operation)) {
    return matrix(!product->transpose_b, operation);
  }
  return std::nullopt;
}

bool Filter::is_pointwise() const {
  const auto keeps = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
  };
  return keeps(rows) && keeps(lines) && keeps(columns);
}

bool Filter::is_line() const {
  return !is_volume && rows.input == 1 && rows.output == 1 && rows.size == 1 &&
         rows.pad_before == 0;
}

std::string Filter::weight_key(const TensorInfo& weights) const {
  std::string key = fmt::format("{} {}x{}x{} {} {} {} {} {} {}", to_string(weights.type), rows.size,
                                lines.size, columns.size, groups, group_inputs, group_outputs,
                                output_step, tap_step, input_step);
  const auto zero_points = weights.quantization.zero_points();
  if (std::ranges::any_of(zero_points, [](int32_t zero_point) { return zero_point != 0; })) {
    for (const int32_t zero_point : zero_points) key += fmt::format(" {}", zero_point);
  }
  return key;
}

Format format_of(const TensorInfo& info) {
  if (info.type == DataType::Int8 || info.type == DataType::Int4) return Format::Int8;
  if (info.type == DataType::UInt8 || info.type == DataType::UInt4) return Format::UInt8;
  if (info.type == DataType::Float16) return Format::Half;
  if (info.type == DataType::Int16) return Format::CentredInt16;
  return info.type == DataType::Int32 ? Format::Int32 : Format::Float;
}

ByteCoding coding_of(const TensorInfo& info) {
  return ByteCoding::of(format_of(info), info.quantization.zero_point());
}

}  // namespace lamina::cpu
