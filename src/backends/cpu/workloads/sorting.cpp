// TopK and Unique, which both order elements by their keys.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/simd/move.h"
#include "cpu/simd/order.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "numerics/run_size.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {
namespace {

KeyFormat key_format(DataType type, Extreme first) {
  const size_t bytes = size_of(type);
  const int64_t infinity = type == DataType::Float16    ? 0x7C00
                           : type == DataType::BFloat16 ? 0x7F80
                           : type == DataType::Float32  ? 0x7F800000
                           : type == DataType::Float64  ? 0x7FF0000000000000
                                                        : 0;
  // An unsigned integer's top bit has been taken for a sign.
  const bool is_unsigned = !is_float(type) && range_of(type).min == 0;
  const auto top_bits = static_cast<int64_t>(is_unsigned ? ~uint64_t{0} << (8 * bytes - 1) : 0);
  return {bytes, infinity, first == Extreme::Max ? top_bits : ~top_bits};
}

/// `LineArrays` in scratch space.
template <class Key>
class LineScratch {
 public:
  LineScratch(ScratchPlan& plan, size_t count, size_t workers)
      : room_(round_up(count, kOrderPadding) + kOrderPadding),
        keys_(plan.reserve<Key>(2 * room_ * workers)),
        places_(plan.reserve<uint32_t>(2 * room_ * workers)) {}

  LineArrays<Key> in(const RunContext& run, size_t worker) const {
    Key* const keys = keys_.in(run).data() + 2 * room_ * worker;
    uint32_t* const places = places_.in(run).data() + 2 * room_ * worker;
    return {keys, keys + room_, places, places + room_};
  }

 private:
  size_t room_;
  ScratchArray<Key> keys_;
  ScratchArray<uint32_t> places_;
};

/// A tensor of int32 or int64.
class IndexList {
 public:
  IndexList(void* data, DataType type) : data_(data), is_wide_(type == DataType::Int64) {}

  void set(size_t i, size_t index) const {
    if (is_wide_) {
      static_cast<int64_t*>(data_)[i] = static_cast<int64_t>(index);
    } else {
      static_cast<int32_t*>(data_)[i] = static_cast<int32_t>(index);
    }
  }

 private:
  void* data_;
  bool is_wide_;
};

/// Lines are taken a tile at a time, with as many in a tile as a vector has lanes. If `k` is small,
/// each lane ranks one line. Otherwise the lines are ranked in turn.
template <class Key>
class TopRanking final : public Workload {
 public:
  TopRanking(const Operation& operation, size_t threads, InstructionSet set)
      : layer_(operation.as<TopK>()),
        k_(static_cast<size_t>(layer_.k)),
        extents_(AxisExtents::along(operation.input(0).shape, layer_.axis)),
        format_(key_format(operation.input(0).type, layer_.function)),
        order_(order_kernels<Key>(set)),
        move_(move_kernels(set)),
        uses_columns_(suits_columns()),
        width_(is_last_axis() && !uses_columns_ ? 1 : std::min(order_.lanes, side())),
        tiles_across_(divide_rounding_up(side(), width_)),
        tiles_(tiles_across_ * (is_last_axis() ? 1 : extents_.outer)),
        workers_(std::min(tiles_, threads)),
        arrays_(plan_, uses_columns_ ? 0 : extents_.length, workers_),
        column_keys_(
            plan_.reserve<Key>(uses_columns_ ? extents_.length * order_.lanes * workers_ : 0)),
        turned_bytes_(is_last_axis() == uses_columns_ ? extents_.length * width_ * format_.bytes
                                                      : 0),
        turned_(plan_.reserve<std::byte>(turned_bytes_ * workers_)) {}

  size_t scratch_bytes() const override { return plan_.bytes(); }

  void run(const RunContext& run) const override {
    const size_t length = extents_.length;
    share_out(run.threads, tiles_, 2 * length * width_, [&](Interval tiles, size_t thread) {
      // With no more tiles than threads, each tile has scratch space of its own.
      const size_t worker = workers_ == tiles_ ? tiles.begin : thread;
      for (size_t index = tiles.begin; index < tiles.end; ++index) {
        const size_t plane = index / tiles_across_;
        const size_t first = index % tiles_across_ * width_;
        const auto start = [&](size_t count) {
          return is_last_axis() ? first * count : plane * count * extents_.inner + first;
        };
        const Tile tile{run.input<std::byte>(0) + start(length) * format_.bytes, start(k_),
                        std::min(width_, side() - first), worker,
                        turned_.in(run).data() + worker * turned_bytes_};
        uses_columns_ ? rank_in_columns(run, tile) : rank_in_turn(run, tile);
      }
    });
  }

 private:
  struct Tile {
    const std::byte* from;
    /// The element of the outputs at which the first line starts.
    size_t to;
    size_t lines;
    size_t worker;
    /// Room for the tile's elements, transposed.
    std::byte* turned;
  };

  bool is_last_axis() const { return extents_.inner == 1; }
  /// How many lines lie side by side.
  size_t side() const { return is_last_axis() ? extents_.outer : extents_.inner; }

  bool suits_columns() const {
    // Ranking a line alone takes about as long as this many insertions for each lane in use.
    constexpr size_t kInsertionsPerLine = 48;
    if (k_ > kMostRankedInColumns) return false;
    if (!is_last_axis() && 2 * side() >= order_.lanes) return true;
    return extents_.length * (k_ + 3) <= kInsertionsPerLine * std::min(side(), order_.lanes);
  }

  void rank_in_columns(const RunContext& run, const Tile& tile) const {
    const size_t length = extents_.length;
    const std::byte* from = tile.from;
    size_t step = extents_.inner * format_.bytes;
    if (is_last_axis()) {
      step = tile.lines * format_.bytes;
      move_.transpose({from, static_cast<ptrdiff_t>(length * format_.bytes), tile.turned,
                       static_cast<ptrdiff_t>(step), tile.lines},
                      length, format_.bytes);
      from = tile.turned;
    }
    Key places[kMostRankedInColumns * float_lanes(InstructionSet::Avx512)];
    Key* const keys = column_keys_.in(run).data() + tile.worker * length * order_.lanes;
    order_.make_keys(format_, from, step, length, tile.lines, keys);
    order_.rank_columns(keys, length, k_, places);
    write(run, tile, {0, tile.lines}, places, order_.lanes);
  }

  void rank_in_turn(const RunContext& run, const Tile& tile) const {
    const size_t length = extents_.length;
    const size_t bytes = length * format_.bytes;
    if (!is_last_axis()) {
      move_.transpose({tile.from, static_cast<ptrdiff_t>(extents_.inner * format_.bytes),
                       tile.turned, static_cast<ptrdiff_t>(bytes), length},
                      tile.lines, format_.bytes);
    }
    const LineArrays<Key> arrays = arrays_.in(run, tile.worker);
    for (size_t line = 0; line < tile.lines; ++line) {
      const std::byte* const from = is_last_axis() ? tile.from : tile.turned + line * bytes;
      order_.make_keys(format_, from, 0, 1, length, arrays.keys);
      write(run, tile, {line, line + 1}, order_.rank_line(arrays, length, k_), 1);
    }
  }

  /// `places` is [k, step], and starts with those of `lines`.
  template <class Place>
  void write(const RunContext& run, const Tile& tile, Interval lines, const Place* places,
             size_t step) const {
    with_run_size(format_.bytes, [&](auto bytes) {
      const IndexList indices(run.output(1), layer_.index_type);
      std::byte* const values = run.output<std::byte>(0);
      const size_t k = k_;
      const size_t inner = extents_.inner;
      for (size_t line = lines.begin; line < lines.end; ++line) {
        const std::byte* const from = tile.from + line * (inner == 1 ? extents_.length : 1) * bytes;
        const Place* const own = places + (line - lines.begin);
        size_t to = tile.to + line * (inner == 1 ? k : 1);
        for (size_t i = 0; i < k; ++i, to += inner) {
          const auto place = static_cast<size_t>(own[i * step]);
          std::memcpy(values + to * bytes, from + place * inner * bytes, bytes);
          indices.set(to, place);
        }
      }
    });
  }

  TopK layer_;
  size_t k_;
  AxisExtents extents_;
  KeyFormat format_;
  const OrderKernels<Key>& order_;
  const MoveKernels& move_;
  bool uses_columns_;
  /// The lines in a tile.
  size_t width_;
  size_t tiles_across_;
  size_t tiles_;
  size_t workers_;
  ScratchPlan plan_;
  LineScratch<Key> arrays_;
  ScratchArray<Key> column_keys_;
  size_t turned_bytes_;
  ScratchArray<std::byte> turned_;
};

/// Sorts the rows, so that equal ones lie side by side. No data can make that slow, as they could
/// a hash table.
template <class Key>
class DistinctRows final : public Workload {
 public:
  DistinctRows(const Operation& operation, size_t /*threads*/, InstructionSet set)
      : layer_(operation.as<Unique>()),
        rows_(AxisExtents::along(operation.input(0).shape, 0).length),
        width_(AxisExtents::along(operation.input(0).shape, 0).inner),
        format_(key_format(operation.input(0).type, Extreme::Min)),
        order_(order_kernels<Key>(set)),
        arrays_(plan_, rows_, 1),
        keys_(plan_.reserve<Key>(rows_ * width_ + kOrderPadding)),
        sorted_(plan_.reserve<uint32_t>(rows_)),
        groups_(plan_.reserve<uint32_t>(rows_)),
        starts_(plan_.reserve<uint32_t>(rows_ + 1)) {}

  size_t scratch_bytes() const override { return plan_.bytes(); }

  void run(const RunContext& run) const override {
    sort(run);
    const size_t count = find_groups(run);
    const std::span<const uint32_t> sorted = sorted_.in(run);
    const std::span<const uint32_t> groups = groups_.in(run);
    const std::span<const uint32_t> starts = starts_.in(run);
    const IndexList firsts(run.output(1), layer_.index_type);
    const IndexList inverse(run.output(2), layer_.index_type);
    const IndexList occurrences(run.output(3), layer_.index_type);
    // Where each group goes in the outputs.
    uint32_t* const slots = arrays_.in(run, 0).places;
    const size_t row_bytes = width_ * format_.bytes;
    with_run_size(row_bytes, [&](auto bytes) {
      for (uint32_t row = 0, met = 0; row < rows_; ++row) {
        const uint32_t group = groups[row];
        if (sorted[starts[group]] == row) {
          const size_t slot = slots[group] = layer_.sorted ? group : met++;
          std::copy_n(run.input<std::byte>(0) + row * bytes, size_t{bytes},
                      run.output<std::byte>(0) + slot * bytes);
          firsts.set(slot, row);
          occurrences.set(slot, starts[group + 1] - starts[group]);
        }
        inverse.set(row, slots[group]);
      }
    });
    for (const size_t slot : {0, 1, 3}) {
      const size_t bytes = slot == 0 ? row_bytes : size_of(layer_.index_type);
      std::fill_n(run.output<std::byte>(slot) + count * bytes, (rows_ - count) * bytes,
                  std::byte{});
    }
    *run.output<int64_t>(4) = static_cast<int64_t>(count);
  }

 private:
  /// Sorting by each column in turn, from the last, orders the rows as a dictionary does.
  void sort(const RunContext& run) const {
    const std::span<Key> keys = keys_.in(run);
    const std::span<uint32_t> sorted = sorted_.in(run);
    const std::span<uint32_t> spare = groups_.in(run);
    const LineArrays<Key> arrays = arrays_.in(run, 0);
    order_.make_keys(format_, run.input<std::byte>(0), 0, 1, rows_ * width_, keys.data());
    std::iota(sorted.begin(), sorted.end(), 0);
    for (size_t column = rows_ > 1 ? width_ : 0; column-- > 0;) {
      for (size_t i = 0; i < rows_; ++i) arrays.keys[i] = keys[sorted[i] * width_ + column];
      const uint32_t* const places = order_.rank_line(arrays, rows_, rows_);
      for (size_t i = 0; i < rows_; ++i) spare[i] = sorted[places[i]];
      std::ranges::copy(spare, sorted.begin());
      checkpoint(rows_);
    }
  }

  /// Numbers the groups of equal rows, and notes where each starts among the sorted ones.
  size_t find_groups(const RunContext& run) const {
    const Key* const keys = keys_.in(run).data();
    const std::span<const uint32_t> sorted = sorted_.in(run);
    const std::span<uint32_t> groups = groups_.in(run);
    const std::span<uint32_t> starts = starts_.in(run);
    uint32_t count = 0;
    for (uint32_t i = 0; i < rows_; ++i) {
      const Key* const row = keys + sorted[i] * width_;
      const Key* const before = keys + sorted[std::max(i, 1U) - 1] * width_;
      bool is_new = i == 0;
      for (size_t column = 0; column < width_; ++column) is_new |= row[column] != before[column];
      starts[count] = i;
      count += is_new ? 1 : 0;
      groups[sorted[i]] = count - 1;
    }
    starts[count] = static_cast<uint32_t>(rows_);
    return count;
  }

  Unique layer_;
  size_t rows_;
  size_t width_;
  KeyFormat format_;
  const OrderKernels<Key>& order_;
  ScratchPlan plan_;
  LineScratch<Key> arrays_;
  ScratchArray<Key> keys_;
  ScratchArray<uint32_t> sorted_;
  ScratchArray<uint32_t> groups_;
  ScratchArray<uint32_t> starts_;
};

template <template <class> class Ordering>
std::unique_ptr<Workload> make_ordering(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  if (size_of(operation.input(0).type) == sizeof(int64_t))
    return std::make_unique<Ordering<int64_t>>(operation, context.threads(), set);
  return std::make_unique<Ordering<int32_t>>(operation, context.threads(), set);
}

int64_t ordered_extent(const Operation& operation) {
  const Shape& shape = operation.input(0).shape;
  const auto* top = operation.layer().get_if<TopK>();
  return shape[resolve_axis(top != nullptr ? top->axis : 0, shape.rank())];
}

}  // namespace

void add_sorting_kernels(const Registrar& registrar) {
  using enum DataType;
  const std::vector<Rule> rules = {
      type_in(input(0), {Float32, Float16, BFloat16, Float64, Int8, UInt8, Int16, UInt16, Int32,
                         UInt32, Int64, UInt64}),
      covers_at_most("the axis", ordered_extent, INT32_MAX)};
  registrar.add<TopK>("top k", make_ordering<TopRanking>, rules);
  registrar.add<Unique>("unique", make_ordering<DistinctRows>, rules);
}

}  // namespace lamina::cpu
