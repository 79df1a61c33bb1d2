#include "lamina/layers/movement.h"

#include <algorithm>

#include "core/strings.h"
#include "graph/empty_parts.h"
#include "graph/open_layers.h"
#include "layers/extents.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

void require_length(size_t found, size_t length, std::string_view what) {
  if (found != length) invalid("{} has {} entries instead of {}", what, found, length);
}

Values translate_transpose(const Operator& op) {
  if (op.has("perm")) return {transpose(op[0], op.integers("perm"))};
  const Integers axes = axis_range(0, op[0].rank());
  return {transpose(op[0], {axes.rbegin(), axes.rend()})};
}

Values translate_concat(const Operator& op) {
  return {concat_despite_empty(op.inputs(), op.integer("axis"))};
}

Values translate_split(const Operator& op) {
  const int32_t axis = op[0].axis(op.integer("axis", 0));
  if (op.has(1) && !op[1].is_constant()) {
    std::vector<Declared> pieces(op.output_count(), {op[0].type(), op[0].dims()});
    for (Declared& piece : pieces) piece.dims[axis] = unknown_dim(op.graph());
    throw NeedsNumber(std::move(pieces));
  }
  Integers sizes = op.integers(1, "split");
  if (sizes.empty()) {
    const auto pieces = static_cast<int64_t>(op.output_count());
    if (pieces == 0 || op.integer("num_outputs", pieces) != pieces) {
      invalid("num_outputs is {}, but it has {} outputs", op.integer("num_outputs", 1), pieces);
    }
    int64_t left = op[0].extent(axis);
    const int64_t size = divide_rounding_up(left, pieces);
    for (; std::ssize(sizes) < pieces; left -= sizes.back()) sizes.push_back(std::min(size, left));
  }
  require_length(sizes.size(), op.output_count(), "split");
  return split(op[0], axis, sizes);
}

/// Whether the bounds keep all of an axis, however long it is.
bool keeps_whole(Dim begin, Dim end, int64_t step, Dim extent) {
  const bool passes_end = end.is_number() && extent.is_number() &&
                          end.number_or_unknown() >= extent.number_or_unknown();
  return begin == 0 && step == 1 && (end == extent || end == INT64_MAX || passes_end);
}

Values translate_slice(const Operator& op) {
  const Value x = op[0];
  const auto bounds = [&](size_t slot, std::string_view name) {
    return op.has(slot) ? op[slot] : vector_of(op.graph(), op.integers(name));
  };
  const Value starts = bounds(1, "starts");
  const Value ends = bounds(2, "ends");
  const auto count = static_cast<size_t>(starts.elements());
  const bool has_axes = op.has(3) || op.has("axes");
  const Integers axes =
      resolve_axes(has_axes ? op.integers(3, "axes") : axis_range(0, starts.elements()), x.rank());
  const Integers steps = op.has(4) ? op[4].integers() : Integers(count, 1);
  const Dims first = starts.listed();
  const Dims last = ends.listed();
  require_length(last.size(), count, "ends");
  require_length(axes.size(), count, "axes");
  require_length(steps.size(), count, "steps");

  OpenSlice layer{"Slice"};
  const bool has_fixed_bounds = starts.is_constant() && ends.is_constant();
  bool is_whole = true;
  bool is_known = has_fixed_bounds;
  Integers begins;
  Integers limits;
  for (size_t i = 0; i < count; ++i) {
    const bool is_kept = keeps_whole(first[i], last[i], steps[i], x.dim(axes[i]));
    // Converters list every axis. One that is left out keeps its extent beside a free one.
    if (is_kept && has_fixed_bounds) continue;
    layer.axes.push_back({static_cast<size_t>(axes[i]), steps[i]});
    begins.push_back(first[i].number_or_unknown());
    limits.push_back(last[i].number_or_unknown());
    is_whole = is_whole && is_kept;
    is_known = is_known && x.dim(axes[i]).is_number();
  }
  if (is_whole) return {x};
  if (is_known) return {{op.graph(), add_slice(layer, begins, limits, op.graph(), x.id())}};
  if (!has_fixed_bounds) return {add_layer(std::move(layer), {x, starts, ends})};
  return {add_layer(std::move(layer),
                    {x, vector_of(op.graph(), begins), vector_of(op.graph(), limits)})};
}

Value pad_value(const Operator& op) {
  if (op.has(2) && op[2].elements() != 0) {
    return op[2].is_constant() && op[2].real() == 0 ? Value() : op[2];
  }
  const float value = op.real("value", 0);
  return value == 0 ? Value() : scalar(op.graph(), op[0].type(), value);
}

[[noreturn]] void postpone_pad(const Operator& op, const Integers& axes) {
  const Dims pads = op[1].listed();
  require_length(pads.size(), 2 * axes.size(), "pads");
  Dims dims = op[0].dims();
  for (size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] != 0 || pads[axes.size() + i] != 0) dims[axes[i]] = unknown_dim(op.graph());
  }
  postpone(op[0].type(), dims);
}

Values translate_pad(const Operator& op) {
  constexpr std::array kModes = {PadMode::Constant, PadMode::Reflect, PadMode::Edge, PadMode::Wrap};
  Value x = op[0];
  const Integers axes =
      op.has(3) ? resolve_axes(op[3].integers(), x.rank()) : axis_range(0, x.rank());
  const auto cuts = [](int64_t amount) { return amount < 0; };
  if (!op.is_bound() && op.has(1) &&
      (!op[1].is_constant() || std::ranges::any_of(op[1].integers(), cuts)))
    postpone_pad(op, axes);
  const Integers pads = op.integers(1, "pads");
  require_length(pads.size(), 2 * axes.size(), "pads");
  const Integers zeros(x.rank());
  Pad layer{zeros, zeros, kModes[op.choice("mode", {"constant", "reflect", "edge", "wrap"})]};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    layer.before[axis] = pads[i];
    layer.after[axis] = pads[axes.size() + i];
    if (!cuts(layer.before[axis]) && !cuts(layer.after[axis])) continue;
    const int64_t extent = x.extent(axis);
    const int64_t total = checked_add(checked_add(extent, pads[i]), pads[axes.size() + i]);
    if (total < 0)
      invalid("pads {} cut more than {} has", to_string(pads), to_string(op[0].info()));
    // A negative amount cuts cells off, and may reach into the other side's padding.
    const int64_t cut = -std::clamp<int64_t>(pads[i], -extent, 0);
    layer.before[axis] = std::clamp<int64_t>(pads[i], 0, total);
    x = slice(x, axis, cut, std::min(extent - cut, total - layer.before[axis]));
    layer.after[axis] = total - layer.before[axis] - x.extent(axis);
  }
  if (layer.before == zeros && layer.after == zeros) return {x};
  return {add_layer(layer, {x, layer.mode == PadMode::Constant ? pad_value(op) : Value()})};
}

Values center_crop_pad(const Operator& op) {
  Value x = op[0];
  const Integers sizes = op[1].integers();
  const Integers axes = op.has("axes") ? op.integers("axes") : axis_range(0, x.rank());
  require_length(sizes.size(), axes.size(), "shape");
  for (size_t i = 0; i < axes.size(); ++i) {
    if (sizes[i] < 0) invalid("shape is {}", to_string(sizes));
    const int64_t growth = sizes[i] - x.extent(axes[i]);
    x = growth < 0 ? slice(x, axes[i], -growth / 2, sizes[i])
                   : pad(x, axes[i], growth / 2, growth - (growth / 2));
  }
  return {x};
}

Values tile(const Operator& op) {
  if (op[1].is_constant()) return {add_layer(Tile{op[1].integers()}, {op[0]})};
  const Dims repeats = op[1].listed();
  Dims dims = op[0].dims();
  require_length(repeats.size(), dims.size(), "repeats");
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] = product(op.graph(), {dims[axis], repeats[axis]});
  postpone(op[0].type(), dims);
}

Dims broadcast_dims(Graph& graph, Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (b[axis] == 1 || b[axis] == a[axis] || (a[axis].is_number() && a[axis] != 1)) continue;
    a[axis] = a[axis] == 1 || b[axis].is_number() ? b[axis] : unknown_dim(graph);
  }
  return a;
}

Values translate_expand(const Operator& op) {
  if (!op.is_bound()) {
    const Dims own = op[0].dims();
    const Dims wanted = op[1].listed();
    const auto keeps = [](Dim target, Dim extent) { return target == 1 || target == extent; };
    if (wanted.size() <= own.size() &&
        std::equal(wanted.rbegin(), wanted.rend(), own.rbegin(), keeps))
      return {op[0]};
    postpone(op[0].type(), broadcast_dims(op.graph(), own, wanted));
  }
  const Shape wanted(op[1].integers());
  if (!wanted.is_static()) invalid("shape is {}", to_string(op[1].integers()));
  const Shape shape = broadcast(op[0].info().shape, wanted);
  return {broadcast_to(op[0], {shape.begin(), shape.end()})};
}

/// The layers put a block's cell before the channel, as ONNX's mode DCR does.
bool is_channel_major(const Operator& op) { return op.choice("mode", {"DCR", "CRD"}) == 1; }

Values depth_to_space(const Operator& op) {
  const int32_t block = op.count("blocksize");
  Value x = op[0];
  if (is_channel_major(op) && x.extent(1) > 0) {
    const int64_t channels = divide_extent(x.extent(1), int64_t{block} * block, "the depth");
    x = add_layer(ChannelShuffle{checked_cast<int32_t>(channels, "the depth"), 1}, {x});
  }
  return {add_layer(DepthToSpace{block, Layout::ChannelsFirst}, {x})};
}

Values space_to_depth(const Operator& op) {
  const int32_t block = op.count("blocksize");
  const Value deep = add_layer(SpaceToDepth{block, Layout::ChannelsFirst}, {op[0]});
  if (!is_channel_major(op)) return {deep};
  return {add_layer(ChannelShuffle{checked_cast<int32_t>(int64_t{block} * block, "a block"), 1},
                    {deep})};
}

constexpr Translator kMovementTranslators[] = {
    {"CenterCropPad", center_crop_pad, "input_data $shape", "axes"},
    {"Concat", translate_concat, "inputs...", "axis"},
    {"DepthToSpace", depth_to_space, "input", "blocksize mode"},
    {"Expand", translate_expand, "input $shape"},
    {"Pad", translate_pad, "data $pads constant_value $axes", "mode pads value"},
    {"Slice", translate_slice, "data $starts $ends $axes $steps", "starts ends axes"},
    {"SpaceToDepth", space_to_depth, "input", "blocksize mode"},
    {"Split", translate_split, "input $split", "axis split num_outputs"},
    {"Tile", tile, "input $repeats"},
    {"Transpose", translate_transpose, "data", "perm"},
};

}  // namespace

Integers resolve_axes(Integers axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(resolve_axis(axis, seen.size()));
    if (seen[axis]) invalid("axis {} is listed twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Translators movement_translators() { return kMovementTranslators; }

}  // namespace lamina::onnx
