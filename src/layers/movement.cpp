#include "lamina/layers/movement.h"

#include <algorithm>
#include <optional>

#include "layers/define.h"
#include "layers/index_geometry.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

void check_at_least(std::span<const int64_t> values, int64_t least, std::string_view field) {
  for (const int64_t value : values) {
    if (value < least) invalid("{} holds {}; {} or more is expected", field, value, least);
  }
}

/// The list has `count` entries, and none is negative.
void check_amounts(std::span<const int64_t> values, size_t count, std::string_view field) {
  if (values.size() != count) {
    invalid("{} has {} entries; {} are expected", field, values.size(), count);
  }
  check_at_least(values, 0, field);
}

/// Where the one entry of -1 is, if there is one.
std::optional<size_t> open_entry(std::span<const int64_t> values, std::string_view field) {
  check_at_least(values, -1, field);
  if (std::ranges::count(values, -1) > 1) invalid("{} holds -1 more than once", field);
  const auto found = std::ranges::find(values, -1);
  if (found == values.end()) return std::nullopt;
  return static_cast<size_t>(found - values.begin());
}

/// The axis of `shape` that runs over the same channels as the input's quantised axis.
size_t reshaped_channel_axis(const TensorInfo& input, const Shape& shape) {
  const auto channels = static_cast<int64_t>(input.quantization.scales().size());
  const int64_t inner = input.shape.elements(input.quantization.axis() + 1, input.shape.rank());
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == channels && shape.elements(axis + 1, shape.rank()) == inner) return axis;
  }
  invalid("shape {} loses the quantised axis of {}", to_string(shape), to_string(input));
}

Outputs infer(const Reshape& layer, const Operands& in) {
  Shape shape(layer.shape);
  const std::optional<size_t> open = open_entry(layer.shape, "shape");
  if (open) shape[*open] = 1;
  const int64_t stated = shape.elements();
  const int64_t elements = in[0].shape.elements();
  const bool fits = open ? stated > 0 && (elements == kUnknown || elements % stated == 0)
                         : elements == kUnknown || elements == stated;
  if (!fits) {
    invalid("{} cannot be reshaped to {}", to_string(in[0].shape), to_string(Shape(layer.shape)));
  }
  if (open) shape[*open] = elements == kUnknown ? kUnknown : elements / stated;
  TensorInfo output = in[0].with_shape(shape);
  if (output.quantization.is_per_axis()) {
    output.quantization = output.quantization.along(reshaped_channel_axis(in[0], shape));
  }
  return {output};
}

Outputs infer(const OneOf<Transpose, Permute> auto& layer, const Operands& in) {
  const Quantization& quantization = in[0].quantization;
  TensorInfo output = in[0].with_shape({});
  for (const size_t source : source_axes(layer, in[0].shape.rank())) {
    if (source == quantization.axis())
      output.quantization = quantization.along(output.shape.rank());
    output.shape.push_back(in[0].shape[source]);
  }
  return {output};
}

/// The output of a layer that joins all its inputs.
TensorInfo joined(const Operands& in, const Shape& shape) {
  TensorInfo output = in.computed(shape);
  for (size_t slot = 0; slot < in.size(); ++slot) {
    in.require_same_type(slot);
    require_convertible(in, slot, output);
  }
  return output;
}

/// The extents that all the inputs share. That of `free_axis`, if it is one, is left unknown.
Shape common_shape(const Operands& in, size_t free_axis = Shape::kMaxRank) {
  Shape shape = Shape::unknown(in[0].shape.rank());
  for (size_t slot = 0; slot < in.size(); ++slot) {
    in.require_shape(slot, shape);
    const Shape& next = in[slot].shape;
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (axis != free_axis && shape[axis] == kUnknown) shape[axis] = next[axis];
    }
  }
  return shape;
}

Outputs infer(const Concat& layer, const Operands& in) {
  const size_t axis = resolve_axis(layer.axis, in[0].shape.rank());
  Shape shape = common_shape(in, axis);
  shape[axis] = 0;
  for (size_t slot = 0; slot < in.size(); ++slot) {
    shape[axis] = add_extents(shape[axis], in[slot].shape[axis]);
  }
  return {joined(in, shape)};
}

Outputs infer(const Stack& layer, const Operands& in) {
  const auto count = static_cast<int64_t>(in.size());
  return {joined(in, with_new_axis(common_shape(in), layer.axis, count))};
}

Outputs infer(const Splitter& layer, const Operands& in) {
  if (layer.sizes.empty()) invalid("sizes is empty");
  Shape shape = in[0].shape;
  const size_t axis = resolve_axis(layer.axis, shape.rank());
  const int64_t extent = shape[axis];
  const bool open = open_entry(layer.sizes, "sizes").has_value();
  int64_t stated = 0;
  for (const int64_t size : layer.sizes) stated = checked_add(stated, std::max<int64_t>(size, 0));
  if (extent != kUnknown && (open ? stated > extent : stated != extent)) {
    invalid("sizes add up to {}, but axis {} has extent {}", stated, axis, extent);
  }
  const int64_t rest = extent == kUnknown ? kUnknown : extent - stated;
  Outputs outputs;
  for (const int64_t size : layer.sizes) {
    shape[axis] = size == -1 ? rest : size;
    outputs.push_back(in.moved(shape));
  }
  return outputs;
}

size_t count_pieces(const Layer& layer) { return layer.as<Splitter>().sizes.size(); }

Outputs infer(const OneOf<Slice, StridedSlice, ReverseV2> auto& layer, const Operands& in) {
  return {in.moved(resolve_slicing(layer, in[0].shape).output)};
}

Outputs infer(const Pad& layer, const Operands& in) {
  Shape shape = in[0].shape;
  check_amounts(layer.before, shape.rank(), "before");
  check_amounts(layer.after, shape.rank(), "after");
  in.require_type(1, {in[0].type});
  in.require_one_element(1);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const int64_t added = checked_add(layer.before[axis], layer.after[axis]);
    if (layer.mode != PadMode::Constant && shape[axis] == 0 && added > 0) {
      invalid("axis {} is empty, so {} padding has nothing to copy", axis, to_string(layer.mode));
    }
    shape[axis] = add_extents(shape[axis], added);
  }
  return {in.moved(shape)};
}

Outputs infer(const Tile& layer, const Operands& in) {
  Shape shape = in[0].shape;
  check_amounts(layer.multiples, shape.rank(), "multiples");
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = multiply_extents(shape[axis], layer.multiples[axis]);
  }
  return {in.moved(shape)};
}

Outputs infer(const BroadcastTo& layer, const Operands& in) {
  check_at_least(layer.shape, 0, "shape");
  const Shape shape(layer.shape);
  if (!broadcast(in[0].shape, shape).is_compatible_with(shape)) {
    invalid("{} does not broadcast to {}", to_string(in[0].shape), to_string(shape));
  }
  return {in.moved(shape)};
}

Outputs infer(const ChannelShuffle& layer, const Operands& in) {
  const Shape& shape = in[0].shape;
  divide_extent(shape[resolve_axis(layer.axis, shape.rank())], layer.groups, "the channel count");
  return {in.moved(shape)};
}

Outputs infer(const OneOf<SpaceToDepth, DepthToSpace> auto& layer, const Operands& in) {
  in.require_rank(0, 4);
  if (layer.block < 1) invalid("block is {}; 1 or more is expected", layer.block);
  Shape shape = in[0].shape;
  int64_t& height = shape[first_spatial_axis(layer.layout)];
  int64_t& width = shape[first_spatial_axis(layer.layout) + 1];
  int64_t& channels = shape[layer.layout == Layout::ChannelsLast ? 3 : 1];
  const int64_t cells = int64_t{layer.block} * layer.block;
  if constexpr (std::is_same_v<decltype(layer), const SpaceToDepth&>) {
    height = divide_extent(height, layer.block, "the height");
    width = divide_extent(width, layer.block, "the width");
    channels = multiply_extents(channels, cells);
  } else {
    height = multiply_extents(height, layer.block);
    width = multiply_extents(width, layer.block);
    channels = divide_extent(channels, cells, "the channel count");
  }
  return {in.moved(shape)};
}

int64_t block_cells(std::span<const int64_t> block, Layout layout, const Operands& in) {
  in.require_rank_at_least(0, first_spatial_axis(layout) + block.size());
  check_at_least(block, 1, "block");
  return Shape(block).elements();
}

Outputs infer(const SpaceToBatchNd& layer, const Operands& in) {
  const int64_t cells = block_cells(layer.block, layer.layout, in);
  check_amounts(layer.pad_before, layer.block.size(), "pad_before");
  check_amounts(layer.pad_after, layer.block.size(), "pad_after");
  Shape shape = in[0].shape;
  shape[0] = multiply_extents(shape[0], cells);
  for (size_t i = 0; i < layer.block.size(); ++i) {
    int64_t& extent = shape[first_spatial_axis(layer.layout) + i];
    extent = add_extents(extent, checked_add(layer.pad_before[i], layer.pad_after[i]));
    extent = divide_extent(extent, layer.block[i], "a padded extent");
  }
  return {in.moved(shape)};
}

Outputs infer(const BatchToSpaceNd& layer, const Operands& in) {
  const int64_t cells = block_cells(layer.block, layer.layout, in);
  check_amounts(layer.crop_before, layer.block.size(), "crop_before");
  check_amounts(layer.crop_after, layer.block.size(), "crop_after");
  Shape shape = in[0].shape;
  shape[0] = divide_extent(shape[0], cells, "the batch size");
  for (size_t i = 0; i < layer.block.size(); ++i) {
    int64_t& extent = shape[first_spatial_axis(layer.layout) + i];
    const int64_t cropped = checked_add(layer.crop_before[i], layer.crop_after[i]);
    extent = multiply_extents(extent, layer.block[i]);
    if (extent == kUnknown) continue;
    if (cropped > extent) invalid("it crops {} from an extent of {}", cropped, extent);
    extent -= cropped;
  }
  return {in.moved(shape)};
}

Layer as_transpose(const Layer& layer) {
  const auto& permute = layer.as<Permute>();
  const std::vector<size_t> sources = source_axes(permute, permute.mapping.size());
  return Transpose{{sources.begin(), sources.end()}};
}

std::optional<Layer> pad_ahead(const Layer& layer, std::span<const int64_t> permutation) {
  const auto& pad = layer.as<Pad>();
  const Permutation back = inverse(permutation);
  return Pad{permuted(pad.before, back), permuted(pad.after, back), pad.mode};
}

std::optional<Layer> slice_ahead(const Layer& layer, std::span<const int64_t> permutation) {
  const auto& slice = layer.as<Slice>();
  const Permutation back = inverse(permutation);
  return Slice{permuted(slice.begin, back), permuted(slice.size, back)};
}

std::optional<Layer> strided_slice_ahead(const Layer& layer, std::span<const int64_t> permutation) {
  const auto& slice = layer.as<StridedSlice>();
  const int32_t masks = slice.begin_mask | slice.end_mask | slice.shrink_axis_mask |
                        slice.ellipsis_mask | slice.new_axis_mask;
  if (masks != 0 || slice.strides.size() != permutation.size()) return std::nullopt;
  const Permutation back = inverse(permutation);
  return StridedSlice{permuted(slice.begin, back), permuted(slice.end, back),
                      permuted(slice.strides, back)};
}

AxisSources transpose_sources(const Operation& operation, size_t, size_t axis) {
  return {{0, static_cast<size_t>(permutation_of(operation.layer())[axis])}};
}

AxisSources stack_sources(const Operation& operation, size_t, size_t axis) {
  const size_t added = resolve_axis(operation.as<Stack>().axis, operation.output().shape.rank());
  return kept_if(axis != added, axis < added ? axis : axis - 1);
}

AxisSources whole_axes(const Operation& operation, size_t, size_t axis) {
  const auto& slice = operation.as<Slice>();
  return kept_if(slice.begin[axis] == 0 && slice.size[axis] == -1, axis);
}

AxisSources whole_strided_axes(const Operation& operation, size_t, size_t axis) {
  const auto& slice = operation.as<StridedSlice>();
  if ((slice.shrink_axis_mask | slice.ellipsis_mask | slice.new_axis_mask) != 0) return {};
  if (axis >= slice.strides.size()) return kept_if(true, axis);
  const bool from_start = slice.begin[axis] == 0 || ((slice.begin_mask >> axis) & 1) != 0;
  return kept_if(from_start && slice.strides[axis] == 1 && ((slice.end_mask >> axis) & 1) != 0,
                 axis);
}

AxisSources unpadded_axes(const Operation& operation, size_t, size_t axis) {
  const auto& pad = operation.as<Pad>();
  return kept_if(pad.before[axis] == 0 && pad.after[axis] == 0, axis);
}

AxisSources untiled_axes(const Operation& operation, size_t, size_t axis) {
  return kept_if(operation.as<Tile>().multiples[axis] == 1, axis);
}

AxisSources keeps_batch(const Operation&, size_t, size_t axis) { return kept_if(axis == 0, axis); }

}  // namespace

LAMINA_DEFINE_LAYER(Reshape, .only_moves = true, .is_identity_if_alike = true, .takes_4_bit = true);
LAMINA_DEFINE_LAYER(Transpose, .axis_sources = transpose_sources, .only_moves = true);
LAMINA_DEFINE_LAYER(Permute, .lower = as_transpose);
LAMINA_DEFINE_LAYER(Concat, .inputs = {variadic_slot("inputs")},
                    .ahead_of_transpose = move_axis<Concat>,
                    .axis_sources = keeps_other_axes<Concat>, .has_quantized_form = always,
                    .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(Splitter, .outputs = {variadic_slot("outputs")}, .output_count = count_pieces,
                    .ahead_of_transpose = move_axis<Splitter>,
                    .axis_sources = keeps_other_axes<Splitter>, .only_moves = true,
                    .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(Stack, .inputs = {variadic_slot("inputs")}, .axis_sources = stack_sources);
LAMINA_DEFINE_LAYER(Slice, .ahead_of_transpose = slice_ahead, .axis_sources = whole_axes,
                    .only_moves = true, .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(StridedSlice, .ahead_of_transpose = strided_slice_ahead,
                    .axis_sources = whole_strided_axes, .only_moves = true);
LAMINA_DEFINE_LAYER(Pad, .inputs = {"input", optional_slot("value")},
                    .ahead_of_transpose = pad_ahead, .axis_sources = unpadded_axes,
                    .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(ReverseV2, .axis_sources = keeps_shape, .only_moves = true);
LAMINA_DEFINE_LAYER(Tile, .axis_sources = untiled_axes, .only_moves = true,
                    .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(BroadcastTo, .only_moves = true, .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(ChannelShuffle, .ahead_of_transpose = move_axis<ChannelShuffle>,
                    .axis_sources = keeps_shape, .only_moves = true);
LAMINA_DEFINE_LAYER(SpaceToDepth, .axis_sources = keeps_batch, .only_moves = true);
LAMINA_DEFINE_LAYER(DepthToSpace, .axis_sources = keeps_batch, .only_moves = true);
LAMINA_DEFINE_LAYER(SpaceToBatchNd);
LAMINA_DEFINE_LAYER(BatchToSpaceNd, .only_moves = true);

}  // namespace lamina
