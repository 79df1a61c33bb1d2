#include "cpu/products/packing.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cpu/products/row_kernels.h"
#include "cpu/simd/move.h"

namespace lamina::cpu {
namespace {

constexpr size_t kMostLanes = float_lanes(InstructionSet::Avx512);
constexpr size_t kBlock = 256;  // The depth that is converted at a time.

ptrdiff_t distance(size_t bytes) { return static_cast<ptrdiff_t>(bytes); }

void pack_floats(const MoveKernels& move, const WeightSource& source, Interval columns,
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

/// `bytes` has zeros after `length`, to a multiple of 16. Compilers vectorise the inner loop.
int32_t sum_of(const int8_t* bytes, size_t length) {
  int32_t sum = 0;
  for (size_t k = 0; k < length; k += 16) {
    for (size_t i = 0; i < 16; ++i) sum += bytes[k + i];
  }
  return sum;
}

/// Makes signed bytes of a part of a column, and adds it to the column's terms.
void sign_column(InstructionSet set, const uint8_t* from, ByteCoding coding, int8_t* to,
                 size_t length, ColumnTerms& terms, size_t lane) {
  row_kernels(set).to_signed(from, coding, to, length);
  const int32_t zero_point = coding.signed_zero_point();
  const int32_t centred = sum_of(to, length) - zero_point * static_cast<int32_t>(length);
  terms.zero_points[lane] = zero_point;
  // The sum of a very deep column wraps, as the products' sums do.
  terms.centred_sums[lane] = static_cast<int32_t>(int64_t{terms.centred_sums[lane]} + centred);
}

/// Turns the four pairs of each step into their first elements, and then their second ones.
template <class Packed>
void unzip_pairs(std::byte* step, size_t step_bytes, size_t steps) {
  using Step [[gnu::vector_size(8 * sizeof(Packed))]] = Packed;
  for (; steps > 0; --steps, step += step_bytes) {
    Step pairs;
    std::memcpy(&pairs, step, sizeof pairs);
    pairs = __builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7);
    std::memcpy(step, &pairs, sizeof pairs);
  }
}

/// Gathers each column into a row, converts it, and transposes the rows a step at a time.
template <OperandTypes kOperands>
void pack_integers(InstructionSet set, const WeightSource& source, Interval columns,
                   const PackedRun& run) {
  using Packed = std::conditional_t<kOperands == OperandTypes::Int16, int16_t, int8_t>;
  const MoveKernels& move = move_kernels(set);
  const size_t step = depth_step(set, kOperands);
  std::byte gathered[kMostLanes][kBlock];
  Packed rows[kMostLanes][kBlock];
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
      // Zeros for the end of the last step; the values then overwrite the others.
      std::fill_n(rows[lane] + round_up(length, 16) - 16, 16, 0);
      const auto* bytes = reinterpret_cast<const uint8_t*>(from);
      const ByteCoding coding =
          ByteCoding::of(source.format, zero_point_of(source.zero_points, columns.begin + lane));
      if constexpr (kOperands == OperandTypes::Int16) {
        row_kernels(set).widen(bytes, coding, rows[lane], length);
      } else if constexpr (kOperands == OperandTypes::Bytes) {
        sign_column(set, bytes, coding, rows[lane], length, *run.terms, lane);
      } else {
        std::memcpy(rows[lane], from, length);
      }
    }
    std::byte* const to = run.to + k / step * run.step_bytes;
    const size_t steps = divide_rounding_up(length, step);
    move.transpose({reinterpret_cast<const std::byte*>(rows), sizeof rows[0], to,
                    distance(run.step_bytes), columns.size()},
                   steps, step * sizeof(Packed));
    if (kNeon && kOperands != OperandTypes::Bytes) unzip_pairs<Packed>(to, run.step_bytes, steps);
  }
}

}  // namespace

void pack_columns(InstructionSet set, OperandTypes operands, const WeightSource& source,
                  Interval columns, const PackedRun& run) {
  if (run.length == 0) return;
  if (operands == OperandTypes::Float) {
    pack_floats(move_kernels(set), source, columns, run);
  } else if (operands == OperandTypes::Int16) {
    pack_integers<OperandTypes::Int16>(set, source, columns, run);
  } else if (operands == OperandTypes::Int16Int8) {
    pack_integers<OperandTypes::Int16Int8>(set, source, columns, run);
  } else {
    pack_integers<OperandTypes::Bytes>(set, source, columns, run);
  }
}

}  // namespace lamina::cpu
