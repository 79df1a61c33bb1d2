#include "lamina/layers/movement.h"

#include <algorithm>

#include "core/strings.h"
#include "layers/extents.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// Distinct axes of a tensor of `rank` axes, counted from the front.
Integers resolve_axes(Integers axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(resolve_axis(axis, seen.size()));
    if (seen[axis]) invalid("axis {} is listed twice", axis);
    seen[axis] = true;
  }
  return axes;
}

void require_length(const Integers& list, size_t length, std::string_view what) {
  if (list.size() != length) invalid("{} has {} entries instead of {}", what, list.size(), length);
}

Values translate_reshape(const Operator& op) {
  Integers shape = op[1].integers();
  for (size_t axis = 0; axis < shape.size() && !op.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = op[0].extent(static_cast<int64_t>(axis));
  }
  return {reshape(op[0], shape)};
}

Values flatten(const Operator& op) {
  const Value x = op[0];
  const int64_t given = op.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return {reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))})};
}

Values translate_squeeze(const Operator& op) {
  const Value x = op[0];
  const Integers axes = resolve_axes(op.integers(1, "axes"), x.rank());
  Integers shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x.extent(axis) != 1 : std::ranges::count(axes, axis) == 0) {
      shape.push_back(x.extent(axis));
    } else if (x.extent(axis) != 1) {
      invalid("axis {} of {} is not of extent 1", axis, to_string(x.info()));
    }
  }
  return {reshape(x, shape)};
}

Values translate_unsqueeze(const Operator& op) {
  Integers axes = op.integers(1, "axes");
  axes = resolve_axes(axes, op[0].rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Integers shape = op[0].shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {reshape(op[0], shape)};
}

Values translate_transpose(const Operator& op) {
  if (op.has("perm")) return {transpose(op[0], op.integers("perm"))};
  const Integers axes = axis_range(0, op[0].rank());
  return {transpose(op[0], {axes.rbegin(), axes.rend()})};
}

Values translate_concat(const Operator& op) { return {concat(op.inputs(), op.integer("axis"))}; }

Values split(const Operator& op) {
  const int32_t axis = op[0].axis(op.integer("axis", 0));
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
  require_length(sizes, op.output_count(), "split");
  return add_multi(Splitter{axis, sizes}, {op[0]});
}

struct Stride {
  int64_t begin;
  int64_t count;
  int64_t step;
};

Stride clamp_slice(int64_t start, int64_t end, int64_t step, int64_t extent) {
  if (step == 0) invalid("a step is zero");
  if (extent == 0) return {0, 0, 1};
  // Exporters write these for "to the end", in either direction, and ONNX Runtime reads them so.
  if (step < 0 && (end == INT32_MAX || end == INT64_MAX)) end = INT64_MIN;
  step = std::clamp(step, -extent, extent);
  const int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  const int64_t count = divide_rounding_up(distance, std::abs(step));
  return {count > 0 ? start : 0, count, count > 1 ? step : 1};
}

Values translate_slice(const Operator& op) {
  const Value x = op[0];
  const Integers starts = op.integers(1, "starts");
  const Integers ends = op.integers(2, "ends");
  const bool has_axes = op.has(3) || op.has("axes");
  const Integers axes =
      resolve_axes(has_axes ? op.integers(3, "axes") : axis_range(0, std::ssize(starts)), x.rank());
  const Integers steps = op.has(4) ? op[4].integers() : Integers(starts.size(), 1);
  require_length(ends, starts.size(), "ends");
  require_length(axes, starts.size(), "axes");
  require_length(steps, starts.size(), "steps");

  const Integers ones(x.rank(), 1);
  StridedSlice layer{Integers(x.rank()), x.shape(), ones};
  Integers sizes = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const auto [begin, count, step] = clamp_slice(starts[i], ends[i], steps[i], x.extent(axis));
    layer.begin[axis] = begin;
    layer.end[axis] = begin + (count * step);
    layer.strides[axis] = step;
    sizes[axis] = count;
    // A negative end would count from the back.
    if (layer.end[axis] < 0) layer.end_mask |= 1 << axis;
  }
  if (layer.strides != ones) return {add_layer(std::move(layer), {x})};
  return {sizes == x.shape() ? x : add_layer(Slice{layer.begin, sizes}, {x})};
}

Value pad_value(const Operator& op) {
  if (op.has(2) && op[2].elements() != 0) {
    return op[2].is_constant() && op[2].real() == 0 ? Value() : op[2];
  }
  const float value = op.real("value", 0);
  return value == 0 ? Value() : scalar(op.graph(), op[0].type(), value);
}

Values translate_pad(const Operator& op) {
  constexpr std::array kModes = {PadMode::Constant, PadMode::Reflect, PadMode::Edge, PadMode::Wrap};
  Value x = op[0];
  const Integers pads = op.integers(1, "pads");
  const Integers axes =
      op.has(3) ? resolve_axes(op[3].integers(), x.rank()) : axis_range(0, x.rank());
  require_length(pads, 2 * axes.size(), "pads");
  const Integers zeros(x.rank());
  Pad layer{zeros, zeros, kModes[op.choice("mode", {"constant", "reflect", "edge", "wrap"})]};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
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
  require_length(sizes, axes.size(), "shape");
  for (size_t i = 0; i < axes.size(); ++i) {
    if (sizes[i] < 0) invalid("shape is {}", to_string(sizes));
    const int64_t growth = sizes[i] - x.extent(axes[i]);
    x = growth < 0 ? slice(x, axes[i], -growth / 2, sizes[i])
                   : pad(x, axes[i], growth / 2, growth - (growth / 2));
  }
  return {x};
}

Values tile(const Operator& op) { return {add_layer(Tile{op[1].integers()}, {op[0]})}; }

Values translate_expand(const Operator& op) {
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
    {"Flatten", flatten, "input", "axis"},
    {"Pad", translate_pad, "data $pads constant_value $axes", "mode pads value"},
    {"Reshape", translate_reshape, "data $shape", "allowzero"},
    {"Slice", translate_slice, "data $starts $ends $axes $steps", "starts ends axes"},
    {"SpaceToDepth", space_to_depth, "input", "blocksize mode"},
    {"Split", split, "input $split", "axis split num_outputs"},
    {"Squeeze", translate_squeeze, "data $axes", "axes"},
    {"Tile", tile, "input $repeats"},
    {"Transpose", translate_transpose, "data", "perm"},
    {"Unsqueeze", translate_unsqueeze, "data $axes", "axes"},
};

}  // namespace

Translators movement_translators() { return kMovementTranslators; }

}  // namespace lamina::onnx
