#include "cpu/products/packing.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cpu/products/row_kernels.h"
#include "cpu/simd/move.h"

namespace lamina::cpu {
namespace {

constexpr size_t kBlock = 256;  // The depth that is converted at a time.

ptrdiff_t distance(size_t bytes) { return static_cast<ptrdiff_t>(bytes); }

/// One run of depth, and where its first step goes in a panel.
struct PackedRun {
  size_t start;
  size_t length;
  std::byte* to;
  size_t step_bytes;
  /// The vector's `ColumnTerms`, if it has any. They start at zero, and each run adds its part.
  int32_t* terms;
};

/// Calls `pack(columns, run)` for each run of each vector.
template <class Pack>
void for_each_run(const PanelPacking& panel, const Pack& pack) {
  if (panel.run_length == 0 && !has_column_terms(panel.kernel.operands)) return;
  const size_t vectors = panel.vectors.size();
  const size_t vector_terms = has_column_terms(panel.kernel.operands)
                                  ? sizeof(ColumnTerms<1>) / sizeof(int32_t) * panel.lanes()
                                  : 0;
  auto* const terms = reinterpret_cast<int32_t*>(panel.to);
  auto* to = reinterpret_cast<std::byte*>(std::fill_n(terms, vectors * vector_terms, 0));
  const size_t vector_step = packed_columns(panel.kernel.form, panel.columns, panel.lanes()) *
                             panel.kernel.depth_step * weight_bits(panel.kernel.operands) / 8;
  for (const size_t start : panel.source.run_starts) {
    for (size_t v = 0; v < vectors; ++v) {
      pack(panel.columns_of(v), PackedRun{start, panel.run_length, to + v * vector_step,
                                          vectors * vector_step, terms + v * vector_terms});
    }
    to += divide_rounding_up(panel.run_length, panel.kernel.depth_step) * vectors * vector_step;
  }
}

/// For weights of `size` bytes that stay as they are.
void copy_columns(const PanelPacking& panel, size_t size, Interval columns, const PackedRun& run) {
  const WeightSource& source = panel.source;
  const MoveKernels& move = move_kernels(panel.set);
  const std::byte* from = static_cast<const std::byte*>(source.data) +
                          (run.start + columns.begin * source.column_step) * size;
  if (source.column_step == 1) {
    move.copy(
        {from, distance(source.depth_step * size), run.to, distance(run.step_bytes), run.length},
        columns.size() * size);
  } else {
    move.transpose({from, distance(source.column_step * size), run.to, distance(run.step_bytes),
                    columns.size()},
                   run.length, size);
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
                 size_t length, int32_t& centred_sum, int32_t& zero_point) {
  row_kernels(set).flip(from, coding.flip ^ 0x80, reinterpret_cast<uint8_t*>(to), length);
  zero_point = coding.offset - 0x80;
  const int32_t centred = sum_of(to, length) - zero_point * static_cast<int32_t>(length);
  // The sum of a very deep column wraps, as the products' sums do.
  centred_sum = static_cast<int32_t>(int64_t{centred_sum} + centred);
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
void convert_columns(const PanelPacking& panel, Interval columns, const PackedRun& run) {
  const InstructionSet set = panel.set;
  const WeightSource& source = panel.source;
  using Packed = std::conditional_t<kOperands == OperandTypes::Int16, int16_t, int8_t>;
  const MoveKernels& move = move_kernels(set);
  const size_t step = panel.kernel.depth_step;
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
        sign_column(set, bytes, coding, rows[lane], length, run.terms[lane],
                    run.terms[panel.lanes() + lane]);
      } else {
        std::memcpy(rows[lane], from, length);
      }
    }
    std::byte* const to = run.to + k / step * run.step_bytes;
    const size_t steps = divide_rounding_up(length, step);
    move.transpose({reinterpret_cast<const std::byte*>(rows), sizeof rows[0], to,
                    distance(run.step_bytes), columns.size()},
                   steps, step * sizeof(Packed));
    if (kNeon && step == 2) unzip_pairs<Packed>(to, run.step_bytes, steps);
  }
}

/// For a whole vector of columns that lie side by side. Nothing needs transposing.
void interleave_rows(const PanelPacking& panel, Interval columns, const PackedRun& run) {
  const WeightSource& source = panel.source;
  const ByteCoding coding = ByteCoding::of(source.format, 0);
  int32_t sums[kMostLanes];
  row_kernels(panel.set).pack_in_fours(
      {static_cast<const uint8_t*>(source.data) + run.start + columns.begin, source.depth_step,
       run.length, static_cast<uint8_t>(coding.flip ^ 0x80), run.to, run.step_bytes},
      sums);
  for (size_t lane = 0; lane < columns.size(); ++lane) {
    const int32_t zero_point =
        zero_point_of(source.zero_points, columns.begin + lane) + coding.offset - 0x80;
    run.terms[lane] = static_cast<int32_t>(int64_t{run.terms[lane]} + sums[lane] -
                                           zero_point * static_cast<int64_t>(run.length));
    run.terms[panel.lanes() + lane] = zero_point;
  }
}

/// Calls `value(element, column)` for each weight.
template <class Packed, class Value>
void pack_along_depth_as(const PanelPacking& panel, const Value& value) {
  const WeightSource& source = panel.source;
  const size_t length = panel.kernel.depth_step;
  for_each_run(panel, [&](Interval columns, const PackedRun& run) {
    for (size_t column = columns.begin; column < columns.end; ++column) {
      const size_t start = run.start + column * source.column_step;
      std::byte* step = run.to;
      for (size_t first = 0; first < run.length; first += length, step += run.step_bytes) {
        Packed* const to = reinterpret_cast<Packed*>(step) + (column - columns.begin) * length;
        for (size_t k = first; k < first + length; ++k)
          to[k - first] = k < run.length ? value(start + k * source.depth_step, column) : Packed{};
      }
    }
  });
}

}  // namespace

void pack_words(const PanelPacking& panel) {
  for_each_run(panel, [&](Interval columns, const PackedRun& run) {
    copy_columns(panel, sizeof(float), columns, run);
  });
}

void pack_along_depth(const PanelPacking& panel) {
  const WeightSource& source = panel.source;
  if (panel.kernel.operands == OperandTypes::Float) {
    return pack_along_depth_as<float>(panel, [&](size_t element, size_t /*column*/) {
      return static_cast<const float*>(source.data)[element];
    });
  }
  pack_along_depth_as<int16_t>(panel, [&](size_t element, size_t column) {
    const ByteCoding coding =
        ByteCoding::of(source.format, zero_point_of(source.zero_points, column));
    return static_cast<int16_t>((static_cast<const uint8_t*>(source.data)[element] ^ coding.flip) -
                                coding.offset);
  });
}

void pack_integers(const PanelPacking& panel) {
  for_each_run(panel, [&](Interval columns, const PackedRun& run) {
    using enum OperandTypes;
    if (panel.kernel.operands == Int16) return convert_columns<Int16>(panel, columns, run);
    if (panel.kernel.operands == Int16Int8) return convert_columns<Int16Int8>(panel, columns, run);
    if (panel.kernel.depth_step == 4 && panel.source.column_step == 1 &&
        columns.size() == panel.lanes())
      return interleave_rows(panel, columns, run);
    convert_columns<Bytes>(panel, columns, run);
  });
}

void pack_byte_pairs(const PanelPacking& panel) {
  pack_integers(panel);
  using Terms = ColumnTerms<4>;
  using Bytes [[gnu::vector_size(8)]] = int8_t;
  using Sums [[gnu::vector_size(32)]] = int32_t;
  constexpr size_t kVectorBytes = 16;
  const size_t vectors = panel.vectors.size();
  const size_t steps =
      panel.source.run_starts.size() * divide_rounding_up<size_t>(panel.run_length, 4);
  for (size_t v = 0; v < vectors; ++v) {
    std::byte* step = panel.to + vectors * sizeof(Terms) + v * kVectorBytes;
    unzip_pairs<int16_t>(step, vectors * kVectorBytes, steps);
    Sums sums{};
    for (size_t i = 0; i < steps; ++i, step += vectors * kVectorBytes) {
      Bytes second;
      std::memcpy(&second, step + sizeof second, sizeof second);
      sums += __builtin_convertvector(second, Sums);
    }
    for (size_t lane = 0; lane < 4; ++lane)
      reinterpret_cast<Terms*>(panel.to)[v].excess[lane] =
          static_cast<int32_t>(int64_t{sums[2 * lane]} + sums[2 * lane + 1]);
  }
}

void pack_halves(const PanelPacking& panel) {
  for (size_t v = 0; v < panel.vectors.size() && panel.run_length > 0; ++v) {
    copy_columns(panel, sizeof(uint16_t), panel.columns_of(v),
                 {0, panel.run_length, panel.to + v * panel.codes.vector_bytes,
                  panel.lanes() * sizeof(uint16_t), nullptr});
  }
}

}  // namespace lamina::cpu
