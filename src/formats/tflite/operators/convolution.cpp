// Operators on images: convolution, pooling and resizing.

#include "lamina/layers/convolution.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/resize.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Size2 strides(Site& site) { return {site.option("stride_h"), site.option("stride_w")}; }

Size2 dilations(Site& site) {
  return {site.option("dilation_h_factor", 1), site.option("dilation_w_factor", 1)};
}

Size3 with_depth(int32_t depth, Size2 plane) { return {depth, plane[0], plane[1]}; }

Size3 strides_3d(Site& site) { return with_depth(site.option("stride_d"), strides(site)); }

Size3 dilations_3d(Site& site) {
  return with_depth(site.option("dilation_d_factor", 1), dilations(site));
}

Values convolve(Site& site, Layer layer) {
  const Value result =
      site.compute(std::move(layer), {site.in(0), weight(site, 1), weight(site, 2)});
  return {activated(site, result)};
}

bool has_hybrid_filters(Site& site) {
  const TensorInfo weights = site.info(1);
  const Quantization& quantization = weights.quantization;
  if (site.info(0).type != DataType::Float32 || !site.in(1).is_constant() ||
      weights.type != DataType::Int8 || !quantization ||
      (quantization.is_per_axis() && quantization.axis() != 0) ||
      std::ranges::any_of(quantization.zero_points(), [](int32_t zero) { return zero != 0; }))
    return false;
  return gains_from_quantizing(weights.shape.elements(1, 4), weights.shape[0]);
}

Values hybrid_conv_2d(Site& site) {
  const Value stored = site.in(1);
  const Value codes = add_layer(Bitcast{DataType::Int8}, {stored});
  const TensorInfo info = stored.info();
  Tensor scales({{info.shape[0]}, DataType::Float32});
  for (size_t channel = 0; float& scale : scales.values<float>())
    scale = info.quantization.scale(channel++);
  const CompressedConvolution2d layer{.strides = strides(site),
                                      .dilations = dilations(site),
                                      .padding = padding(site),
                                      .by_sample = true};
  return {activated(site, add_layer(layer, {site.in(0), codes, weight(site, 2),
                                            constant(site.graph(), scales)}))};
}

Values conv_2d(Site& site) {
  const int64_t per_group = site.shape(1, 4, 4).back();
  const int64_t groups = per_group > 0 ? site.shape(0, 4, 4).back() / per_group : 1;
  if (groups == 1 && has_hybrid_filters(site)) return hybrid_conv_2d(site);
  return convolve(site, Convolution2d{.strides = strides(site),
                                      .dilations = dilations(site),
                                      .padding = padding(site),
                                      .groups = checked_cast<int32_t>(std::max<int64_t>(groups, 1),
                                                                      "the number of groups")});
}

Values depthwise_conv_2d(Site& site) {
  return convolve(site, DepthwiseConvolution2d{strides(site), dilations(site), padding(site)});
}

Values conv_3d(Site& site) {
  return convolve(site, Convolution3d{strides_3d(site), dilations_3d(site), padding(site)});
}

/// Sets the pads that give a transposed convolution the output shape in input 0. The leading ones
/// are those of the forward convolution from that shape; the trailing ones take up the rest.
template <class Transposed>
void fit_output(Site& site, Transposed& layer, size_t first_tap) {
  const size_t rank = layer.strides.size() + 2;
  const Integers output = site.integers(0);
  const Shape weights = site.shape(1, rank, rank);
  const Shape input = site.shape(2, rank, rank);
  if (output.size() != rank || output.back() != weights[first_tap == 0 ? rank - 2 : 0]) {
    invalid("the output shape {} does not fit weights {}", to_string(output), to_string(weights));
  }
  const bool is_same = padding(site) == Padding::Same;
  for (size_t axis = 0; axis < layer.strides.size(); ++axis) {
    const int64_t extent = checked_cast<uint32_t>(output[axis + 1], "an extent of the output");
    const int64_t stride = layer.strides[axis];
    if (stride < 1) invalid("a stride is {}; at least 1 is expected", stride);
    const int64_t span =
        checked_add(checked_mul(weights[first_tap + axis] - 1, layer.dilations[axis]), 1);
    const auto excess = [&](int64_t steps) {
      return checked_add(checked_mul(steps - 1, stride), checked_add(span, -extent));
    };
    const int64_t before =
        is_same ? std::max<int64_t>(excess(divide_rounding_up(extent, stride)), 0) / 2 : 0;
    layer.pad_before[axis] = checked_cast<int32_t>(before, "a pad");
    layer.pad_after[axis] =
        checked_cast<int32_t>(checked_add(excess(input[axis + 1]), -before), "a pad");
  }
}

Values transpose_conv(Site& site) {
  TransposeConvolution2d layer{strides(site)};
  fit_output(site, layer, 1);
  return {
      activated(site, site.compute(layer, {site.in(2), weight(site, 1, 2), weight(site, 3, 2)}))};
}

Values conv_3d_transpose(Site& site) {
  TransposeConvolution3d layer{strides_3d(site), dilations_3d(site)};
  fit_output(site, layer, 0);
  const Value weights = transpose(weight(site, 1, 2), {0, 1, 2, 4, 3});
  return {activated(site, site.compute(layer, {site.in(2), weights, weight(site, 3, 2)}))};
}

/// MediaPipe's operator.
Values convolution_2d_transpose_bias(Site& site) {
  enum Field : uint8_t { kPadding, kStrideW, kStrideH, kActivation, kCount };
  constexpr int32_t kSame = 1;
  constexpr int32_t kValid = 2;
  const std::vector<int32_t> stored = site.custom_fields(kActivation, kCount);
  if (stored[kPadding] != kSame && stored[kPadding] != kValid) {
    refuse("its padding is {}", stored[kPadding]);
  }
  if (stored[kActivation] != 0) refuse("its fused activation is {}", stored[kActivation]);

  TransposeConvolution2d layer{{stored[kStrideH], stored[kStrideW]}};
  const Shape weights = site.shape(1, 4, 4);
  for (size_t axis = 0; stored[kPadding] == kSame && axis < 2; ++axis) {
    const auto excess = checked_cast<int32_t>(weights[axis + 1] - layer.strides[axis], "a pad");
    layer.pad_before[axis] = std::max(excess, 0) / 2;
    layer.pad_after[axis] = excess - layer.pad_before[axis];
  }
  return convolve(site, layer);
}

template <PoolingFunction kFunction>
Values pool(Site& site) {
  const Pooling2d layer{.function = kFunction,
                        .window = {site.option("filter_height"), site.option("filter_width")},
                        .strides = strides(site),
                        .padding = padding(site)};
  return {activated(site, as_output(site, add_layer(layer, {site.in(0)})))};
}

template <ResizeMethod kMethod>
Values resize(Site& site) {
  const Integers size = site.integers(1);
  if (size.size() != 2) invalid("the size is {}; two extents are expected", to_string(size));
  const Resize layer{
      {checked_cast<int32_t>(size[0], "the height"), checked_cast<int32_t>(size[1], "the width")},
      kMethod,
      site.flag("align_corners"),
      site.flag("half_pixel_centers")};
  if (layer.align_corners && layer.half_pixel_centers) {
    refuse("both align_corners and half_pixel_centers are set");
  }
  const TensorInfo image = site.info(0);
  if (kMethod == ResizeMethod::Nearest || is_float(image.type) || image.is_quantized()) {
    return {add_layer(layer, {site.in(0)})};
  }
  // TFLite blends the stored integers, so those without a scale count as having one of 1.
  return {add_layer(layer, {add_layer(Bitcast{image.type, Quantization(1, 0)}, {site.in(0)})})};
}

constexpr Translator kConvolutionTranslators[] = {
    {"AVERAGE_POOL_2D", pool<PoolingFunction::Average>},
    {"CONV_2D", conv_2d, {.extents = Extents::Channels}},
    {"CONV_3D", conv_3d},
    {"CONV_3D_TRANSPOSE", conv_3d_transpose, {{0}, Extents::All}},
    {"CUSTOM:Convolution2DTransposeBias", convolution_2d_transpose_bias, {.extents = Extents::All}},
    {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
    {"L2_POOL_2D", pool<PoolingFunction::L2>},
    {"MAX_POOL_2D", pool<PoolingFunction::Max>},
    {"RESIZE_BILINEAR", resize<ResizeMethod::Bilinear>, {.values = {1}}},
    {"RESIZE_NEAREST_NEIGHBOR", resize<ResizeMethod::Nearest>, {.values = {1}}},
    {"TRANSPOSE_CONV", transpose_conv, {{0}, Extents::All}},
};

}  // namespace

std::span<const Translator> convolution_translators() { return kConvolutionTranslators; }

}  // namespace lamina::tflite
