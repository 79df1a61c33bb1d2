// Operators that read an image at positions that are themselves data.

#include <algorithm>

#include "core/strings.h"
#include "lamina/layers/indexing.h"
#include "layers/extents.h"
#include "onnx/operators/translators.h"
#include "onnx/operators/window.h"

namespace lamina::onnx {
namespace {

using Unary = UnaryOperation;

/// The cells along one axis that make up each sample, as floats [N, taps, samples], and their
/// weights.
struct Samples {
  Value cells;
  Value weights;
};

// These take positions [N, 1, samples].

Samples nearest_tap(Value at) {
  return {unary(Unary::Round, at), filled(at.graph(), at.type(), at.shape(), 1)};
}

Samples linear_taps(Value at) {
  const Value cells = floor(at) + iota(at.graph(), 2, 1, at.type());
  return {cells, 1 - unary(Unary::Abs, cells - at)};
}

Samples cubic_taps(Value at) {
  constexpr double kA = -0.75;
  const Value cells = floor(at) + (iota(at.graph(), 4, 1, at.type()) - 1);
  const Value d = unary(Unary::Abs, cells - at);
  return {cells, where(d <= 1, (((d * (kA + 2)) - (kA + 3)) * d * d) + 1,
                       (((((d - 5) * d) + 8) * d) - 4) * kA)};
}

/// Each tap's weighted value, as [N, C, taps, samples], from images [N, C, ...] that are zero
/// outside.
Value weighted_taps(Value images, const std::vector<Samples>& by_axis) {
  Graph& graph = images.graph();
  const int64_t batch = images.extent(0);
  const int64_t samples = by_axis.at(0).cells.extent(2);
  Value indices = filled(graph, DataType::Int64, {batch, 1, samples}, 0);
  Value weights = filled(graph, images.type(), {batch, 1, samples}, 1);
  for (size_t axis = 0; axis < by_axis.size(); ++axis) {
    const auto extent = static_cast<double>(images.extent(static_cast<int64_t>(axis) + 2));
    const Value cells = cast(by_axis[axis].cells, DataType::Int64);
    const Value inside = clamp(cells, 0, extent - 1);
    const Integers shape{batch, indices.extent(1) * cells.extent(1), samples};
    indices = reshape(unsqueeze(indices * extent, 2) + unsqueeze(inside, 1), shape);
    const Value own = where(equal(cells, inside), cast(by_axis[axis].weights, images.type()), 0);
    weights = reshape(unsqueeze(weights, 2) * unsqueeze(own, 1), shape);
  }
  const Value flat = reshape(images, {batch, images.extent(1), product(part(images.shape(), 2))});
  return add_layer(Gather{2, 1}, {flat, indices}) * unsqueeze(weights, 1);
}

Value interpolate(Value images, const std::vector<Samples>& by_axis) {
  return reduce(ReduceOperation::Sum, weighted_taps(images, by_axis), {2});
}

Value reflected(Value at, double low, double high) {
  const double range = high - low;
  if (range <= 0) return at * 0;
  return high - unary(Unary::Abs, floor_mod(at - low, 2 * range) - range);
}

Samples grid_taps(const Operator& op, Value normalized, double extent) {
  enum Outside : uint8_t { kZeros, kBorder, kReflection };
  constexpr std::array kTaps = {linear_taps, linear_taps, nearest_tap, cubic_taps, cubic_taps};
  const auto find_taps =
      kTaps[op.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  const size_t outside = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = op.flag("align_corners");
  const double margin = aligns ? 0 : 0.5;
  Samples taps = find_taps(aligns ? (normalized + 1) / 2 * (extent - 1)
                                  : (((normalized + 1) * extent) - 1) / 2);
  if (outside == kBorder) taps.cells = clamp(taps.cells, 0, extent - 1);
  if (outside == kReflection) taps.cells = reflected(taps.cells, -margin, extent - 1 + margin);
  return taps;
}

Values grid_sample(const Operator& op) {
  const Value x = op[0];
  x.require_rank("X", 3, 7);
  const int64_t rank = x.rank() - 2;
  if (op[1].rank() != x.rank() || op[1].extent(-1) != rank)
    invalid("grid {} does not fit {}", to_string(op[1].info()), to_string(x.info()));
  const Integers outputs = part(op[1].shape(), 1, rank + 1);
  const Value grid = reshape(op[1], {x.extent(0), 1, product(outputs), rank});
  std::vector<Samples> by_axis;
  for (int64_t axis = 0; axis < rank; ++axis) {
    by_axis.push_back(
        grid_taps(op, pick(grid, 3, rank - 1 - axis), static_cast<double>(x.extent(axis + 2))));
  }
  const Value y = interpolate(is_float(x.type()) ? x : cast(x, DataType::Float64), by_axis);
  return {cast(reshape(y, joined(part(x.shape(), 0, 2), outputs)), x.type())};
}

Values affine_grid(const Operator& op) {
  const Value theta = op[0];
  const Integers image = part(op[1].integers(), 2);
  if (!Shape(image).is_static()) invalid("size is {}", to_string(op[1].integers()));
  const auto rank = std::ssize(image);
  Values coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const auto extent = static_cast<double>(image[axis]);
    const Value index = iota(op.graph(), image[axis], rank - 1 - axis, theta.type());
    const Value fraction =
        op.flag("align_corners") ? index / std::max(extent - 1, 1.0) : (index + 0.5) / extent;
    coordinates.push_back(broadcast_to((fraction * 2) - 1, image));
  }
  coordinates.push_back(filled(op.graph(), theta.type(), image, 1));
  const Value points = reshape(stack(coordinates, rank), {product(image), rank + 1});
  return {reshape(matmul(points, theta, true), joined(joined({theta.extent(0)}, image), {rank}))};
}

Values deform_conv(const Operator& op) {
  const Value x = op[0];
  const Value weights = op[1];
  const Window window = sliding_window(op, part(x.shape(), 2), part(weights.shape(), 2));
  const Integers outputs = each(window, &WindowAxis::output);
  const int64_t taps = product(each(window, &WindowAxis::size));
  const int64_t cells = product(outputs);
  const int64_t samples = checked_mul(taps, cells);
  const int64_t batch = x.extent(0);

  // Each group of channels that shares offsets is sampled as an image of its own.
  const int64_t offset_groups = op.count("offset_group", 1);
  const int64_t images = checked_mul(batch, offset_groups);
  const Value offsets = reshape(op[2], {images, taps, std::ssize(window), cells});
  std::vector<Samples> by_axis;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const Value at = cast(tap_positions(op.graph(), window, axis), x.type()) +
                     pick(offsets, 2, static_cast<int64_t>(axis));
    by_axis.push_back(linear_taps(reshape(at, {images, 1, samples})));
  }
  const int64_t channels = divide_extent(x.extent(1), offset_groups, "the number of channels");
  Value columns = interpolate(reshape(x, joined({images, channels}, part(x.shape(), 2))), by_axis);
  if (op.has(4)) columns = columns * reshape(op[4], {images, 1, samples});

  const int64_t groups = op.count("group", 1);
  const int64_t depth = product(part(weights.shape(), 1));
  const Value filters = reshape(
      weights, {groups, divide_extent(weights.extent(0), groups, "the number of filters"), depth});
  const Value y = reshape(matmul(filters, reshape(columns, {batch, groups, depth, cells})),
                          joined({batch, weights.extent(0)}, outputs));
  return {op.has(3) ? y + along(op[3], 1, y.rank()) : y};
}

struct RoiPooling {
  Integers bins;
  bool takes_maximum;

  /// The inputs are the images, each region's image, then as [R, 2], height first, its start, its
  /// bins' size and their number of samples, and last the most samples that any region has.
  Values operator()(const Values& known) const {
    const Value x = known[0];
    Graph& graph = x.graph();
    const int64_t regions = known[1].extent(0);
    const Integers most = known[5].integers();
    const Integers layout{regions, bins[0], most[0], bins[1], most[1]};
    const auto flat = [&](Value v) {
      return reshape(broadcast_to(v, layout), {1, 1, product(layout)});
    };

    std::vector<Samples> by_axis{nearest_tap(flat(along(cast(known[1], x.type()), 0, 5)))};
    Value is_sampled = scalar(graph, DataType::Bool, 1);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const auto own = [&](size_t slot) { return along(pick(known[slot], 1, axis), 0, 5); };
      const Value bin = iota(graph, bins[axis], 3 - (2 * axis), x.type());
      const Value sample = iota(graph, most[axis], 2 - (2 * axis), x.type());
      const Value at = own(2) + (own(3) * (bin + ((sample + 0.5) / own(4))));
      const auto extent = static_cast<double>(x.extent(axis + 2));
      // A sample within a cell of the edge takes the edge's value; one further out is zero.
      by_axis.push_back(
          linear_taps(flat(where(both(at >= -1, at <= extent), clamp(at, 0, extent - 1), -2))));
      is_sampled = both(is_sampled, sample < own(4));
    }
    const Value terms = reshape(weighted_taps(unsqueeze(move_axis(x, 1, 0), 0), by_axis),
                                joined({x.extent(1), 4}, layout));
    const Value count = along(reduce(ReduceOperation::Prod, known[4], {1}), 1, 4);
    const Value y =
        takes_maximum
            ? reduce(ReduceOperation::Max, where(is_sampled, terms, -kInfinity), {1, 4, 6})
            : reduce(ReduceOperation::Sum, where(is_sampled, terms, 0), {1, 4, 6}) / count;
    return {move_axis(where(count > 0, y, 0), 0, 1)};
  }
};

Values roi_align(const Operator& op) {
  const Value x = widened(op[0]);
  x.require_rank("X", 4, 4);
  const size_t coordinates =
      op.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const bool is_centred = op.opset() >= 16 && coordinates == 0;
  const Integers bins{op.count("output_height", 1), op.count("output_width", 1)};
  const Value corners = reverse(reshape(cast(op[1], x.type()), {op[2].extent(0), 2, 2}), 2) *
                        op.real("spatial_scale", 1);
  const Value sizes = pick(corners, 1, 1) - pick(corners, 1, 0);
  const Value bin_sizes =
      (is_centred ? sizes : maximum(sizes, 1)) / cast(vector_of(op.graph(), bins), x.type());
  const int32_t ratio = op.int32("sampling_ratio", 0);
  const Value samples = ratio > 0 ? filled(op.graph(), x.type(), sizes.shape(), ratio)
                                  : maximum(unary(Unary::Ceil, bin_sizes), 0);
  const Value most = maximum(cast(reduce(ReduceOperation::Max, samples, {0}), DataType::Int64), 1);
  const Value starts = pick(corners, 1, 0) - (is_centred ? 0.5 : 0);
  const RoiPooling pooling{bins, op.choice("mode", {"avg", "max"}) == 1};
  // Sampling gives zeros outside the batch; a lookup fails there.
  const Value images = gather(iota(op.graph(), x.extent(0)), op[2], 0);
  return defer("RoiAlign", {x, images, starts, bin_sizes, samples, most}, {5}, 1,
               [pooling, type = op[0].type()](const Values& known) -> Values {
                 return {cast(pooling(known)[0], type)};
               });
}

constexpr Translator kSamplingTranslators[] = {
    {"AffineGrid", affine_grid, "theta $size", "align_corners", kWidens},
    {"DeformConv", deform_conv, "X W offset B mask",
     "dilations group kernel_shape offset_group pads strides", kWidens},
    {"GridSample", grid_sample, "X grid", "align_corners mode padding_mode", kWidens},
    {"RoiAlign", roi_align, "X rois batch_indices",
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
};

}  // namespace

Translators sampling_translators() { return kSamplingTranslators; }

}  // namespace lamina::onnx
