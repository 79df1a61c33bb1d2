#include "lamina/layers/movement.h"

#include <algorithm>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

void move(Draft& draft, const Layer& layer, const Shape& shape) {
  draft.add_multi(layer, {draft.input(shape, anything())});
}

void reshape(Draft& draft) {
  const Shape shape = draft.shape();
  std::vector<int64_t> target;
  for (const int64_t axis : draft.permutation(shape.rank())) {
    if (target.empty() || draft.flip()) target.push_back(1);
    target.back() *= shape[static_cast<size_t>(axis)];
  }
  if (draft.one_in(4)) target.push_back(1);
  if (!target.empty() && shape.elements() > 0 && draft.flip())
    target[draft.below(target.size())] = -1;
  move(draft, Reshape{target}, shape);
}

template <class Reordering>
void reorder(Draft& draft) {
  const Shape shape = draft.shape(draft.one_in(8) ? 0 : 2);
  move(draft, Reordering{draft.permutation(shape.rank())}, shape);
}

/// Joins tensors that are all quantised alike, or each in its own way.
void join_inputs(Draft& draft, const Layer& layer, const std::vector<Shape>& shapes) {
  const bool are_alike = draft.flip();
  const TensorInfo first = draft.describe(draft.kind(), shapes[0]);
  std::vector<TensorId> inputs{draft.input_of(first, anything())};
  for (const Shape& shape : std::span(shapes).subspan(1)) {
    inputs.push_back(are_alike ? draft.operand_of(first.with_shape(shape), anything())
                               : draft.operand(shape, anything()));
  }
  are_alike ? draft.add(layer, inputs) : draft.compute(layer, inputs);
}

void concat(Draft& draft) {
  const Shape shape = draft.shape(1);
  const size_t axis = draft.flip() ? shape.rank() - 1 : draft.below(shape.rank());
  std::vector<Shape> shapes(1 + draft.below(4), shape);
  for (Shape& other : std::span(shapes).subspan(1)) other[axis] = draft.between(0, shape[axis] + 2);
  join_inputs(draft, Concat{draft.spelled(axis, shape.rank())}, shapes);
}

void stack(Draft& draft) {
  const Shape shape = draft.shape(0, 5);
  const Stack layer{draft.spelled(draft.below(shape.rank() + 1), shape.rank() + 1)};
  join_inputs(draft, layer, std::vector<Shape>(1 + draft.below(4), shape));
}

void splitter(Draft& draft) {
  const Shape shape = draft.shape(1);
  const size_t axis = draft.below(shape.rank());
  Splitter layer{draft.spelled(axis, shape.rank()), {shape[axis]}};
  for (size_t cuts = draft.below(4); cuts > 0; --cuts) {
    const int64_t rest = draft.between(0, layer.sizes.back());
    layer.sizes.back() -= rest;
    layer.sizes.push_back(rest);
  }
  if (draft.flip()) layer.sizes[draft.below(layer.sizes.size())] = -1;
  move(draft, layer, shape);
}

void slice(Draft& draft) {
  const Shape shape = draft.shape();
  Slice layer;
  for (const int64_t extent : shape) {
    const int64_t begin = draft.flip() ? 0 : draft.between(0, extent * 2 / 3);
    const int64_t rest = extent - begin;
    layer.begin.push_back(begin);
    layer.size.push_back(draft.flip() ? -1
                                      : draft.between(draft.one_in(16) ? 0 : (rest + 1) / 2, rest));
  }
  move(draft, layer, shape);
}

/// Adds an entry that slices an axis of `extent`, mostly in a way that leaves something.
void add_range(Draft& draft, StridedSlice& layer, int64_t extent) {
  const int32_t bit = 1 << layer.begin.size();
  const int64_t stride = draft.pick({1, 1, 1, 2, 3, -1, -2});
  int64_t begin = draft.between(0, extent / 2);
  int64_t end = draft.between(extent / 2 + 1, extent + 2);
  if (stride < 0) std::swap(begin, end);
  if (draft.one_in(4) && begin < extent) begin -= extent;
  if (draft.one_in(4) && end < extent) end -= extent;
  if (draft.one_in(3)) layer.begin_mask |= bit;
  if (draft.one_in(3)) layer.end_mask |= bit;
  layer.begin.push_back(begin);
  layer.end.push_back(end);
  layer.strides.push_back(stride);
}

void add_marked(StridedSlice& layer, int32_t& mask, int64_t index = 0) {
  mask |= 1 << layer.begin.size();
  layer.begin.push_back(index);
  layer.end.push_back(index + 1);
  layer.strides.push_back(1);
}

void strided_slice(Draft& draft) {
  const Shape shape = draft.shape();
  StridedSlice layer;
  for (size_t axis = 0; axis < shape.rank();) {
    if (layer.ellipsis_mask == 0 && draft.one_in(12)) break;
    if (layer.ellipsis_mask == 0 && draft.one_in(8)) {
      add_marked(layer, layer.ellipsis_mask);
      axis += draft.below(shape.rank() - axis + 1);
    } else if (layer.new_axis_mask == 0 && draft.one_in(8)) {
      add_marked(layer, layer.new_axis_mask);
    } else if (const int64_t extent = shape[axis++]; extent > 0 && draft.one_in(8)) {
      add_marked(layer, layer.shrink_axis_mask, draft.between(-extent, extent - 1));
    } else {
      add_range(draft, layer, extent);
    }
  }
  move(draft, layer, shape);
}

void pad(Draft& draft) {
  const Shape shape = draft.shape();
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.rank() && axes.size() < 3; ++axis) {
    if (!draft.one_in(3)) axes.push_back(axis);
  }
  add_pad(draft, draft.input(shape, anything()), axes);
}

void reverse(Draft& draft) {
  const Shape shape = draft.shape();
  ReverseV2 layer;
  for (const int64_t axis : draft.permutation(shape.rank())) {
    if (draft.flip()) layer.axes.push_back(draft.spelled(static_cast<size_t>(axis), shape.rank()));
  }
  move(draft, layer, shape);
}

void tile(Draft& draft) {
  Shape shape = draft.shape();
  Tile layer;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    layer.multiples.push_back(draft.one_in(40) ? 0 : draft.pick({1, 1, 2, 3}));
    if (shape[axis] > 3) shape[axis] /= std::max<int64_t>(layer.multiples.back(), 1);
  }
  move(draft, layer, shape);
}

void broadcast_to(Draft& draft) {
  const Shape shape = draft.shape();
  move(draft, BroadcastTo{to_vector(shape)}, draft.part_of(shape));
}

void channel_shuffle(Draft& draft) {
  Shape shape = draft.filled_shape(1);
  const size_t axis = draft.flip() ? shape.rank() - 1 : draft.below(shape.rank());
  const ChannelShuffle layer{draft.small(1, 4), draft.spelled(axis, shape.rank())};
  shape[axis] = (shape[axis] / layer.groups + 1) * layer.groups;
  move(draft, layer, shape);
}

void space_to_depth(Draft& draft) {
  const SpaceToDepth layer{draft.small(1, 3), any_layout(draft)};
  Shape shape = image_shape(draft, layer.layout);
  for (size_t axis = 0; axis < 2; ++axis) {
    int64_t& extent = shape[spatial_axis(axis, layer.layout)];
    extent = (extent / layer.block + 1) * layer.block;
  }
  move(draft, layer, shape);
}

void depth_to_space(Draft& draft) {
  const DepthToSpace layer{draft.small(1, 3), any_layout(draft)};
  const int64_t channels = draft.extent(17) * layer.block * layer.block;
  move(draft, layer, image_shape(draft, layer.layout, 2, channels));
}

void space_to_batch(Draft& draft) {
  SpaceToBatchNd layer{.layout = any_layout(draft)};
  const Shape shape = image_shape(draft, layer.layout, draft.pick<size_t>({1, 2, 2, 3}));
  for (size_t axis = 0; axis + 2 < shape.rank(); ++axis) {
    const int64_t block = layer.block.emplace_back(draft.between(1, 3));
    const int64_t padded = shape[spatial_axis(axis, layer.layout)] +
                           layer.pad_before.emplace_back(draft.between(0, 2));
    layer.pad_after.push_back((block - padded % block) % block + (draft.one_in(4) ? block : 0));
  }
  move(draft, layer, shape);
}

void batch_to_space(Draft& draft) {
  BatchToSpaceNd layer{.layout = any_layout(draft)};
  Shape shape = image_shape(draft, layer.layout, draft.pick<size_t>({1, 2, 2, 3}));
  for (size_t axis = 0; axis + 2 < shape.rank(); ++axis) {
    const int64_t block = layer.block.emplace_back(draft.between(1, 3));
    int64_t& extent = shape[spatial_axis(axis, layer.layout)];
    extent = extent / block + 1;
    shape[0] *= block;
    const int64_t most = std::min<int64_t>((extent * block - 1) / 2, 2);
    layer.crop_before.push_back(draft.between(0, most));
    layer.crop_after.push_back(draft.between(0, most));
  }
  move(draft, layer, shape);
}

}  // namespace

TensorId add_pad(Draft& draft, TensorId input, const std::vector<size_t>& axes) {
  const TensorInfo info = draft.info(input);
  const std::vector<int64_t> none(info.shape.rank());
  Pad layer{none, none,
            draft.flip() || info.elements() == 0 ? PadMode::Constant : draft.any<PadMode>()};
  for (const size_t axis : axes) {
    int64_t most = 2;
    if (layer.mode == PadMode::Reflect) most = std::min(most, info.shape[axis] - 1);
    if (layer.mode == PadMode::Symmetric) most = std::min(most, info.shape[axis]);
    layer.before[axis] = draft.between(0, most);
    layer.after[axis] = draft.between(0, most);
  }
  if (layer.mode != PadMode::Constant || !draft.one_in(3)) return draft.add(layer, {input});
  return draft.add(layer, {input, draft.operand_of(info.with_shape({}))});
}

void add_movement_generators(GeneratorTable& table) {
  table.add<Reshape>(kAll, reshape, moved_bound);
  table.add<Transpose>(kAll, reorder<Transpose>, moved_bound, 4);
  table.add<Permute>(kAll, reorder<Permute>, moved_bound);
  table.add<Concat>(kAll, concat, moved_bound, 4);
  table.add<Splitter>(kAll, splitter, moved_bound, 2);
  table.add<Stack>(kAll, stack, moved_bound);
  table.add<Slice>(kAll, slice, moved_bound);
  table.add<StridedSlice>(kAll, strided_slice, moved_bound, 3);
  table.add<Pad>(kAll, pad, moved_bound, 4);
  table.add<ReverseV2>(kAll, reverse, moved_bound);
  table.add<Tile>(kAll, tile, moved_bound);
  table.add<BroadcastTo>(kAll, broadcast_to, moved_bound);
  table.add<ChannelShuffle>(kAll, channel_shuffle, moved_bound);
  table.add<SpaceToDepth>(kAll, space_to_depth, moved_bound);
  table.add<DepthToSpace>(kAll, depth_to_space, moved_bound);
  table.add<SpaceToBatchNd>(kAll, space_to_batch, moved_bound);
  table.add<BatchToSpaceNd>(kAll, batch_to_space, moved_bound);
}

}  // namespace lamina::conformance
