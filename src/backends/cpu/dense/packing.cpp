#include "cpu/dense/packing.h"

#include <algorithm>
#include <cstring>

#include "cpu/dense/row_kernels.h"
#include "cpu/rows/move.h"

namespace lamina::cpu {
namespace {

constexpr size_t kMostLanes = float_lanes(InstructionSet::Avx512);
constexpr size_t kBlock = 256;  // The depth that is centred at a time.

ptrdiff_t distance(size_t bytes) { return static_cast<ptrdiff_t>(bytes); }

void pack_floats(const MoveRows& move, const WeightSource& source, Interval columns,
                 const PackedRun& run) {
  const std::byte* from = static_cast<const std::byte*>(source.data) +
                          (run.start + columns.begin * source.column_step) * sizeof(float);
  if (source.column_step == 1) {
    move.copy({from, distance(source.depth_step * sizeof(float)), run.to, distance(run.step_bytes),
               run.length},
              columns.size() * sizeof(float));
  } else {
    move.transpose({from, distance(source.column_step * sizeof(float)), run.to,
                    distance(run.step_bytes), columns.size()},
                   run.length, sizeof(float));
  }
}

/// Gathers each column into a row of pairs, centres it, and transposes the pairs.
template <class Packed>
void pack_pairs(InstructionSet set, const WeightSource& source, Interval columns,
                const PackedRun& run) {
  const MoveRows& move = move_rows(set);
  std::byte gathered[kMostLanes][kBlock];
  Packed centred[kMostLanes][kBlock];
  for (size_t k = 0; k < run.length; k += kBlock) {
    const size_t length = std::min(kBlock, run.length - k);
    const std::byte* from = static_cast<const std::byte*>(source.data) + run.start +
                            k * source.depth_step + columns.begin * source.column_step;
    size_t column_step = source.column_step;
    if (source.depth_step != 1) {
      move.transpose({from, distance(source.depth_step), &gathered[0][0], kBlock, length},
                     columns.size(), 1);
      from = &gathered[0][0];
      column_step = kBlock;
    }
    for (size_t lane = 0; lane < columns.size(); ++lane, from += column_step) {
      if constexpr (sizeof(Packed) == 1) {
        std::memcpy(centred[lane], from, length);
      } else {
        const ByteCoding coding =
            ByteCoding::of(source.format, zero_point_of(source.zero_points, columns.begin + lane));
        row_kernels(set).widen(reinterpret_cast<const uint8_t*>(from), coding, centred[lane],
                               length);
      }
      if (length % 2 == 1) centred[lane][length] = 0;
    }
    move.transpose({reinterpret_cast<const std::byte*>(centred), sizeof centred[0],
                    run.to + k / 2 * run.step_bytes, distance(run.step_bytes), columns.size()},
                   divide_rounding_up(length, 2), 2 * sizeof(Packed));
  }
}

}  // namespace

void pack_columns(InstructionSet set, Operands operands, const WeightSource& source,
                  Interval columns, const PackedRun& run) {
  if (run.length == 0) return;
  if (operands == Operands::Float) {
    pack_floats(move_rows(set), source, columns, run);
  } else if (operands == Operands::Int16) {
    pack_pairs<int16_t>(set, source, columns, run);
  } else {
    pack_pairs<int8_t>(set, source, columns, run);
  }
}

}  // namespace lamina::cpu
