// Operators that read an image at positions that are themselves data.

#include "lamina/layers/sampling.h"

#include <algorithm>

#include "core/strings.h"
#include "lamina/layers/convolution.h"
#include "layers/extents.h"
#include "onnx/operators/codes.h"
#include "onnx/operators/translators.h"
#include "onnx/operators/window.h"

namespace lamina::onnx {
namespace {

Values grid_sample(const Operator& op) {
  using enum Interpolation;
  constexpr std::array kMethods = {Linear, Linear, Nearest, Cubic, Cubic};
  const GridSample layer{
      kMethods[op.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      op.flag("align_corners") ? GridCoordinates::Corners : GridCoordinates::Edges,
      static_cast<GridPadding>(op.choice("padding_mode", {"zeros", "border", "reflection"})),
      Layout::ChannelsFirst};
  const Value x = op[0];
  return {cast(add_layer(layer, {is_float(x.type()) ? x : cast(x, DataType::Float64), op[1]}),
               x.type())};
}

/// One product: each row's outer coordinates and a 1, times what each of those adds to a row.
Values affine_grid(const Operator& op) {
  Graph& graph = op.graph();
  const Value theta = op[0];
  const Integers image = part(op[1].integers(), 2);
  if (image.empty() || !Shape(image).is_static())
    invalid("size is {}", to_string(op[1].integers()));
  const auto rank = std::ssize(image);
  require_extents(theta, "theta", {theta.extent(0), rank, rank + 1});
  const auto coordinate = [&](int64_t axis, int64_t trailing) {
    const auto extent = static_cast<double>(image[axis]);
    const Value index = iota(graph, image[axis], trailing, theta.type());
    const Value fraction =
        op.flag("align_corners") ? index / std::max(extent - 1, 1.0) : (index + 0.5) / extent;
    return (fraction * 2) - 1;
  };
  const Integers rows = part(image, 0, rank - 1);
  Values outer;
  for (int64_t axis = rank - 2; axis >= 0; --axis) {
    outer.push_back(broadcast_to(coordinate(axis, rank - 2 - axis), rows));
  }
  outer.push_back(filled(graph, theta.type(), rows, 1));

  // As [N, term, column, coordinate]. The innermost coordinate joins the constant term.
  const Value terms = unsqueeze(transpose(theta, {0, 2, 1}), 2);
  const Value across = pad(unsqueeze(coordinate(rank - 1, 1), 0), 0, rank - 1, 0);
  const Value steps = slice(terms, 1, 1, rank) + (slice(terms, 1, 0, 1) * across);
  const Value grid =
      matmul(reshape(stack(outer, rank - 1), {product(rows), rank}),
             reshape(steps, {theta.extent(0), rank, checked_mul(image.back(), rank)}));
  return {reshape(grid, joined(joined({theta.extent(0)}, image), {rank}))};
}

/// Where each tap lies before it is moved, as [windows, taps, axes] with the innermost axis first.
Value resting_positions(Graph& graph, const Window& window, DataType type) {
  const Integers outputs = each(window, &WindowAxis::output);
  const Integers sizes = each(window, &WindowAxis::size);
  const auto rank = std::ssize(window);
  Values positions;
  for (int64_t later = 0; later < rank; ++later) {
    const WindowAxis& axis = window[rank - 1 - later];
    const Value starts =
        iota(graph, axis.output, rank + later, type) * static_cast<double>(axis.stride);
    const Value taps = (iota(graph, axis.size, later, type) * static_cast<double>(axis.dilation)) -
                       static_cast<double>(axis.pad_before);
    positions.push_back(broadcast_to(starts + taps, joined(outputs, sizes)));
  }
  return reshape(stack(positions, 2 * rank), {product(outputs), product(sizes), rank});
}

/// What each tap of each window reads, as [N, windows * taps, C].
Value deformed_taps(const Operator& op, const Window& window) {
  const Value x = op[0];
  const auto rank = std::ssize(window);
  const int64_t taps = product(each(window, &WindowAxis::size));
  const int64_t windows = product(each(window, &WindowAxis::output));
  const int64_t samples = checked_mul(taps, windows);
  // Each group of channels that shares offsets is sampled as an image of its own.
  const int64_t groups = op.count("offset_group", 1);
  const int64_t images = checked_mul(x.extent(0), groups);
  const int64_t channels = divide_extent(x.extent(1), groups, "the number of channels");

  const Value offsets = reverse(reshape(op[2], {images, taps, rank, windows}), 2);
  const Value grid = move_axis(offsets, 3, 1) + resting_positions(op.graph(), window, x.type());
  const Integers points = joined({images, samples}, Integers(rank - 1, 1));
  const Value factors =
      op.has(4) ? reshape(move_axis(reshape(op[4], {images, taps, windows}), 2, 1), points)
                : Value();
  const Value image = move_axis(reshape(x, joined({images, channels}, part(x.shape(), 2))), 1, -1);
  const Value read = add_layer(GridSample{.coordinates = GridCoordinates::Cells},
                               {image, reshape(grid, joined(points, {rank})), factors});
  return reshape(move_axis(reshape(read, {x.extent(0), groups, samples, channels}), 1, 2),
                 {x.extent(0), samples, x.extent(1)});
}

/// With each window's taps side by side in a row, what is left is an ordinary convolution.
Values deform_conv(const Operator& op) {
  const Value x = op[0];
  const Value weights = op[1];
  const Window window = sliding_window(op, part(x.shape(), 2), part(weights.shape(), 2));
  const Integers outputs = each(window, &WindowAxis::output);
  const int64_t taps = product(each(window, &WindowAxis::size));
  const Value rows =
      reshape(deformed_taps(op, window),
              {x.extent(0), outputs[0], checked_mul(product(part(outputs, 1)), taps), x.extent(1)});
  const Value filters =
      move_axis(reshape(weights, {weights.extent(0), weights.extent(1), 1, taps}), 1, 3);
  const Convolution2d layer{.strides = {1, checked_cast<int32_t>(taps, "the number of taps")},
                            .groups = op.count("group", 1)};
  const Value y = add_layer(layer, {rows, filters, op.optional(3)});
  return {reshape(move_axis(y, 3, 1), joined({x.extent(0), weights.extent(0)}, outputs))};
}

Values roi_align(const Operator& op) {
  const size_t coordinates =
      op.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const int32_t samples = std::max(op.int32("sampling_ratio", 0), 0);
  const RoiPooling layer{.size = {op.count("output_height", 1), op.count("output_width", 1)},
                         .method = static_cast<RoiMethod>(op.choice("mode", {"avg", "max"})),
                         .spatial_scale = op.real("spatial_scale", 1),
                         .samples = {samples, samples},
                         .half_pixel = op.opset() >= 16 && coordinates == 0,
                         .layout = Layout::ChannelsFirst};
  return {add_layer(layer, {op[0], op[1], op[2]})};
}

Values max_roi_pool(const Operator& op) {
  const Integers size = op.integers("pooled_shape");
  if (size.size() != 2) invalid("pooled_shape is {}; two extents are expected", to_string(size));
  const Value regions = op[1];
  regions.require_rank("rois", 2, 2);
  if (regions.extent(1) != 5)
    invalid("rois is {}; 5 columns are expected", to_string(regions.info()));
  const RoiPooling layer{.size = {checked_cast<int32_t>(size[0], "the pooled height"),
                                  checked_cast<int32_t>(size[1], "the pooled width")},
                         .method = RoiMethod::Max,
                         .spatial_scale = op.real("spatial_scale", 1),
                         .layout = Layout::ChannelsFirst};
  const Value images = cast(pick(regions, 1, 0), DataType::Int32);
  return {add_layer(layer, {op[0], slice(regions, 1, 1, 4), images})};
}

constexpr Translator kSamplingTranslators[] = {
    {"AffineGrid", affine_grid, "theta $size", "align_corners", kWidens},
    {"DeformConv", deform_conv, "X W offset B mask",
     "dilations group kernel_shape offset_group pads strides", kWidens},
    {"GridSample", grid_sample, "X grid", "align_corners mode padding_mode", kWidens},
    {"MaxRoiPool", max_roi_pool, "X rois", "pooled_shape spatial_scale", kWidens},
    {"RoiAlign", roi_align, "X rois batch_indices",
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     kWidens},
};

}  // namespace

Translators sampling_translators() { return kSamplingTranslators; }

}  // namespace lamina::onnx
