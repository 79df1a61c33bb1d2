#include "numerics/movement_walks.h"

#include <span>

#include "lamina/layers/movement.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

/// To a dense tensor from these slices of `whole`.
Walk slice_walk(const Shape& whole, std::span<const AxisSlice> slices) {
  Shape part;
  int64_t origin = 0;
  for (size_t axis = 0; axis < whole.rank(); ++axis) {
    part.push_back(slices[axis].count);
    origin += slices[axis].start * stride_of(whole, axis);
  }
  Walk walk({0, origin});
  for (size_t axis = 0; axis < whole.rank(); ++axis) {
    walk.loop(part[axis], {stride_of(part, axis), slices[axis].step * stride_of(whole, axis)});
  }
  return walk;
}

/// To `part` from its place in `whole`, which is `corner`.
Walk box_walk(const Shape& part, const Shape& whole, std::span<const int64_t> corner) {
  std::vector<AxisSlice> slices;
  for (const int64_t extent : part) slices.push_back({.count = extent});
  for (size_t i = 0; i < corner.size(); ++i) slices[i].start = corner[i];
  return slice_walk(whole, slices);
}

/// To `deep` from `space`. The position within a block becomes the major part of the channel.
template <class Blocked>
Walk depth_walk(const Blocked& layer, const TensorInfo& deep, const TensorInfo& space) {
  const size_t first = first_spatial_axis(layer.layout);
  const size_t channel = layer.layout == Layout::ChannelsLast ? 3 : 1;
  int64_t cell_stride = deep.shape[channel] * stride_of(deep.shape, channel);
  Walk walk;
  for (size_t axis = 0; axis < space.shape.rank(); ++axis) {
    const int64_t cells = axis == first || axis == first + 1 ? layer.block : 1;
    const int64_t stride = stride_of(space.shape, axis);
    cell_stride /= cells;
    walk.loop(space.shape[axis] / cells, {stride_of(deep.shape, axis), cells * stride});
    walk.loop(cells, {cell_stride, stride});
  }
  return walk;
}

/// To `batches` from `image`, with the layer's block and padding.
struct Batching {
  const Shape& batches;
  const Shape& image;
  size_t first_axis;
  std::span<const int64_t> block;
  std::span<const int64_t> before;

  std::vector<Walk> walks() const {
    std::vector<Walk> found;
    if (image.elements() > 0) add(found, 0, batches.elements(), {}, {});
    return found;
  }

  /// Along each axis the image may cover the end of a block, whole blocks, and the start of one.
  /// Each choice of these is a walk. `cell_stride` lies between the last axis's cells.
  void add(std::vector<Walk>& found, size_t axis, int64_t cell_stride, const Offsets& origin,
           std::vector<Walk::Loop> loops) const {
    if (axis == image.rank()) {
      Walk& walk = found.emplace_back(origin);
      for (const Walk::Loop& loop : loops) walk.loop(loop.count, loop.strides);
      return;
    }
    const bool is_blocked = axis >= first_axis && axis - first_axis < block.size();
    const int64_t cells = is_blocked ? block[axis - first_axis] : 1;
    const int64_t padding = is_blocked ? before[axis - first_axis] : 0;
    const int64_t to = stride_of(batches, axis);
    const int64_t from = stride_of(image, axis);
    cell_stride /= cells;
    loops.resize(loops.size() + 2);
    for (int64_t done = 0; done < image[axis];) {
      const int64_t cell = (padding + done) % cells;
      const int64_t width = std::min(cells - cell, image[axis] - done);
      const int64_t blocks = width == cells ? (image[axis] - done) / cells : 1;
      loops[loops.size() - 2] = {blocks, {to, cells * from}};
      loops.back() = {width, {cell_stride, from}};
      const int64_t start = ((padding + done) / cells * to) + (cell * cell_stride);
      add(found, axis + 1, cell_stride, {origin[0] + start, origin[1] + (done * from)}, loops);
      done += blocks * width;
    }
  }
};

/// To `whole` from each of the pieces that lie side by side along axis `joined`.
std::vector<Walk> join_walks(const Shape& whole, size_t joined, std::span<const int64_t> extents) {
  const int64_t inner = stride_of(whole, joined);
  std::vector<Walk> walks;
  int64_t start = 0;
  for (const int64_t extent : extents) {
    walks.emplace_back(Offsets{start * inner})
        .loop(whole.elements(0, joined), {whole[joined] * inner, extent * inner})
        .loop(extent * inner, {1, 1});
    start += extent;
  }
  return walks;
}

}  // namespace

Walk transpose_walk(const Operation& operation) {
  const Shape& input = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  const std::vector<size_t> sources = source_axes(operation.as<Transpose>(), input.rank());
  Walk walk;
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    walk.loop(output[axis], {stride_of(output, axis), stride_of(input, sources[axis])});
  }
  return walk;
}

Walk slicing_walk(const Operation& operation) {
  const Layer& layer = operation.layer();
  const Shape& input = operation.input(0).shape;
  const Slicing slicing = layer.is<Slice>() ? resolve_slicing(layer.as<Slice>(), input)
                          : layer.is<ReverseV2>()
                              ? resolve_slicing(layer.as<ReverseV2>(), input)
                              : resolve_slicing(layer.as<StridedSlice>(), input);
  return slice_walk(input, slicing.axes);
}

Walk tile_walk(const Operation& operation) {
  const Shape& input = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  Walk walk;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t stride = stride_of(output, axis);
    walk.loop(output[axis] / input[axis], {input[axis] * stride, 0});
    walk.loop(input[axis], {stride, stride_of(input, axis)});
  }
  return walk;
}

Walk shuffle_walk(const Operation& operation) {
  const auto& layer = operation.as<ChannelShuffle>();
  const Shape& shape = operation.output().shape;
  const size_t axis = resolve_axis(layer.axis, shape.rank());
  const int64_t size = shape[axis] / layer.groups;
  const int64_t inner = stride_of(shape, axis);
  return Walk()
      .loop(shape.elements(0, axis), {shape[axis] * inner, shape[axis] * inner})
      .loop(size, {layer.groups * inner, inner})
      .loop(layer.groups, {inner, size * inner})
      .loop(inner, {1, 1});
}

Walk space_to_depth_walk(const Operation& operation) {
  return depth_walk(operation.as<SpaceToDepth>(), operation.output(), operation.input(0));
}

Walk depth_to_space_walk(const Operation& operation) {
  return depth_walk(operation.as<DepthToSpace>(), operation.input(0), operation.output()).inverse();
}

Walk pad_walk(const Operation& operation) {
  const Shape& padded = operation.output().shape;
  return box_walk(operation.input(0).shape, padded, operation.as<Pad>().before).inverse();
}

Walk update_walk(const Operation& operation) {
  return box_walk(operation.input(1).shape, operation.output().shape, {}).inverse();
}

std::vector<Walk> batch_walks(const Operation& operation) {
  const Shape& input = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  if (const auto* layer = operation.layer().get_if<SpaceToBatchNd>()) {
    const size_t first = first_spatial_axis(layer->layout);
    return Batching{output, input, first, layer->block, layer->pad_before}.walks();
  }
  const auto& layer = operation.as<BatchToSpaceNd>();
  const size_t first = first_spatial_axis(layer.layout);
  std::vector<Walk> walks = Batching{input, output, first, layer.block, layer.crop_before}.walks();
  for (Walk& walk : walks) walk = walk.inverse();
  return walks;
}

std::vector<Walk> piece_walks(const Operation& operation) {
  std::vector<int64_t> extents;
  if (const auto* splitter = operation.layer().get_if<Splitter>()) {
    const Shape& whole = operation.input(0).shape;
    const size_t axis = resolve_axis(splitter->axis, whole.rank());
    for (const TensorInfo& piece : operation.outputs()) extents.push_back(piece.shape[axis]);
    std::vector<Walk> walks = join_walks(whole, axis, extents);
    for (Walk& walk : walks) walk = walk.inverse();
    return walks;
  }
  const Shape& whole = operation.output().shape;
  const auto* stack = operation.layer().get_if<Stack>();
  const size_t axis =
      resolve_axis(stack != nullptr ? stack->axis : operation.as<Concat>().axis, whole.rank());
  for (size_t slot = 0; operation.has_input(slot); ++slot) {
    extents.push_back(stack != nullptr ? 1 : operation.input(slot).shape[axis]);
  }
  return join_walks(whole, axis, extents);
}

}  // namespace lamina
