#include "inputs/from_image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "inputs/from_array.h"
#include "inputs/image.h"
#include "lamina/error.h"
#include "lamina/input_range.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// How a tensor holds one image.
struct Layout {
  /// The width's axis follows this one.
  size_t height_axis;
  size_t channels;
  bool channels_last;
};

std::optional<Layout> layout_of(const Shape& shape) {
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3 || extent == 4; };
  const size_t rank = shape.rank();
  if (shape.elements() == 0 || rank < 3 || rank > 4) return std::nullopt;
  if (rank == 4 && shape[0] != 1 && shape[0] != kUnknown) return std::nullopt;
  if (is_channels(shape.back())) return Layout{rank - 3, static_cast<size_t>(shape.back()), true};
  const int64_t planes = shape[rank - 3];
  if (is_channels(planes)) return Layout{rank - 2, static_cast<size_t>(planes), false};
  if (rank == 3 && planes == kUnknown) return Layout{1, 1, false};
  return std::nullopt;
}

/// The port's shape, with one image of this size wherever it leaves a choice.
Shape bound_shape(Shape shape, const Layout& layout, const Image& image) {
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kUnknown) continue;
    shape[axis] = 1;
    if (axis == layout.height_axis) shape[axis] = static_cast<int64_t>(image.height);
    if (axis == layout.height_axis + 1) shape[axis] = static_cast<int64_t>(image.width);
  }
  return shape;
}

std::vector<double> for_each_channel(const std::vector<double>& given, double otherwise,
                                     size_t channels, std::string_view flag) {
  if (given.size() <= 1) return std::vector(channels, given.empty() ? otherwise : given[0]);
  if (given.size() != channels) {
    throw InvalidArgument(fmt::format("{} has {} values, but the model takes an image of {}", flag,
                                      given.size(), plural(channels, "channel")));
  }
  return given;
}

std::string describe(const std::vector<double>& values) {
  std::vector<std::string> parts;
  for (const double value : values) parts.push_back(fmt::format("{:g}", value));
  const bool uniform = std::ranges::count(parts, parts[0]) == std::ssize(parts);
  return uniform ? parts[0] : "[" + join(parts) + "]";
}

/// The pixel that each of the image's levels stands for. A 16-bit image spans 0 to 255 too, in
/// finer steps, so that --mean and --std do not depend on the file; only uint16 takes its levels as
/// such.
std::vector<double> pixel_values(const Image& image, const TensorInfo& info, bool whole) {
  const bool as_levels = info.type == DataType::UInt16 && !info.is_quantized();
  const double step = as_levels ? 1 : image.white / 255.0;
  std::vector<double> values;
  for (int level = 0; level <= image.white; ++level) {
    values.push_back(whole ? std::round(level / step) : level / step);
  }
  return values;
}

Tensor normalized(const Image& image, const Shape& shape, const Layout& layout,
                  std::span<const double> pixels, const Normalization& by) {
  Tensor tensor({shape});
  const std::span<float> values = tensor.values<float>();
  const size_t count = image.height * image.width;
  for (size_t pixel = 0; pixel < count; ++pixel) {
    for (size_t channel = 0; channel < image.channels; ++channel) {
      const size_t source = (pixel * image.channels) + channel;
      values[layout.channels_last ? source : (channel * count) + pixel] = static_cast<float>(
          (pixels[image.pixels[source]] - by.mean[channel]) / by.deviation[channel]);
    }
  }
  return tensor;
}

}  // namespace

ImageForInput read_image_for(const std::string& path, const PortInfo& port,
                             const InputLimits& limits) {
  const TensorInfo& info = port.info;
  const std::optional<Layout> layout = layout_of(info.shape);
  if (!layout) {
    throw InvalidArgument(fmt::format(
        "{} is an image, but input {} takes {} {}, which is not one image of 1, 3 or 4 channels",
        quote(path), quote(port.name), to_string(info.type), to_string(info.shape)));
  }
  Image image = read_image(path, layout->channels, limits.image_pixels);
  const Shape shape = bound_shape(info.shape, *layout, image);
  check_input_size(port, shape, limits);
  return {path, std::move(image), shape};
}

Input input_from_image(ImageForInput source, const PortInfo& port,
                       const Normalization& normalization) {
  auto& [path, image, shape] = source;
  const TensorInfo& info = port.info;
  const Layout layout = layout_of(info.shape).value_or(Layout{});
  std::string origin = path + image.changes;
  const auto height = static_cast<size_t>(shape[layout.height_axis]);
  const auto width = static_cast<size_t>(shape[layout.height_axis + 1]);
  if (height != image.height || width != image.width) {
    origin += fmt::format(", resized from {}x{}", image.width, image.height);
    image = resized(image, height, width);
  }

  // An 8-bit input was calibrated on whole images, so its range is that of the pixels, whatever
  // real values it stands for.
  const bool given = !normalization.mean.empty() || !normalization.deviation.empty();
  const bool as_stored = is_8_bit(info.type) && !given;
  const bool as_whole_numbers = as_stored || (!is_float(info.type) && !info.is_quantized());
  const double mean = as_stored && info.type == DataType::Int8 ? 128 : 0;
  const Normalization by{for_each_channel(normalization.mean, mean, image.channels, "--mean"),
                         for_each_channel(normalization.deviation, as_whole_numbers ? 1 : 255,
                                          image.channels, "--std")};
  const Tensor values =
      normalized(image, shape, layout, pixel_values(image, info, as_whole_numbers), by);
  if (as_stored) {
    return {values.converted(info.type).viewed_as(info.with_shape(shape)),
            origin + ", pixels spanning the stored range"};
  }
  const std::string formula =
      fmt::format("as (pixel - {}) / {}", describe(by.mean), describe(by.deviation));
  if (const std::optional<std::string> fault = quantization_fault(values, info)) {
    throw InvalidArgument(fmt::format("{}, {} for input {}, holds {}; {} --mean and --std",
                                      quote(path), formula, quote(port.name), *fault,
                                      is_8_bit(info.type) ? "to span that, leave out" : "adjust"));
  }
  return {in_type_of(port, values, path), origin + ", " + formula};
}

}  // namespace lamina::cli
