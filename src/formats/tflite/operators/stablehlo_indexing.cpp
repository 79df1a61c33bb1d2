// StableHLO's gather and scatter move blocks of an operand, whose corners a tensor lists. Both are
// done here on rows: the operand's axes up to the last that a block does not span count as one.

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/indexing.h"
#include "layers/permutation.h"
#include "tflite/operators/stablehlo.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// An option that lists distinct axes of a tensor of `rank`.
Integers axes_option(Site& site, std::string_view name, int64_t rank, bool is_sorted = true) {
  Integers axes = site.integer_list_option(name);
  Integers sorted = axes;
  std::ranges::sort(sorted);
  if (!std::ranges::includes(axis_range(0, rank), sorted) || (is_sorted && axes != sorted))
    invalid("option {} is {}, for {} axes", name, to_string(axes), rank);
  return axes;
}

Integers other_axes(const Integers& axes, int64_t rank) {
  Integers others = axis_range(0, rank);
  std::erase_if(others, [&](int64_t axis) { return std::ranges::count(axes, axis) != 0; });
  return others;
}

/// Where the blocks start, from input 1.
class Corners {
 public:
  /// `map` is the option that says which axis of the operand each coordinate is for.
  Corners(Site& site, std::string_view map)
      : axes_(axes_option(site, map, site.in(0).rank(), false)) {
    Value indices = site.in(1);
    if (indices.type() != DataType::Int32 && indices.type() != DataType::Int64)
      refuse("its indices are {}", to_string(indices.type()));
    if (site.in(0).elements() > INT32_MAX / 2) indices = cast(indices, DataType::Int64);
    const int32_t axis = site.option("index_vector_dim");
    if (axis < 0 || axis > indices.rank())
      invalid("index_vector_dim is {}, for indices {}", axis, to_string(indices.info()));
    indices = axis == indices.rank() ? unsqueeze(indices, axis) : move_axis(indices, axis, -1);
    if (indices.extent(-1) != std::ssize(axes_))
      invalid("its indices have {} coordinates for {} axes", indices.extent(-1), axes_.size());
    batch_ = part(indices.shape(), 0, indices.rank() - 1);
    coordinates_ = reshape(indices, {count(), 1, std::ssize(axes_)});
  }

  const Integers& batch() const { return batch_; }
  int64_t count() const { return product(batch_); }
  DataType type() const { return coordinates_.type(); }
  bool has(int64_t axis) const { return std::ranges::count(axes_, axis) != 0; }

  /// [count, 1, 1].
  Value along(int64_t axis) const {
    if (!has(axis)) return filled(coordinates_.graph(), type(), {count(), 1, 1}, 0);
    return slice(coordinates_, 2, std::ranges::find(axes_, axis) - axes_.begin(), 1);
  }

  /// [count, 1, size]: all the indices that blocks of `size` cover from `starts` on.
  Value covered(Value starts, int64_t size) const {
    return size == 1 ? starts : starts + iota(starts.graph(), size, 0, type());
  }

  /// [count, n, 1] from [count, a, b].
  Value in_column(Value x) const { return reshape(x, {count(), x.extent(1) * x.extent(2), 1}); }

 private:
  Integers axes_;
  Integers batch_;
  Value coordinates_;
};

/// Takes `rows` [count, n, 1] on to one more axis, of `extent`.
Value with_axis(const Corners& corners, Value rows, int64_t extent, Value indices) {
  return corners.in_column(rows.is_present() ? (rows * static_cast<double>(extent)) + indices
                                             : indices);
}

/// Gives the operand's axes before `first`, the batch's, and its other axes. A corner is moved
/// until its block lies within the operand.
Value gather_blocks(Value x, const Corners& corners, const Integers& sizes, int64_t first,
                    int64_t last) {
  Value rows;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis < first || axis >= last) {
      x = slice(x, axis, 0, sizes[axis]);
      continue;
    }
    const Value starts =
        clamp(corners.along(axis), 0, static_cast<double>(x.extent(axis) - sizes[axis]));
    rows = with_axis(corners, rows, x.extent(axis), corners.covered(starts, sizes[axis]));
  }
  if (!rows.is_present()) rows = filled(x.graph(), corners.type(), {corners.count()}, 0);
  const Integers shape = x.shape();
  const Value table = reshape(x, {product(part(shape, 0, first)), product(part(shape, first, last)),
                                  product(part(shape, last))});
  return gather(table, reshape(rows, {rows.elements()}), 1);
}

Values stablehlo_gather(Site& site) {
  site.pass_over("indices_are_sorted");
  const Value x = site.in(0);
  const Corners corners(site, "start_index_map");
  const Integers sizes = per_axis_option(site, "slice_sizes", x.rank(), 0);
  const Integers collapsed = axes_option(site, "collapsed_slice_dims", x.rank());
  const Integers kept = other_axes(collapsed, x.rank());
  const int64_t batch_rank = std::ssize(corners.batch());
  const int64_t rank = batch_rank + std::ssize(kept);
  const Integers offsets = axes_option(site, "offset_dims", rank);
  if (!std::ranges::equal(sizes, x.shape(), std::less_equal()) ||
      product(permuted(sizes, collapsed)) != 1 || offsets.size() != kept.size()) {
    invalid("slices of {}, less axes {}, do not fit {} and offset_dims {}", to_string(sizes),
            to_string(collapsed), to_string(x.info()), to_string(offsets));
  }

  // Along any other axis, every block starts at zero.
  Integers moving = axis_range(0, x.rank());
  std::erase_if(moving,
                [&](int64_t axis) { return !corners.has(axis) || sizes[axis] == x.extent(axis); });
  const int64_t first = moving.empty() ? 0 : moving.front();
  const int64_t ahead = std::ranges::lower_bound(kept, first) - kept.begin();
  const Integers block = permuted(sizes, kept);
  const Integers shape = joined(joined(part(block, 0, ahead), corners.batch()), part(block, ahead));
  const Value blocks = product(shape) == 0 ? add_layer(Fill{shape}, {scalar_like(x, 0)})
                                           : gather_blocks(x, corners, sizes, first,
                                                           moving.empty() ? 0 : moving.back() + 1);
  const Integers places =
      joined(joined(part(offsets, 0, ahead), other_axes(offsets, rank)), part(offsets, ahead));
  return {transpose(reshape(blocks, shape), inverse(places))};
}

ScatterFunction scatter_function(std::optional<BinaryOperation> operation, DataType type) {
  if (!operation) return ScatterFunction::Update;
  const BinaryOperation found = on_numbers(*operation, type);
  if (found == BinaryOperation::Add) return ScatterFunction::Add;
  if (found == BinaryOperation::Mul) return ScatterFunction::Mul;
  return found == BinaryOperation::Minimum ? ScatterFunction::Min : ScatterFunction::Max;
}

/// Scatters `updates` [n, width] to `rows` [n, 1] of `table`, but only those that are `inside`.
/// The others are made harmless, since a spare row for them would cost two copies of the table.
Value scatter_inside(ScatterFunction function, Value table, Value rows, Value inside,
                     Value updates) {
  const ScatterNd layer{function};
  if (function == ScatterFunction::Add || function == ScatterFunction::Mul) {
    const double neutral = function == ScatterFunction::Add ? 0 : 1;
    return add_layer(layer, {table, rows, where(inside, updates, neutral)});
  }
  // Each repeats the last update that is inside, or if there is none, writes back what is there.
  const int64_t count = rows.extent(0);
  const Value is_inside = reshape(inside, {count});
  const Value own = iota(table.graph(), count, 0, rows.type());
  const Value last = reduce(ReduceOperation::Max, where(is_inside, own, -1), {0});
  const Value stand_in = gather(rows, last, 0);
  const Value values = where(last < 0, gather(table, stand_in, 0), gather(updates, last, 0));
  return add_layer(layer, {table, where(inside, rows, stand_in), where(inside, updates, values)});
}

/// The part of a block that lies outside the operand is dropped.
Values stablehlo_scatter(Site& site) {
  site.pass_over("indices_are_sorted");
  site.pass_over("unique_indices");
  const DataType type = site.in(0).type();
  const ScatterFunction function = scatter_function(combiner_of(site), type);
  const Value x = as_numbers(site.in(0));
  const Value updates = as_numbers(site.in(2));
  const Corners corners(site, "scatter_dims_to_operand_dims");
  const Integers windows = axes_option(site, "update_window_dims", updates.rank());
  const Integers kept = other_axes(axes_option(site, "inserted_window_dims", x.rank()), x.rank());
  const Integers batch_axes = other_axes(windows, updates.rank());
  if (windows.size() != kept.size() || permuted(updates.shape(), batch_axes) != corners.batch()) {
    invalid("updates {} with windows along {} do not fit {} and indices {}",
            to_string(updates.info()), to_string(windows), to_string(x.info()),
            to_string(site.info(1)));
  }
  if (x.elements() == 0 || updates.elements() == 0) return {site.in(0)};
  Integers sizes(x.rank(), 1);
  for (size_t i = 0; i < kept.size(); ++i) sizes[kept[i]] = updates.extent(windows[i]);

  int64_t last = x.rank();
  while (last > 1 && !corners.has(last - 1) && sizes[last - 1] == x.extent(last - 1)) --last;
  if (last == 0) refuse("its operand is a scalar");
  Value rows;
  Value inside;
  for (int64_t axis = 0; axis < last; ++axis) {
    const Value wanted = corners.covered(corners.along(axis), sizes[axis]);
    const Value indices = clamp(wanted, 0, static_cast<double>(x.extent(axis) - 1));
    rows = with_axis(corners, rows, x.extent(axis), indices);
    const Value fits = equal(indices, wanted);
    inside = corners.in_column(inside.is_present() ? both(inside, fits) : fits);
  }
  const int64_t count = rows.elements();
  const int64_t width = product(part(sizes, last));
  const Value result =
      scatter_inside(function, reshape(x, {x.elements() / width, width}), reshape(rows, {count, 1}),
                     reshape(inside, {count, 1}),
                     reshape(transpose(updates, joined(batch_axes, windows)), {count, width}));
  return {cast(reshape(result, x.shape()), type)};
}

Values stablehlo_pad(Site& site) {
  const Value x = as_numbers(site.in(0));
  const Value filler = as_scalar(as_numbers(site.in(1)), "the padding value");
  Integers steps = per_axis_option(site, "interior_padding", x.rank(), 0, 0);
  for (int64_t& step : steps) ++step;
  const Integers before = per_axis_option(site, "edge_padding_low", x.rank(), INT32_MIN, 0);
  const Integers after = per_axis_option(site, "edge_padding_high", x.rank(), INT32_MIN, 0);
  return {cast(spaced_and_padded(x, steps, before, after, filler), site.in(0).type())};
}

constexpr Needs kAllExtents{.extents = Extents::All};

constexpr Translator kStablehloIndexingTranslators[] = {
    {"STABLEHLO_GATHER", stablehlo_gather, kAllExtents},
    {"STABLEHLO_PAD", stablehlo_pad, kAllExtents},
    {.name = "STABLEHLO_SCATTER",
     .convert = stablehlo_scatter,
     .needs = kAllExtents,
     .subgraphs = {"update_computation_subgraph_index"}},
};

}  // namespace

std::span<const Translator> stablehlo_indexing_translators() {
  return kStablehloIndexingTranslators;
}

}  // namespace lamina::tflite
