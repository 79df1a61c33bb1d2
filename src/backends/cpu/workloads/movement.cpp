// Layers that only move elements, whatever their type.
#include "lamina/layers/movement.h"

#include <cstring>

#include "cpu/workloads/copy.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/conversion.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "numerics/addressing.h"
#include "numerics/movement_walks.h"
#include "numerics/run_size.h"

namespace lamina::cpu {
namespace {

size_t element_bytes(const Operation& operation) { return size_of(operation.output().type); }

std::unique_ptr<Workload> make_reshape(KernelContext& context, InstructionSet /*set*/) {
  return make_view(context.operation().output().bytes());
}

std::unique_ptr<Workload> make_copy(const Operation& operation, Copy copy) {
  const size_t elements = operation.output().elements();
  if (elements == operation.input(0).elements() && copy.is_identity(elements)) {
    return make_view(operation.output().bytes());
  }
  return make_workload([copy = std::move(copy)](const RunContext& run) {
    copy.run(run.input(0), run.output(), run.threads);
  });
}

template <Walk (*kWalk)(const Operation&)>
std::unique_ptr<Workload> make_copy(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return make_copy(operation, Copy(kWalk(operation), element_bytes(operation), set));
}

/// If the output is one large part over and over, only the first is put together from short runs.
template <Walk (*kWalk)(const Operation&)>
std::unique_ptr<Workload> make_repetition(KernelContext& context, InstructionSet set) {
  constexpr int64_t kLeastPart = 4096;
  const Operation& operation = context.operation();
  const size_t size = element_bytes(operation);
  const Walk whole = kWalk(operation);
  const Walk::Loop parts = whole.outer().empty() ? Walk::Loop{} : whole.outer().front();
  const int64_t length = parts.strides[0];
  if (parts.strides[1] != 0 || length < kLeastPart)
    return make_copy(operation, Copy(whole, size, set));
  Walk first;
  for (const Walk::Loop& loop : std::span(whole.outer()).subspan(1))
    first.loop(loop.count, loop.strides);
  first.loop(whole.row().count, whole.row().strides);
  const Walk others = Walk({length}).loop(parts.count - 1, {length, 0}).loop(length, {1, 1});
  return make_workload(
      [first = Copy(first, size, set), others = Copy(others, size, set)](const RunContext& run) {
        first.run(run.input(0), run.output(), run.threads);
        others.run(run.output(), run.output(), run.threads);
      });
}

std::unique_ptr<Workload> make_split(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  std::vector<Copy> pieces;
  for (const Walk& walk : piece_walks(operation))
    pieces.emplace_back(walk, element_bytes(operation), set);
  if (pieces.size() == 1) return make_copy(operation, pieces[0]);
  return make_workload([pieces = std::move(pieces)](const RunContext& run) {
    for (size_t i = 0; i < pieces.size(); ++i)
      pieces[i].run(run.input(0), run.output(i), run.threads);
  });
}

/// One element that stands for zero.
uint64_t real_zero(const TensorInfo& info) {
  uint64_t zero = 0;
  ElementWriter(info, &zero).set_integer(0, info.quantization.zero_point());
  return zero;
}

/// Over where each line along `axis` of a padded tensor starts. The axes before it cover the
/// interior only, since their own padding is made of whole lines.
Walk interior_lines(const Operation& operation, size_t axis, int64_t offset) {
  const Shape& padded = operation.output().shape;
  for (size_t i = 0; i < axis; ++i) offset += operation.as<Pad>().before[i] * stride_of(padded, i);
  Walk walk({offset});
  for (size_t i = 0; i < axis; ++i) walk.loop(operation.input(0).shape[i], {stride_of(padded, i)});
  return walk;
}

std::unique_ptr<Workload> make_constant_pad(const Operation& operation, Copy interior,
                                            InstructionSet set) {
  const auto& layer = operation.as<Pad>();
  const TensorInfo& output = operation.output();
  std::vector<Copy> borders;
  for (size_t axis = 0; axis < output.shape.rank(); ++axis) {
    const int64_t stride = stride_of(output.shape, axis);
    const auto add_border = [&](int64_t first, int64_t count) {
      if (count == 0) return;
      borders.emplace_back(
          interior_lines(operation, axis, first * stride).loop(count * stride, {1}),
          size_of(output.type), set);
    };
    add_border(0, layer.before[axis]);
    add_border(output.shape[axis] - layer.after[axis], layer.after[axis]);
  }
  return make_workload([interior = std::move(interior), borders = std::move(borders),
                        zero = real_zero(output)](const RunContext& run) {
    interior.run(run.input(0), run.output(), run.threads);
    const void* value = run.input(1) != nullptr ? run.input(1) : &zero;
    for (const Copy& border : borders) border.run(value, run.output(), run.threads);
  });
}

/// One axis's padding, which repeats cells of the output's interior.
struct EchoedBorder {
  Walk lines;
  size_t cell_bytes;
  /// The position of each padded cell, and of the one that it repeats.
  std::vector<std::pair<size_t, size_t>> cells{};

  EchoedBorder(const Operation& operation, size_t axis)
      : lines(interior_lines(operation, axis, 0)),
        cell_bytes(static_cast<size_t>(stride_of(operation.output().shape, axis)) *
                   element_bytes(operation)) {
    const auto& layer = operation.as<Pad>();
    const int64_t before = layer.before[axis];
    const int64_t extent = operation.input(0).shape[axis];
    for (int64_t i = 0; i < before + layer.after[axis]; ++i) {
      const int64_t cell = i < before ? i : i + extent;
      cells.emplace_back(cell, before + padded_index(layer.mode, cell - before, extent));
    }
  }

  void run(std::byte* output, size_t size) const {
    if (cells.empty()) return;
    with_run_size(cell_bytes, [&](auto bytes) {
      const std::span listed(cells);
      lines.for_each([=](const Offsets& at) {
        std::byte* line = output + static_cast<size_t>(at[0]) * size;
        for (const auto& [to, from] : listed)
          std::memcpy(line + to * bytes, line + from * bytes, bytes);
      });
    });
  }
};

std::unique_ptr<Workload> make_pad(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const size_t size = element_bytes(operation);
  Copy interior(pad_walk(operation), size, set);
  if (operation.output().elements() == operation.input(0).elements()) {
    return make_copy(operation, interior);
  }
  if (operation.as<Pad>().mode == PadMode::Constant) {
    return make_constant_pad(operation, std::move(interior), set);
  }
  // Inner axes come first, so that the outer ones repeat lines that are already padded.
  std::vector<EchoedBorder> borders;
  for (size_t axis = operation.output().shape.rank(); axis-- > 0;) {
    borders.emplace_back(operation, axis);
  }
  return make_workload(
      [interior = std::move(interior), borders = std::move(borders), size](const RunContext& run) {
        interior.run(run.input(0), run.output(), run.threads);
        for (const EchoedBorder& border : borders) border.run(run.output<std::byte>(), size);
      });
}

int64_t widest_echo(const Operation& operation) {
  const auto& layer = operation.as<Pad>();
  int64_t widest = 0;
  for (size_t axis = 0; layer.mode != PadMode::Constant && axis < layer.before.size(); ++axis) {
    widest = std::max({widest, layer.before[axis], layer.after[axis]});
  }
  return widest;
}

std::unique_ptr<Workload> make_batches(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const TensorInfo& output = operation.output();
  const size_t size = element_bytes(operation);
  std::vector<Copy> parts;
  for (const Walk& walk : batch_walks(operation)) parts.emplace_back(walk, size, set);
  const bool has_padding = output.elements() > operation.input(0).elements();
  return make_workload(
      [padding = Copy(Walk().loop(has_padding ? output.shape.elements() : 0, {1}), size, set),
       parts = std::move(parts), zero = real_zero(output)](const RunContext& run) {
        padding.run(&zero, run.output(), run.threads);
        for (const Copy& part : parts) part.run(run.input(0), run.output(), run.threads);
      });
}

std::unique_ptr<Workload> make_reversed_sequences(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<ReverseSequences>();
  const Shape& shape = operation.output().shape;
  const size_t time = resolve_axis(layer.time_axis, shape.rank());
  const size_t batch = resolve_axis(layer.batch_axis, shape.rank());
  const size_t inner = std::max(time, batch);
  const auto size = static_cast<int64_t>(element_bytes(operation));
  // Over the first byte of each sequence, and its sample.
  Walk sequences;
  for (size_t axis = 0; axis <= inner; ++axis) {
    if (axis != time) sequences.loop(shape[axis], {stride_of(shape, axis) * size, axis == batch});
  }
  return make_workload([operation, blocks = Blocks::of(sequences), steps = shape[time],
                        step = stride_of(shape, time) * size,
                        bytes = static_cast<size_t>(stride_of(shape, inner) * size),
                        copy = move_kernels(set).copy](const RunContext& run) {
    const auto reverse = [&](const Offsets& at) {
      const int64_t length = reversed_steps(operation, run.input(1), static_cast<size_t>(at[1]));
      const std::byte* const from = run.input<std::byte>(0) + at[0];
      std::byte* const to = run.output<std::byte>() + at[0];
      const int64_t rest = length * step;
      if (length > 0)
        copy({from + rest - step, -step, to, step, static_cast<size_t>(length)}, bytes);
      if (length < steps)
        copy({from + rest, step, to + rest, step, static_cast<size_t>(steps - length)}, bytes);
    };
    blocks.for_each(run.threads, static_cast<size_t>(steps) * divide_rounding_up(bytes, size_t{4}),
                    [&](const Offsets& at, size_t rows, size_t columns) {
                      blocks.for_each_cell(at, rows, columns, reverse);
                    });
  });
}

}  // namespace

void add_movement_kernels(const Registrar& registrar) {
  registrar.add<Reshape>("view", make_reshape);
  registrar.add<Bitcast>("view", make_reshape);
  registrar.add<Transpose>("transpose", make_copy<transpose_walk>);
  registrar.add<Slice>("copy", make_copy<slicing_walk>);
  registrar.add<StridedSlice>("copy", make_copy<slicing_walk>);
  registrar.add<ReverseV2>("copy", make_copy<slicing_walk>);
  registrar.add<Tile>("copy", make_repetition<tile_walk>);
  registrar.add<BroadcastTo>("copy", make_repetition<broadcast_walk>);
  registrar.add<ChannelShuffle>("transpose", make_copy<shuffle_walk>);
  registrar.add<SpaceToDepth>("copy", make_copy<space_to_depth_walk>);
  registrar.add<DepthToSpace>("copy", make_copy<depth_to_space_walk>);
  registrar.add<SpaceToBatchNd>("copy", make_batches);
  registrar.add<BatchToSpaceNd>("copy", make_batches);
  registrar.add<ReverseSequences>("copy", make_reversed_sequences);
  registrar.add<Pad>("pad", make_pad,
                     {covers_at_most("the padding", widest_echo, kMostTabulatedCells)});
  registrar.add<Splitter>("split", make_split);
}

}  // namespace lamina::cpu
