#include "lamina/layers/movement.h"

#include "layers/index_geometry.h"
#include "numerics/movement_walks.h"
#include "reference/kernels.h"
#include "reference/loops.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

std::unique_ptr<Workload> make_reshape(KernelContext& context) {
  return make_view(context.operation().output().bytes());
}

/// A kernel that copies along the walk which `kWalk` works out.
template <Walk (*kWalk)(const Operation&)>
std::unique_ptr<Workload> make_strided_copy(KernelContext& context) {
  return make_loops(context, kWalk(context.operation()), run_copy);
}

/// Fills a tensor with the stored `value`, or else with real zeros.
void fill(const TensorInfo& info, const void* value, void* data) {
  uint64_t zero = 0;
  ElementWriter(info, &zero).set_integer(0, info.quantization.zero_point());
  copy_elements(Walk().loop(info.shape.elements(), {1, 0}), size_of(info.type),
                value != nullptr ? value : &zero, data);
}

void run_constant_pad(const Operation& operation, const Walk& interior, const RunContext& run) {
  fill(operation.output(), run.input(1), run.output());
  run_copy(operation, interior, run);
}

/// Pads by copying. `from` and `to` are row-major indices over the axes before `axis`.
void pad_from(const Operation& operation, const Source& x, const Sink& y, size_t axis, int64_t from,
              int64_t to) {
  const auto& layer = operation.as<Pad>();
  if (axis == layer.before.size()) return y.copy(to, x, from);
  const int64_t extent = operation.input(0).shape[axis];
  const int64_t padded = operation.output().shape[axis];
  for (int64_t i = 0; i < padded; ++i) {
    const int64_t source = padded_index(layer.mode, i - layer.before[axis], extent);
    pad_from(operation, x, y, axis + 1, (from * extent) + source, (to * padded) + i);
  }
}

std::unique_ptr<Workload> make_pad(KernelContext& context) {
  const Operation& operation = context.operation();
  if (operation.as<Pad>().mode == PadMode::Constant) {
    return make_loops(context, pad_walk(operation), run_constant_pad);
  }
  return make_workload([operation](const RunContext& run) {
    pad_from(operation, Source(operation, run, 0), Sink(operation, run), 0, 0, 0);
  });
}

void run_batches(const Operation& operation, const std::vector<Walk>& walks,
                 const RunContext& run) {
  if (operation.layer().is<SpaceToBatchNd>()) fill(operation.output(), nullptr, run.output());
  for (const Walk& walk : walks) run_copy(operation, walk, run);
}

std::unique_ptr<Workload> make_batches(KernelContext& context) {
  return make_loops(context, batch_walks(context.operation()), run_batches);
}

void run_join(const Operation& operation, const std::vector<Walk>& walks, const RunContext& run) {
  const TensorInfo& output = operation.output();
  const Sink y(operation, run);
  for (size_t slot = 0; slot < walks.size(); ++slot) {
    if (operation.input(slot).quantization == output.quantization) {
      copy_elements(walks[slot], size_of(output.type), run.input(slot), run.output());
    } else {
      const Source x(operation, run, slot);
      walks[slot].for_each([&](const Offsets& at) { y.copy(at[0], x, at[1]); });
    }
  }
}

void run_split(const Operation& operation, const std::vector<Walk>& walks, const RunContext& run) {
  for (size_t slot = 0; slot < walks.size(); ++slot) {
    copy_elements(walks[slot], size_of(operation.output().type), run.input(0), run.output(slot));
  }
}

std::unique_ptr<Workload> make_pieces(KernelContext& context) {
  const Operation& operation = context.operation();
  return make_loops(context, piece_walks(operation),
                    operation.layer().is<Splitter>() ? run_split : run_join);
}

}  // namespace

void add_movement_kernels(KernelTable& table) {
  table.add<Reshape>("view", {}, make_reshape);
  table.add<Transpose>("copy", {}, make_strided_copy<transpose_walk>);
  table.add<Slice>("copy", {}, make_strided_copy<slicing_walk>);
  table.add<StridedSlice>("copy", {}, make_strided_copy<slicing_walk>);
  table.add<ReverseV2>("copy", {}, make_strided_copy<slicing_walk>);
  table.add<Tile>("copy", {}, make_strided_copy<tile_walk>);
  table.add<BroadcastTo>("copy", {}, make_strided_copy<broadcast_walk>);
  table.add<ChannelShuffle>("copy", {}, make_strided_copy<shuffle_walk>);
  table.add<SpaceToDepth>("copy", {}, make_strided_copy<space_to_depth_walk>);
  table.add<DepthToSpace>("copy", {}, make_strided_copy<depth_to_space_walk>);
  table.add<Pad>("pad", {}, make_pad);
  table.add<SpaceToBatchNd>("space_to_batch", {}, make_batches);
  table.add<BatchToSpaceNd>("batch_to_space", {}, make_batches);
  table.add<Concat>("join", {}, make_pieces);
  table.add<Stack>("join", {}, make_pieces);
  table.add<Splitter>("split", {}, make_pieces);
}

}  // namespace lamina::reference
