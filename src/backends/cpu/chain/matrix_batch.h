// What the workloads for batches of matrix products share.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/chain/filter.h"
#include "lamina/backend/checkpoint.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Below this many multiply-adds, a second thread costs more than it saves.
inline constexpr size_t kFewestThreadedMacs = size_t{1} << 17;

/// One operand: a batch of matrices.
struct Factor {
  size_t slot;
  Format format;
  size_t element_bytes;
  size_t rows;
  size_t columns;
  size_t row_step;
  size_t column_step;
  size_t count;
  bool is_whole;  ///< Whether it has a matrix for each of the output's.
  /// For each leading axis of the output, the matrices between neighbours: 0 if it is broadcast.
  std::array<size_t, Shape::kMaxRank> batch_steps{};
  /// The tensor's own zero points, unless they are an input.
  std::vector<int32_t> zero_points;
  size_t zero_slot;
  size_t zero_inputs;

  Factor(const Operation& operation, size_t slot, bool transposed)
      : slot(slot),
        format(format_of(operation.input(slot))),
        element_bytes(size_of(operation.input(slot).type)),
        zero_slot(slot + 2) {
    const TensorInfo& info = operation.input(slot);
    const size_t rank = info.shape.rank();
    const auto height = static_cast<size_t>(info.shape[rank - 2]);
    const auto width = static_cast<size_t>(info.shape[rank - 1]);
    rows = transposed ? width : height;
    columns = transposed ? height : width;
    row_step = transposed ? 1 : width;
    column_step = transposed ? width : 1;
    count = 1;
    const size_t missing = operation.output().shape.rank() - rank;
    for (size_t axis = rank - 2; axis-- > 0;) {
      if (info.shape[axis] != 1) batch_steps[missing + axis] = count;
      count *= static_cast<size_t>(info.shape[axis]);
    }
    const Shape& output = operation.output().shape;
    is_whole = count == static_cast<size_t>(output.elements(0, output.rank() - 2));
    zero_points.assign(info.quantization.zero_points().begin(),
                       info.quantization.zero_points().end());
    zero_inputs = operation.has_input(zero_slot) ? operation.input(zero_slot).elements() : 0;
  }

  size_t matrix_for(size_t batch, const Shape& output) const {
    if (count == 1) return 0;
    if (is_whole) return batch;
    size_t matrix = 0;
    for (size_t axis = output.rank() - 2; axis-- > 0;) {
      matrix += batch % static_cast<size_t>(output[axis]) * batch_steps[axis];
      batch /= static_cast<size_t>(output[axis]);
    }
    return matrix;
  }

  const std::byte* matrix(const void* tensor, size_t index) const {
    return static_cast<const std::byte*>(tensor) + index * rows * columns * element_bytes;
  }

  int32_t integer(const void* data, size_t index) const {
    return format == Format::Int8 ? static_cast<const int8_t*>(data)[index]
                                  : static_cast<const uint8_t*>(data)[index];
  }

  /// `input` is the zero points' input, if there is one, and `room` has space for it as int32.
  std::span<const int32_t> read_zero_points(const void* input, int32_t* room) const {
    if (zero_inputs == 0) return zero_points;
    for (size_t i = 0; i < zero_inputs; ++i) room[i] = integer(input, i);
    return {room, zero_inputs};
  }
};

/// How a batch is cut into tasks: each matrix into `shares` of its columns.
struct BatchTasks {
  size_t batches;
  size_t workers = 1;
  size_t shares = 1;

  BatchTasks(const KernelContext& context, size_t most_shares) {
    const Shape& output = context.operation().output().shape;
    batches = static_cast<size_t>(output.elements(0, output.rank() - 2));
    if (static_cast<size_t>(context.operation().macs()) < kFewestThreadedMacs) return;
    workers = context.threads();
    if (batches < 4 * workers && batches % workers != 0) shares = std::min(workers, most_shares);
  }

  /// Calls `multiply(batch, columns, worker)`, each of which has at most `macs` to do.
  template <class Multiply>
  void run(const RunContext& context, size_t macs, const Multiply& multiply) const {
    const size_t count = batches * shares;
    const size_t tasks = std::clamp<size_t>(batches * macs / (kFewestThreadedMacs / 8), 1, count);
    const auto task = [&](size_t index, size_t worker) {
      const Interval own = Share{index, tasks}.of(count);
      for (size_t i = own.begin; i < own.end; ++i) {
        if (shares == 1) {
          multiply(i, Share{}, worker);
        } else {
          multiply(i / shares, Share{i % shares, shares}, worker);
        }
      }
      checkpoint(own.size() * macs);
    };
    if (workers > 1) return context.threads.parallel_for(tasks, task);
    for (size_t index = 0; index < tasks; ++index) task(index, 0);
  }
};

/// These two read `b` a row at a time, and pack nothing. The first needs both factors to lie so.
std::unique_ptr<Workload> make_unpacked_matmul(const KernelContext& context, Factor a, Factor b,
                                               InstructionSet set);
std::unique_ptr<Workload> make_16_bit_matmul(const KernelContext& context, Factor a, Factor b,
                                             InstructionSet set);

}  // namespace lamina::cpu
