// Layers that move elements along strides.

#include "lamina/layers/movement.h"

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "layers/extents.h"
#include "numerics/movement_walks.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

void lower_reshape(Builder& builder) { builder.alias_output(builder.input(0)); }

template <Walk (*kWalk)(const Operation&)>
void lower_copy(Builder& builder) {
  const Operation& operation = builder.operation();
  builder.copy(kWalk(operation), operation.output().type, builder.input(0), builder.output());
}

void lower_gather(Builder& builder) {
  const TensorInfo& data = builder.operation().input(0);
  const size_t axis = resolve_axis(builder.operation().as<Gather>().axis, data.shape.rank());
  const int64_t extent = data.shape[axis];
  const Tensor indices = builder.constant(1).value();
  const int64_t index = ElementReader(indices.info(), indices.data()).integer(0);
  // Such an index must fail the run, which a kernel cannot do.
  if (index < -extent || index >= extent)
    throw HandBack({&builder.node()}, "its index, " + std::to_string(index) + ", is out of range");
  const int64_t inner = stride_of(data.shape, axis);
  builder.copy(Walk({0, (index < 0 ? index + extent : index) * inner})
                   .loop(data.shape.elements(0, axis), {inner, extent * inner})
                   .loop(inner, {1, 1}),
               data.type, builder.input(0), builder.output());
}

std::optional<Refusal> has_one_index(const Operation& operation) {
  const Shape& indices = operation.input(1).shape;
  if (indices.is_static() && indices.elements() == 1) return std::nullopt;
  return Refusal{"size", input(1).name(), "of shape " + to_string(indices), {"one index"}};
}

/// An input in the output's quantisation.
ValueId requantized(Builder& builder, size_t slot) {
  const TensorInfo& from = builder.operation().input(slot);
  const TensorInfo& to = builder.operation().output();
  if (from.quantization == to.quantization) return builder.input(slot);
  const ValueId result = builder.temporary(from.bytes());
  builder.look_up(lookup_table(Operation(Quantize{to.type, to.quantization}, {from})),
                  from.shape.elements(), builder.input(slot), result);
  return result;
}

void lower_join(Builder& builder) {
  const Operation& operation = builder.operation();
  const std::vector<Walk> walks = piece_walks(operation);
  for (size_t slot = 0; slot < walks.size(); ++slot) {
    const ValueId piece = requantized(builder, slot);
    builder.copy(walks[slot], operation.output().type, piece, builder.output());
  }
}

void lower_split(Builder& builder) {
  const Operation& operation = builder.operation();
  const std::vector<Walk> walks = piece_walks(operation);
  for (size_t slot = 0; slot < walks.size(); ++slot) {
    builder.copy(walks[slot], operation.output().type, builder.input(0), builder.output(slot));
  }
}

}  // namespace

void add_movement_layers(LayerTable& table) {
  const std::vector<Rule> rules = takes_elements();
  table.add<Reshape>(rules, lower_reshape);
  table.add<Transpose>(rules, lower_copy<transpose_walk>);
  table.add<Slice, StridedSlice, ReverseV2>(rules, lower_copy<slicing_walk>);
  table.add<Tile>(rules, lower_copy<tile_walk>);
  table.add<BroadcastTo>(rules, lower_copy<broadcast_walk>);
  table.add<ChannelShuffle>(rules, lower_copy<shuffle_walk>);
  table.add<SpaceToDepth>(rules, lower_copy<space_to_depth_walk>);
  table.add<DepthToSpace>(rules, lower_copy<depth_to_space_walk>);
  table.add<Concat, Stack>(rules, lower_join);
  table.add<Gather>(rules + std::vector<Rule>{is_constant(input(1)), has_one_index}, lower_gather);
  table.add<Splitter>(rules, lower_split);
}

}  // namespace lamina::opencl
