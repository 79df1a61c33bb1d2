#include "lamina/layers/resize.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/budget.h"
#include "core/strings.h"
#include "lamina/layers/conversion.h"
#include "layers/resampled_axis.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// A layer for each axis of the input, in order.
using Resamplings = std::vector<Resample>;

/// The layer with the node's attributes, as it leaves an axis alone. The enumerations follow the
/// order of the attributes' choices.
Resample plain_resampling(const Operator& op) {
  Resample layer{
      .method = static_cast<Interpolation>(op.choice("mode", {"nearest", "linear", "cubic"})),
      .coordinates = static_cast<ResampleCoordinates>(
          op.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      .rounding = static_cast<ResampleRounding>(
          op.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = op.real("cubic_coeff_a", -0.75F),
      .antialias = op.flag("antialias"),
      .exclude_outside = op.flag("exclude_outside"),
      .outside_value = op.real("extrapolation_value", 0)};
  if (op.opset() < 11) layer.coordinates = ResampleCoordinates::Asymmetric;
  return layer;
}

size_t aspect_policy(const Operator& op) {
  return op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
}

bool has_sizes(const Operator& op) { return op.has(3) && op[3].elements() > 0; }
Value scales_input(const Operator& op) { return op.optional(op.opset() < 11 ? 1 : 2); }

void apply_scales(const Operator& op, std::span<Resample* const> layers) {
  const std::vector<float> stated = op.reals("scales");
  const std::vector<double> scales = op.has("scales")
                                         ? std::vector<double>(stated.begin(), stated.end())
                                         : op[op.opset() < 11 ? 1 : 2].reals();
  if (scales.size() != layers.size())
    invalid("it has {} scales for {} axes", scales.size(), layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!(scales[i] > 0)) invalid("a scale is {}", scales[i]);
    layers[i]->scale = static_cast<float>(scales[i]);
    if (op.opset() < 11)
      layers[i]->rounding = scales[i] < 1 ? ResampleRounding::Up : ResampleRounding::Down;
  }
}

/// Scales every axis by the least or the greatest of the ratios that the sizes ask for.
void keep_aspect_ratio(const Operator& op, std::span<Resample* const> layers) {
  const Integers sizes = op[3].integers();
  std::vector<double> scales;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto extent = static_cast<double>(op[0].extent(layers[i]->axis));
    const auto size = static_cast<double>(sizes[i]);
    scales.push_back(size == extent ? 1 : size / extent);
  }
  const double scale = aspect_policy(op) == 1 ? std::ranges::min(scales) : std::ranges::max(scales);
  for (Resample* layer : layers) {
    const double size = (scale * static_cast<double>(op[0].extent(layer->axis))) + 0.5;
    if (!(size < 0x1p48)) invalid("an output extent would be {}", size);
    layer->size = static_cast<int64_t>(size);
    layer->scale = static_cast<float>(scale);
  }
}

void apply_sizes(const Operator& op, std::span<Resample* const> layers) {
  const Dims sizes = op[3].listed();
  if (sizes.size() != layers.size())
    invalid("it has {} sizes for {} axes", sizes.size(), layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (sizes[i].is_number() && sizes[i].number() < 0) invalid("a size is {}", sizes[i].number());
    if (sizes[i] == op[0].dim(layers[i]->axis)) continue;
    layers[i]->size = sizes[i].number();
    layers[i]->scale = 0;
  }
  if (aspect_policy(op) != 0 && !layers.empty()) keep_aspect_ratio(op, layers);
}

void apply_region(const std::vector<double>& region, std::span<Resample* const> layers) {
  if (region.size() != 2 * layers.size() ||
      !std::ranges::all_of(region, [](double bound) { return std::abs(bound) < 0x1p100; })) {
    invalid("roi must hold two finite values for each of {} axes", layers.size());
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i]->crop_start = static_cast<float>(region[i]);
    layers[i]->crop_end = static_cast<float>(region[layers.size() + i]);
  }
}

Resamplings read_resamplings(const Operator& op, const Integers& axes) {
  const Resample plain = plain_resampling(op);
  Resamplings layers(op[0].rank(), plain);
  for (size_t axis = 0; axis < layers.size(); ++axis)
    layers[axis].axis = static_cast<int32_t>(axis);
  std::vector<Resample*> named;
  for (const int64_t axis : axes) named.push_back(&layers[op[0].axis(axis)]);
  (has_sizes(op) ? apply_sizes : apply_scales)(op, named);
  if (plain.coordinates == ResampleCoordinates::Crop) apply_region(op[1].reals(), named);
  return layers;
}

bool may_change(const Resample& layer, Dim extent) {
  if (extent.is_number()) return ResampledAxis(layer, extent.number()).changes();
  return layer.scale != 1 || layer.crop_start != 0 || layer.crop_end != 1;
}

bool shrinks(const Resample& layer, Dim extent) {
  return layer.scale == 0 ? layer.size < extent.number_or_unknown() : layer.scale < 1;
}

/// An inner axis costs more for each element, so it has its turn when the tensor is smallest.
Value resample_each_axis(Value x, Resamplings layers) {
  const Dims dims = x.dims();
  std::erase_if(layers,
                [&](const Resample& layer) { return !may_change(layer, dims[layer.axis]); });
  std::ranges::sort(layers, {}, [&](const Resample& layer) {
    return shrinks(layer, dims[layer.axis]) ? layer.axis - x.rank() : x.rank() - layer.axis;
  });
  const DataType type = x.type();
  const bool blends = !layers.empty() && layers[0].method != Interpolation::Nearest;
  // Bytes count as quantised by 1, so that a single layer rounds, clamps and narrows them.
  const Quantization unit(1, 0);
  if (blends && is_8_bit(type)) x = add_layer(Dequantize{}, {add_layer(Bitcast{type, unit}, {x})});
  if (blends && !is_float(x.type()))
    x = cast(x, size_of(type) < 4 ? DataType::Float32 : DataType::Float64);
  if (blends) x = widened(x);
  for (const Resample& layer : layers) x = add_layer(layer, {x});
  if (blends && is_8_bit(type))
    return add_layer(Bitcast{type}, {add_layer(Quantize{type, unit}, {x})});
  return cast(blends && !is_float(type) ? unary(UnaryOperation::Round, x) : x, type);
}

bool samples_alike(const Resize& layer, const ResampledAxis& axis) {
  for (int64_t index = 0; index < axis.outputs(); ++index) {
    const ResizeSample sample = resize_sample(layer, index, axis.inputs(), axis.outputs());
    if (layer.method == ResizeMethod::Nearest) {
      if (sample.low != axis.nearest(index).first) return false;
      continue;
    }
    const double at = std::clamp(axis.position(index), 0.0, static_cast<double>(axis.inputs() - 1));
    const double sampled = static_cast<double>(sample.low) +
                           (sample.weight * static_cast<double>(sample.high - sample.low));
    // The layer works its positions out in float32.
    if (std::abs(sampled - at) > 1e-6 * (at + 1)) return false;
  }
  return true;
}

/// Whether a Resize layer could do the node's work at some sizes. More backends take that layer.
bool may_be_resize_layer(const Operator& op) {
  const Resample layer = plain_resampling(op);
  return op[0].rank() == 4 && layer.coordinates != ResampleCoordinates::Crop &&
         (layer.method == Interpolation::Nearest ||
          (layer.method == Interpolation::Linear && is_float(op[0].type())));
}

/// The Resize layer that samples the same cells, if one does.
std::optional<Resize> equivalent_layer(const Operator& op, const Resamplings& layers) {
  const auto axis = [&](size_t index) {
    return ResampledAxis(layers[index], op[0].extent(static_cast<int64_t>(index)));
  };
  const bool is_channels_last = op.has("axes") ? !axis(3).changes() : axis(1).changes();
  if (axis(0).changes() || axis(is_channels_last ? 3 : 1).changes()) return {};
  const ResampledAxis rows = axis(is_channels_last ? 1 : 2);
  const ResampledAxis columns = axis(is_channels_last ? 2 : 3);
  const int64_t longer = std::max(rows.outputs(), columns.outputs());
  // This bounds the time that comparing the samples takes.
  check_tensor_bytes({{longer}, DataType::Int64}, op.limits());
  if (longer > INT32_MAX || std::max(rows.filter_width(), columns.filter_width()) > 2) return {};
  const Size2 size{static_cast<int32_t>(rows.outputs()), static_cast<int32_t>(columns.outputs())};
  const bool blends = layers[0].method == Interpolation::Linear;
  for (const auto& [corners, centres] : {std::pair{false, false}, {false, true}, {true, false}}) {
    const Resize layer{size, blends ? ResizeMethod::Bilinear : ResizeMethod::Nearest, corners,
                       centres, is_channels_last ? Layout::ChannelsLast : Layout::ChannelsFirst};
    if (samples_alike(layer, rows) && samples_alike(layer, columns)) return layer;
  }
  return {};
}

/// What follows for the output from sizes or scales that may not be known.
Dims resized_dims(const Operator& op, const Integers& axes) {
  const Value scales = scales_input(op);
  const Dims sizes = has_sizes(op) && aspect_policy(op) == 0 ? op[3].listed() : Dims();
  const std::vector<double> factors =
      !has_sizes(op) && scales.is_constant() ? scales.reals() : std::vector<double>();
  Dims dims = op[0].dims();
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    Dim& dim = dims[op[0].axis(axes[entry])];
    if (entry < sizes.size()) {
      dim = sizes[entry];
    } else if (entry >= factors.size() || factors[entry] != 1) {
      dim = unknown_dim(op.graph());
    }
  }
  return dims;
}

/// An image waits with its channels last, so that the passes need not see it again.
Value resize_later(const Operator& op, const Integers& axes) {
  const Value x = op[0];
  const Dims dims = resized_dims(op, axes);
  if (op.has("axes") || x.rank() != 4 || dims[0] != x.dim(0) || dims[1] != x.dim(1))
    postpone(x.type(), dims);
  Values inputs = op.inputs();
  inputs[0] = transpose(x, {0, 2, 3, 1});
  return transpose(op.defer_with("axes", {0, 3, 1, 2}, inputs), {0, 3, 1, 2});
}

/// Extents are rounded down, so a scale between 1 and 2 leaves a short axis as long as it was.
bool keeps_shape(const Operator& op, const Resamplings& layers) {
  const auto may_keep = [](const Resample& layer) { return layer.scale >= 1 && layer.scale < 2; };
  const auto keeps = [&](const Resample& layer) {
    return layer.scale == 1 ||
           ResampledAxis(layer, op[0].extent(layer.axis)).outputs() == op[0].extent(layer.axis);
  };
  return std::ranges::all_of(layers, may_keep) && std::ranges::all_of(layers, keeps);
}

Values resize(const Operator& op) {
  const Integers axes = op.has("axes") ? op.integers("axes") : axis_range(0, op[0].rank());
  const bool may_be_layer = may_be_resize_layer(op);
  if (may_be_layer && !op.is_bound()) return {resize_later(op, axes)};
  Resamplings layers;
  try {
    layers = read_resamplings(op, axes);
    // ONNX has no such attribute. The provider for ONNX Runtime sets it, to give that host's
    // answer.
    if (op.flag("lamina_copy_same_shape") && keeps_shape(op, layers)) return {op[0]};
  } catch (const NeedsNumber&) {
    return {resize_later(op, axes)};
  }
  const std::optional<Resize> layer = may_be_layer ? equivalent_layer(op, layers) : std::nullopt;
  return {layer ? add_layer(*layer, {op[0]}) : resample_each_axis(op[0], layers)};
}

constexpr Translator kResizeTranslators[] = {
    {"Resize", resize, "X $roi $scales $sizes",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy lamina_copy_same_shape mode nearest_mode"},
    {"Upsample", resize, "X $scales", "lamina_copy_same_shape mode scales"},
};

}  // namespace

Translators resize_translators() { return kResizeTranslators; }

}  // namespace lamina::onnx
