#include "cpu/workloads/copy.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace lamina::cpu {
namespace {

constexpr size_t kTo = 0;
constexpr size_t kFrom = 1;
constexpr int64_t kFewRows = 8;
/// A call of a kernel should move at least this much, and a row of shuffles the second.
constexpr size_t kLeastBlockBytes = 2048;
constexpr size_t kLeastShuffledBytes = 128;
/// From here on, the kernel's way of repeating one row beats a shuffle.
constexpr int64_t kManyRepeats = 128;

using Loops = std::vector<Walk::Loop>;

bool is_run(const Walk::Loop& loop) { return loop.strides[kTo] == 1 && loop.strides[kFrom] == 1; }

/// Outermost first.
Loops loops_of(const Blocks& blocks) {
  Loops loops;
  loops.reserve(blocks.outer.size() + 2);
  loops = blocks.outer;
  if (blocks.rows.count > 1) loops.push_back(blocks.rows);
  loops.push_back(blocks.columns);
  return loops;
}

Walk::Loop take_innermost(Loops& loops) {
  if (loops.empty()) return {};
  const Walk::Loop loop = loops.back();
  loops.pop_back();
  return loop;
}

/// The same elements, in the order in which they lie in the destination.
Blocks in_written_order(const Walk& walk) {
  Blocks blocks = Blocks::of(walk);
  const auto stride = [](const Walk::Loop& loop) { return -std::abs(loop.strides[kTo]); };
  if (blocks.rows.count <= 1 || (std::ranges::is_sorted(walk.outer(), {}, stride) &&
                                 stride(blocks.rows) <= stride(blocks.columns)))
    return blocks;
  Loops loops = loops_of(blocks);
  std::ranges::sort(loops, {}, stride);
  Walk sorted(walk.origin());
  for (const Walk::Loop& loop : loops) sorted.loop(loop.count, loop.strides);
  return Blocks::of(sorted);
}

/// Counts in units of `unit` elements instead, if everything is a multiple of that.
bool count_in_units(int64_t unit, Offsets& origin, Loops& loops) {
  bool is_exact = true;
  const auto divide = [&](Offsets& offsets) {
    for (int64_t& offset : offsets) {
      is_exact = is_exact && offset % unit == 0;
      offset /= unit;
    }
  };
  divide(origin);
  for (Walk::Loop& loop : loops) divide(loop.strides);
  return is_exact;
}

/// Whether the kernel has vector code for the matrix: tiles, or planes to pixels and back.
bool suits_transposition(const Walk::Loop& rows, const Walk::Loop& columns, size_t element_bytes) {
  const auto spans = [&](const Walk::Loop& loop, size_t bytes) {
    return static_cast<size_t>(loop.count) * element_bytes >= bytes;
  };
  const auto are_pixels = [&](const Walk::Loop& channels, const Walk::Loop& pixels, size_t tensor) {
    return (element_bytes == 1 || element_bytes == 4) && channels.count <= 4 &&
           pixels.strides[tensor] == channels.count && spans(pixels, 256);
  };
  return (spans(rows, 32) && spans(columns, 16)) || are_pixels(rows, columns, kTo) ||
         are_pixels(columns, rows, kFrom);
}

}  // namespace

Copy::Copy(const Walk& walk, size_t element_bytes, InstructionSet set)
    : blocks_(in_written_order(walk)), element_bytes_(element_bytes), rows_(&move_kernels(set)) {
  const Walk::Loop& columns = blocks_.columns;
  const Walk::Loop& rows = blocks_.rows;
  if (columns.count == 1) return;
  if (columns.strides[kTo] == 1 && columns.strides[kFrom] == 0) method_ = Method::Fill;
  const bool has_runs = method_ == Method::Fill || is_run(columns);
  const bool repeats_one_run = is_run(columns) && rows.strides == Offsets{columns.count, 0};
  if (has_runs && (rows.count == 1 || (repeats_one_run && rows.count >= kManyRepeats))) return;
  const bool has_long_runs =
      has_runs && static_cast<size_t>(columns.count) * element_bytes >= kShuffleBytes;
  if (!has_long_runs && (arrange_transposition() || arrange_shuffle())) return;
  if (!has_runs || (rows.count < kFewRows && !blocks_.outer.empty())) lengthen_rows();
}

/// The columns become the loop that reads adjacent elements, and the rows the one that writes them.
/// A short run, such as a pixel, moves as one element.
bool Copy::arrange_transposition() {
  Loops loops = loops_of(blocks_);
  Offsets origin = blocks_.origin;
  size_t bytes = element_bytes_;
  if (is_run(loops.back())) {
    const int64_t unit = take_innermost(loops).count;
    bytes *= static_cast<size_t>(unit);
    if ((bytes > 4 && bytes != 8) || !count_in_units(unit, origin, loops)) return false;
  }
  const auto take_adjacent = [&](size_t tensor) -> std::optional<Walk::Loop> {
    const auto found = std::ranges::find_if(
        loops, [&](const Walk::Loop& loop) { return loop.strides[tensor] == 1; });
    if (found == loops.end()) return std::nullopt;
    const Walk::Loop loop = *found;
    loops.erase(found);
    return loop;
  };
  const std::optional<Walk::Loop> columns = take_adjacent(kFrom);
  const std::optional<Walk::Loop> rows = take_adjacent(kTo);
  if (!columns || !rows || !suits_transposition(*rows, *columns, bytes)) return false;
  blocks_ = {origin, std::move(loops), *rows, *columns};
  element_bytes_ = bytes;
  method_ = Method::Transpose;
  return true;
}

/// The innermost loops become the pattern of a shuffle, and the next one its rows.
bool Copy::arrange_shuffle() {
  Loops loops = loops_of(blocks_);
  size_t total = element_bytes_;
  for (const Walk::Loop& loop : loops) total *= static_cast<size_t>(loop.count);
  if (total < Shuffle::kLeastBytes || loops.back().strides[kTo] != 1) return false;

  const auto size = static_cast<ptrdiff_t>(element_bytes_);
  std::vector<Shuffle::Origin> row;
  for (ptrdiff_t byte = 0; byte < size; ++byte) row.push_back({0, byte});
  for (; loops.size() > 1; loops.pop_back()) {
    const Walk::Loop& loop = loops.back();
    const size_t bytes = row.size() * static_cast<size_t>(loop.count);
    const bool continues = loops[loops.size() - 2].strides[kTo] == loop.count * loop.strides[kTo];
    if (bytes > Shuffle::kLongestRow || !continues) break;
    const size_t period = row.size();
    row.resize(bytes);
    for (size_t i = period; i < bytes; ++i)
      row[i].offset = row[i - period].offset + loop.strides[kFrom] * size;
  }
  const Walk::Loop columns = take_innermost(loops);
  if (row.size() * static_cast<size_t>(columns.count) < kLeastShuffledBytes) return false;
  shuffle_ = Shuffle::of(std::move(row), {columns.strides[kFrom] * size}, *rows_);
  if (!shuffle_) return false;
  const Walk::Loop rows = take_innermost(loops);
  blocks_ = {blocks_.origin, std::move(loops), rows, columns};
  method_ = Method::Shuffle;
  return true;
}

/// A block of a few short rows would not repay its call, so the next longer loop takes their place.
void Copy::lengthen_rows() {
  Loops loops = loops_of(blocks_);
  const bool has_runs = method_ == Method::Fill || is_run(loops.back());
  const Walk::Loop columns = has_runs ? take_innermost(loops) : Walk::Loop{};
  if (static_cast<size_t>(columns.count) * element_bytes_ < kLeastBlockBytes) {
    const auto longer = std::find_if(loops.rbegin(), loops.rend(),
                                     [](const Walk::Loop& loop) { return loop.count >= kFewRows; });
    if (longer != loops.rend()) std::rotate(loops.rbegin(), longer, longer + 1);
  }
  const Walk::Loop rows = take_innermost(loops);
  blocks_ = {blocks_.origin, std::move(loops), rows, columns};
}

bool Copy::is_identity(size_t elements) const {
  return method_ == Method::Runs && blocks_.origin == Offsets{} && blocks_.outer.empty() &&
         blocks_.rows.count == 1 && std::cmp_equal(blocks_.columns.count, elements);
}

void Copy::run_block(const MoveBlock& block, size_t columns) const {
  if (method_ == Method::Transpose) return rows_->transpose(block, columns, element_bytes_);
  if (method_ == Method::Fill) return rows_->fill(block, columns, element_bytes_);
  if (method_ == Method::Runs) return rows_->copy(block, columns * element_bytes_);
  for (ptrdiff_t row = 0; std::cmp_less(row, block.rows); ++row) {
    const void* const source = block.from + row * block.from_step;
    shuffle_->run({&source, 1}, block.to + row * block.to_step, {0, columns});
  }
}

void Copy::run(const void* from, void* to, ThreadPool& pool) const {
  const auto size = static_cast<ptrdiff_t>(element_bytes_);
  const bool transposes = method_ == Method::Transpose;
  const Walk::Loop& written_rows = transposes ? blocks_.columns : blocks_.rows;
  const auto work = static_cast<size_t>(shuffle_     ? blocks_.columns.strides[kTo]
                                        : transposes ? 2
                                                     : 1);
  blocks_.for_each(pool, work, [&](const Offsets& at, size_t rows, size_t columns) {
    run_block(
        {static_cast<const std::byte*>(from) + at[kFrom] * size, blocks_.rows.strides[kFrom] * size,
         static_cast<std::byte*>(to) + at[kTo] * size, written_rows.strides[kTo] * size, rows},
        columns);
  });
}

}  // namespace lamina::cpu
