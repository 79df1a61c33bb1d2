#include "lamina/layers/movement.h"

#include <algorithm>
#include <bitset>

#include "core/checked.h"
#include "core/strings.h"
#include "graph/open_layers.h"
#include "lamina/layers/control_flow.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "tflite/operators/pieces.h"
#include "tflite/operators/stablehlo.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values moved(Site& site, Layer layer) { return {add_layer(std::move(layer), {site.in(0)})}; }

/// The input's extents as the file sees them, without the axis that holds a complex number's parts.
Integers stated_extents(Site& site) {
  const Shape shape = site.shape(0, site.op().is_complex ? 1 : 0);
  return {shape.begin(), shape.end() - (site.op().is_complex ? 1 : 0)};
}

Values reshape_to(Site& site, Integers shape) {
  if (site.op().is_complex) shape.push_back(2);
  return moved(site, Reshape{std::move(shape)});
}

Values translate_reshape(Site& site) {
  const std::vector<double> option = site.list_option("new_shape");
  if (site.has(1) && site.shape(1).rank() == 1) return reshape_to(site, site.integers(1));
  // The first converters wrote a scalar's shape as [0].
  if (option.size() == 1 && option[0] == 0) return reshape_to(site, {});
  return reshape_to(site, {option.begin(), option.end()});
}

Values translate_squeeze(Site& site) {
  const Integers input = stated_extents(site);
  const std::vector<double> axes = site.list_option("squeeze_dims");
  std::vector<bool> is_dropped(input.size(), axes.empty());
  for (const double stated : axes) {
    const size_t axis = resolve_axis(static_cast<int64_t>(stated), input.size());
    if (input[axis] != 1) invalid("axis {} of {} does not have extent 1", axis, to_string(input));
    is_dropped[axis] = true;
  }
  Integers shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!is_dropped[axis] || input[axis] != 1) shape.push_back(input[axis]);
  }
  return reshape_to(site, shape);
}

Values expand_dims(Site& site) {
  Integers shape = stated_extents(site);
  const size_t axis = resolve_axis(site.integer(1), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return reshape_to(site, shape);
}

Values translate_transpose(Site& site) {
  Integers permutation = site.integers(1);
  for (int64_t& axis : permutation) {
    axis = static_cast<int64_t>(resolve_axis(axis, permutation.size()));
  }
  return moved(site, Transpose{permutation});
}

Values concatenation(Site& site) {
  return {activated(site, site.compute(Concat{site.option("axis")}, site.inputs()))};
}

Values pack(Site& site) { return {site.compute(Stack{site.option("axis")}, site.inputs())}; }

/// The number of pieces that `option` states, which must be the number of outputs.
size_t piece_count(Site& site, std::string_view option) {
  const size_t count = site.op().outputs.size();
  if (count == 0 || std::cmp_not_equal(site.option(option), count)) {
    invalid("{} is {}, but it has {} outputs", option, site.option(option), count);
  }
  return count;
}

Values split(Site& site) {
  const size_t count = piece_count(site, "num_splits");
  const Shape shape = site.shape(1);
  const int64_t size = divide_extent(shape[resolve_axis(site.axis(0), shape.rank())],
                                     static_cast<int64_t>(count), "the extent to split");
  return add_multi(Splitter{site.axis(0), Integers(count, size)}, {site.in(1)});
}

Values split_v(Site& site) {
  piece_count(site, "num_splits");
  return add_multi(Splitter{site.axis(2), site.integers(1)}, {site.in(0)});
}

Values unpack(Site& site) {
  Integers shape = site.in(0).shape();
  const int32_t axis = site.option("axis");
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(resolve_axis(axis, shape.size())));
  Values pieces = add_multi(Splitter{axis, Integers(piece_count(site, "num"), 1)}, {site.in(0)});
  for (Value& piece : pieces) piece = reshape(piece, shape);
  return pieces;
}

/// Bounds that are not constant come from the run only if the input's shape is fixed. Otherwise
/// they may follow from it, and are better waited for: the file says more of the output than a
/// layer can.
size_t static_rank(Site& site) { return site.in(0).shape().size(); }

Values translate_slice(Site& site) {
  if (!site.in(1).is_constant() || !site.in(2).is_constant()) {
    OpenSlice layer{site.op().type};
    for (size_t axis = 0; axis < static_rank(site); ++axis)
      layer.axes.push_back({.axis = axis, .bound = OpenSlice::Bound::Size});
    return {add_layer(std::move(layer), site.inputs())};
  }
  return moved(site, Slice{site.integers(1), site.integers(2)});
}

/// Under the option `offset`, an end counts from where its axis starts once that is clamped.
StridedSlice with_absolute_ends(StridedSlice layer, const Shape& input) {
  StridedSlice unbounded = layer;
  unbounded.end_mask = -1;
  const Slicing starts = resolve_slicing(unbounded, input);
  const std::bitset<32> is_ellipsis(static_cast<uint32_t>(layer.ellipsis_mask));
  const std::bitset<32> is_new(static_cast<uint32_t>(layer.new_axis_mask));
  size_t unnamed = input.rank();
  for (size_t entry = 0; entry < layer.end.size(); ++entry) {
    if (!is_ellipsis[entry] && !is_new[entry]) --unnamed;
  }
  for (size_t entry = 0, axis = 0; entry < layer.end.size(); ++entry) {
    if (is_ellipsis[entry]) {
      axis += unnamed;
    } else if (!is_new[entry]) {
      const int64_t end = checked_add(layer.end[entry], starts.axes[axis++].start);
      // A negative end would count from the back, but this one lies before the front.
      layer.end[entry] = end < 0 ? INT64_MIN : end;
    }
  }
  return layer;
}

/// The plain forms of a strided slice whose bounds a run supplies.
Values open_strided_slice(Site& site) {
  const Integers strides = site.integers(3);
  if (site.option("ellipsis_mask") != 0 || site.option("new_axis_mask") != 0 ||
      site.flag("offset") || strides.size() > static_rank(site) ||
      !std::ranges::all_of(strides, [](int64_t step) { return step > 0; }))
    throw NeedsNumber();
  OpenSlice layer{site.op().type};
  const auto has = [&](std::string_view mask, size_t axis) {
    return ((site.option(mask) >> axis) & 1) != 0;
  };
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const auto bound =
        has("shrink_axis_mask", axis) ? OpenSlice::Bound::Index : OpenSlice::Bound::Range;
    layer.axes.push_back(
        {axis, strides[axis], bound, has("begin_mask", axis), has("end_mask", axis)});
  }
  const Value cut = add_layer(std::move(layer), {site.in(0), site.in(1), site.in(2)});
  Dims dims = cut.dims();
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (has("shrink_axis_mask", axis)) dims.erase(dims.begin() + static_cast<ptrdiff_t>(axis));
  }
  return {reshape_as(cut, dims)};
}

Values strided_slice(Site& site) {
  if (!site.in(1).is_constant() || !site.in(2).is_constant()) return open_strided_slice(site);
  const StridedSlice layer{site.integers(1),
                           site.integers(2),
                           site.integers(3),
                           site.option("begin_mask"),
                           site.option("end_mask"),
                           site.option("shrink_axis_mask"),
                           site.option("ellipsis_mask"),
                           site.option("new_axis_mask")};
  if (!site.flag("offset")) return moved(site, layer);
  // Only this form has to wait for the input's extents.
  const auto cut = [layer](Graph& graph,
                           std::span<const TensorId> inputs) -> std::vector<TensorId> {
    return {graph.add(with_absolute_ends(layer, graph.info(inputs[0]).shape), {inputs[0]})};
  };
  return {add_layer(Deferred{site.op().type, {}, {site.output()}, cut}, {stored_input(site, 0)})};
}

struct Margins {
  Integers before;
  Integers after;
};

/// From an input [N, 2].
Margins margins(Site& site, size_t slot) {
  if (const Shape shape = site.shape(slot, 2, 2); shape.back() != 2) {
    invalid("input {} has shape {}; pairs are expected", slot, to_string(shape));
  }
  const Integers pairs = site.integers(slot);
  Margins result;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    result.before.push_back(pairs[i]);
    result.after.push_back(pairs[i + 1]);
  }
  return result;
}

Values translate_pad(Site& site) {
  const auto [before, after] = margins(site, 1);
  return {add_layer(Pad{before, after}, {stored_input(site, 0), site.optional(2)})};
}

Values mirror_pad(Site& site) {
  const int32_t mode = site.option("mode");
  if (mode != 0 && mode != 1) refuse("its mode is {}", mode);
  const auto [before, after] = margins(site, 1);
  return moved(site, Pad{before, after, mode == 0 ? PadMode::Reflect : PadMode::Symmetric});
}

/// Follows each cell with padding, then cuts off what follows the last.
Values dilate(Site& site) {
  const Integers dilations = site.integers(1);
  const Integers none(site.shape(0, dilations.size(), dilations.size()).rank());
  for (const int64_t dilation : dilations) {
    if (dilation < 1) invalid("a dilation is {}; at least 1 is expected", dilation);
  }
  return {spaced_and_padded(site.in(0), dilations, none, none, site.in(2))};
}

Values reverse_v2(Site& site) { return moved(site, ReverseV2{site.integers(1)}); }

Values tile(Site& site) { return moved(site, Tile{site.integers(1)}); }

Values translate_broadcast_to(Site& site) { return moved(site, BroadcastTo{site.integers(1)}); }

template <class Descriptor>
Values move_blocks(Site& site) {
  return moved(site, Descriptor{site.option("block_size")});
}

template <class Descriptor>
Values move_batches(Site& site) {
  const auto [before, after] = margins(site, 2);
  return {add_layer(Descriptor{site.integers(1), before, after}, {stored_input(site, 0)})};
}

constexpr Translator kMovementTranslators[] = {
    {"BATCH_TO_SPACE_ND", move_batches<BatchToSpaceNd>, {.values = {1, 2}}},
    {"BROADCAST_TO", translate_broadcast_to, {.values = {1}, .lists_extents = true}},
    {"CONCATENATION", concatenation},
    {"DEPTH_TO_SPACE", move_blocks<DepthToSpace>},
    {"DILATE", dilate, {{1}, Extents::All}},
    {.name = "EXPAND_DIMS",
     .convert = expand_dims,
     .needs = {{1}, Extents::All},
     .takes_complex = true},
    {"MIRROR_PAD", mirror_pad, {.values = {1}}},
    {"PACK", pack},
    {"PAD", translate_pad, {.values = {1}}},
    {"PADV2", translate_pad, {.values = {1}}},
    {.name = "RESHAPE",
     .convert = translate_reshape,
     .needs = {.values = {1}, .lists_extents = true},
     .takes_complex = true},
    {"REVERSE_V2", reverse_v2, {.values = {1}}},
    {"SLICE", translate_slice, {.values = {1, 2}, .can_leave_values = true}},
    {"SPACE_TO_BATCH_ND", move_batches<SpaceToBatchNd>, {.values = {1, 2}}},
    {"SPACE_TO_DEPTH", move_blocks<SpaceToDepth>},
    {"SPLIT", split, {{0}, Extents::All}},
    {"SPLIT_V", split_v, {.values = {1, 2}}},
    {.name = "SQUEEZE",
     .convert = translate_squeeze,
     .needs = {.extents = Extents::All},
     .takes_complex = true},
    {"STRIDED_SLICE", strided_slice, {.values = {1, 2, 3}, .can_leave_values = true}},
    {"TILE", tile, {.values = {1}}},
    {"TRANSPOSE", translate_transpose, {.values = {1}}},
    {"UNPACK", unpack, {.extents = Extents::All}},
};

}  // namespace

std::span<const Translator> movement_translators() { return kMovementTranslators; }

}  // namespace lamina::tflite
