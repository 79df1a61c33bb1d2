#include "lamina/layers/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/budget.h"
#include "core/strings.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

// These three follow the order of their attributes' choices.
enum class Mode : uint8_t { Nearest, Linear, Cubic };
enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil };
enum class Coordinates : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixel,
  Crop
};

struct Axis {
  int64_t input;
  int64_t output;
  double scale = 1;
  /// The region of interest, as fractions of the input.
  double start = 0;
  double end = 1;

  bool changes() const { return output != input || scale != 1 || start != 0 || end != 1; }
};

/// For each output index, `count` input indices and their weights.
struct Taps {
  int64_t count;
  Integers indices{};
  std::vector<double> weights{};
};

class Resampler {
 public:
  explicit Resampler(const Operator& op)
      : op_(op),
        mode_(static_cast<Mode>(op.choice("mode", {"nearest", "linear", "cubic"}))),
        rounding_(static_cast<Rounding>(op.choice(
            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        coordinates_(static_cast<Coordinates>(
            op.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        cubic_a_(op.real("cubic_coeff_a", -0.75F)) {
    if (op.opset() < 11) coordinates_ = Coordinates::Asymmetric;
  }

  bool crops() const { return coordinates_ == Coordinates::Crop; }

  Value resize(Value x, const std::vector<Axis>& axes) const {
    for (const Axis& axis : axes)
      check_tensor_bytes({{axis.output, tap_count(axis)}, DataType::Int64}, op_.limits());
    if (const std::optional<Resize> layer = equivalent_layer(x, axes))
      return add_layer(*layer, {x});
    const DataType type = x.type();
    const bool blends = mode_ != Mode::Nearest;
    if (blends)
      x = is_float(type) ? widened(x)
                         : cast(x, size_of(type) < 4 ? DataType::Float32 : DataType::Float64);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis].changes()) x = resample(x, axis, axes[axis]);
    }
    if (blends && !is_float(type)) x = unary(UnaryOperation::Round, x);
    x = cast(x, type);
    for (int64_t axis = 0; axis < x.rank() && crops(); ++axis) {
      if (axes[axis].changes())
        x = where(along(is_inside(axes[axis]), axis, x.rank()), x,
                  op_.real("extrapolation_value", 0));
    }
    return x;
  }

 private:
  /// Where in the input an output index lies.
  double position(const Axis& axis, int64_t index) const {
    const auto i = static_cast<double>(index);
    const auto input = static_cast<double>(axis.input);
    const auto output = static_cast<double>(axis.output);
    const double centred = ((i + 0.5) / axis.scale) - 0.5;
    switch (coordinates_) {
      case Coordinates::HalfPixel:
        return centred;
      case Coordinates::HalfPixelSymmetric:
        return centred + ((input - (output / axis.scale)) / 2);
      case Coordinates::PytorchHalfPixel:
        return output > 1 ? centred : 0;
      case Coordinates::AlignCorners:
        return output > 1 ? i * (input - 1) / (output - 1) : 0;
      case Coordinates::Asymmetric:
        return i / axis.scale;
      case Coordinates::TfHalfPixel:
        return centred + 0.5;
      case Coordinates::Crop:
        break;
    }
    const double span = (axis.end - axis.start) * (input - 1);
    return (axis.start * (input - 1)) + (output > 1 ? i * span / (output - 1) : span / 2);
  }

  /// The position, snapped to a half if only the rounding of the scale keeps it from one.
  double snapped_position(const Axis& axis, int64_t index) const {
    const double found = std::clamp(position(axis, index), -0x1p50, 0x1p50);
    const double half = std::round(found * 2) / 2;
    return std::abs(found - half) <= 1e-7 * std::max(std::abs(half), 1.0) ? half : found;
  }

  int64_t nearest(const Axis& axis, int64_t index) const {
    const double at = snapped_position(axis, index);
    const Rounding old_rounding = axis.scale < 1 ? Rounding::Ceil : Rounding::Floor;
    const std::array rounded = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at),
                                std::ceil(at)};
    const double cell = rounded[static_cast<size_t>(op_.opset() < 11 ? old_rounding : rounding_)];
    return std::clamp<int64_t>(static_cast<int64_t>(cell), 0, axis.input - 1);
  }

  /// An antialiasing filter widens as the image shrinks.
  double filter_scale(const Axis& axis) const {
    return op_.flag("antialias") ? std::min(axis.scale, 1.0) : 1;
  }

  int64_t tap_count(const Axis& axis) const {
    if (mode_ == Mode::Nearest || axis.output == 0) return 1;
    return 2 * static_cast<int64_t>(std::min(
                   std::ceil((mode_ == Mode::Cubic ? 2 : 1) / filter_scale(axis)), 0x1p50));
  }

  double filter(double distance) const {
    const double d = std::abs(distance);
    if (mode_ == Mode::Linear) return std::max(1 - d, 0.0);
    if (d <= 1) return ((((cubic_a_ + 2) * d) - (cubic_a_ + 3)) * d * d) + 1;
    return d < 2 ? cubic_a_ * (((((d - 5) * d) + 8) * d) - 4) : 0;
  }

  Taps taps(const Axis& axis) const {
    Taps found{tap_count(axis)};
    const bool excludes_outside = op_.flag("exclude_outside");
    const double scale = filter_scale(axis);
    for (int64_t index = 0; index < axis.output; ++index) {
      if (mode_ == Mode::Nearest) {
        found.indices.push_back(nearest(axis, index));
        continue;
      }
      const double at = snapped_position(axis, index);
      const int64_t first = static_cast<int64_t>(std::floor(at)) - (found.count / 2) + 1;
      for (int64_t cell = first; cell < first + found.count; ++cell) {
        found.indices.push_back(std::clamp<int64_t>(cell, 0, axis.input - 1));
        const bool is_excluded = excludes_outside && found.indices.back() != cell;
        found.weights.push_back(is_excluded ? 0 : filter((static_cast<double>(cell) - at) * scale));
      }
      const std::span weights = std::span(found.weights).last(found.count);
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (double& weight : weights) weight = sum != 0 ? weight / sum : 0;
    }
    return found;
  }

  Value resample(Value x, int64_t axis, const Axis& extents) const {
    const Taps table = taps(extents);
    if (mode_ == Mode::Nearest) return gather(x, vector_of(x.graph(), table.indices), axis);
    const Shape shape{extents.output, table.count};
    const Value cells =
        gather(x, constant(x.graph(), Tensor::of<int64_t>(shape, table.indices)), axis);
    const Value weights =
        constant(x.graph(), Tensor::of<double>(shape, table.weights).converted(x.type()));
    const Integers spread = joined({extents.output, table.count}, Integers(x.rank() - axis - 1, 1));
    return reduce(ReduceOperation::Sum, cells * reshape(weights, spread), {axis + 1});
  }

  Value is_inside(const Axis& axis) const {
    Integers flags;
    for (int64_t index = 0; index < axis.output; ++index) {
      const double at = snapped_position(axis, index);
      flags.push_back(at >= 0 && at <= static_cast<double>(axis.input - 1) ? 1 : 0);
    }
    return cast(vector_of(op_.graph(), flags), DataType::Bool);
  }

  bool samples_alike(const Resize& layer, const Axis& axis) const {
    for (int64_t index = 0; index < axis.output; ++index) {
      const ResizeSample sample = resize_sample(layer, index, axis.input, axis.output);
      if (mode_ == Mode::Nearest) {
        if (sample.low != nearest(axis, index)) return false;
        continue;
      }
      const double at = std::clamp(position(axis, index), 0.0, static_cast<double>(axis.input - 1));
      const double sampled = static_cast<double>(sample.low) +
                             (sample.weight * static_cast<double>(sample.high - sample.low));
      // The layer works its positions out in float32.
      if (std::abs(sampled - at) > 1e-6 * (at + 1)) return false;
    }
    return true;
  }

  /// The Resize layer that samples the same cells, if one does: backends have fast kernels for it.
  std::optional<Resize> equivalent_layer(Value x, const std::vector<Axis>& axes) const {
    if (axes.size() != 4 || axes[0].changes() || crops()) return {};
    const bool is_channels_last = op_.has("axes") ? !axes[3].changes() : axes[1].changes();
    if (axes[is_channels_last ? 3 : 1].changes()) return {};
    const Axis& rows = axes[is_channels_last ? 1 : 2];
    const Axis& columns = axes[is_channels_last ? 2 : 3];
    if (std::max(rows.output, columns.output) > INT32_MAX) return {};
    const bool is_bilinear = mode_ == Mode::Linear && is_float(x.type()) && tap_count(rows) == 2 &&
                             tap_count(columns) == 2;
    if (mode_ != Mode::Nearest && !is_bilinear) return {};
    const Size2 size{static_cast<int32_t>(rows.output), static_cast<int32_t>(columns.output)};
    for (const auto& [corners, centres] : {std::pair{false, false}, {false, true}, {true, false}}) {
      const Resize layer{size, is_bilinear ? ResizeMethod::Bilinear : ResizeMethod::Nearest,
                         corners, centres,
                         is_channels_last ? Layout::ChannelsLast : Layout::ChannelsFirst};
      if (samples_alike(layer, rows) && samples_alike(layer, columns)) return layer;
    }
    return {};
  }

  const Operator& op_;
  Mode mode_;
  Rounding rounding_;
  Coordinates coordinates_;
  double cubic_a_;
};

int64_t scaled_extent(double extent) {
  if (!(extent < 0x1p48)) invalid("an output extent would be {}", extent);
  return static_cast<int64_t>(extent);
}

void apply_scales(std::span<Axis* const> axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size())
    invalid("it has {} scales for {} axes", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0)) invalid("a scale is {}", scales[i]);
    axes[i]->scale = scales[i];
    // In float32, as exporters expect: 10 times 0.7F is then 7.
    axes[i]->output =
        scaled_extent(static_cast<float>(scales[i]) * static_cast<float>(axes[i]->input));
  }
}

void apply_sizes(std::span<Axis* const> axes, const Integers& sizes, size_t aspect_policy) {
  if (sizes.size() != axes.size() || !Shape(sizes).is_static())
    invalid("sizes {} do not fit {} axes", to_string(sizes), axes.size());
  std::vector<double> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i]->input == 0 && sizes[i] != 0)
      invalid("an empty axis cannot be resized to {}", sizes[i]);
    axes[i]->output = sizes[i];
    axes[i]->scale = sizes[i] == axes[i]->input
                         ? 1
                         : static_cast<double>(sizes[i]) / static_cast<double>(axes[i]->input);
    scales.push_back(axes[i]->scale);
  }
  if (aspect_policy == 0 || axes.empty()) return;
  const double scale = aspect_policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales);
  for (Axis* axis : axes) {
    axis->scale = scale;
    axis->output = scaled_extent((scale * static_cast<double>(axis->input)) + 0.5);
  }
}

void apply_region(std::span<Axis* const> axes, const std::vector<double>& region) {
  if (region.size() != 2 * axes.size() ||
      !std::ranges::all_of(region, [](double bound) { return std::abs(bound) < 0x1p100; })) {
    invalid("roi must hold two finite values for each of {} axes", axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i]->start = region[i];
    axes[i]->end = region[axes.size() + i];
  }
}

size_t aspect_policy(const Operator& op) {
  return op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
}

/// What follows for the output from sizes or scales that may not be known.
Dims resized_dims(const Operator& op, const Integers& axes) {
  const bool has_sizes = op.has(3) && op[3].elements() > 0;
  const Value scales = op.optional(op.opset() < 11 ? 1 : 2);
  const Dims sizes = has_sizes && aspect_policy(op) == 0 ? op[3].listed() : Dims();
  const std::vector<double> factors =
      !has_sizes && scales.is_constant() ? scales.reals() : std::vector<double>();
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
  const Resampler checked(op);  // What has no translation must show now.
  Values inputs = op.inputs();
  inputs[0] = transpose(x, {0, 2, 3, 1});
  return transpose(op.defer_with("axes", {0, 3, 1, 2}, inputs), {0, 3, 1, 2});
}

Values resize(const Operator& op) {
  const Value x = op[0];
  const Integers listed = op.has("axes") ? op.integers("axes") : axis_range(0, x.rank());
  if (!op.is_bound()) return {resize_later(op, listed)};
  std::vector<Axis> axes;
  for (const int64_t extent : x.shape()) axes.push_back({extent, extent});
  std::vector<Axis*> named;
  for (const int64_t axis : listed) named.push_back(&axes[x.axis(axis)]);

  if (op.has("scales")) {
    const std::vector<float> scales = op.reals("scales");
    apply_scales(named, {scales.begin(), scales.end()});
  } else if (op.has(3) && op[3].elements() > 0) {
    apply_sizes(named, op[3].integers(), aspect_policy(op));
  } else {
    apply_scales(named, op[op.opset() < 11 ? 1 : 2].reals());
  }
  const Resampler resampler(op);
  if (resampler.crops()) apply_region(named, op[1].reals());
  return {resampler.resize(x, axes)};
}

constexpr Translator kResizeTranslators[] = {
    {"Resize", resize, "X $roi $scales $sizes",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", resize, "X $scales", "mode scales"},
};

}  // namespace

Translators resize_translators() { return kResizeTranslators; }

}  // namespace lamina::onnx
