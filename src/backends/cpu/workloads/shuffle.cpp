#include "cpu/workloads/shuffle.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace lamina::cpu {
namespace {

constexpr auto kWindowBytes = static_cast<ptrdiff_t>(kShuffleBytes);

}  // namespace

std::optional<Shuffle> Shuffle::of(std::vector<Origin> row, std::vector<ptrdiff_t> steps,
                                   const MoveKernels& move) {
  const size_t row_bytes = row.size();
  Shuffle shuffle;
  shuffle.row_ = std::move(row);
  shuffle.steps_ = std::move(steps);
  shuffle.move_ = &move;
  const size_t whole_vectors = std::lcm(row_bytes, kShuffleBytes);
  if (whole_vectors <= kLongestRow) shuffle.group_ = whole_vectors / row_bytes;
  std::optional<std::vector<ptrdiff_t>> ends;
  while (!(ends = shuffle.ends_of_reads())) {
    shuffle.group_ *= 2;
    if (shuffle.group_ * row_bytes > 2 * kLongestRow) return std::nullopt;
  }
  const size_t bytes = shuffle.group_ * row_bytes;
  shuffle.pieces_.reserve(divide_rounding_up(bytes, kShuffleBytes));
  for (size_t offset = 0; offset < bytes; offset += kShuffleBytes) {
    const auto piece = shuffle.piece_at(std::min(offset, bytes - kShuffleBytes), *ends);
    if (!piece) return std::nullopt;
    shuffle.pieces_.push_back(*piece);
  }
  return shuffle;
}

Shuffle::Origin Shuffle::origin_in_group(size_t byte) const {
  const auto [source, offset] = row_[byte % row_.size()];
  return {source, offset + static_cast<ptrdiff_t>(byte / row_.size()) * steps_[source]};
}

std::optional<std::vector<ptrdiff_t>> Shuffle::ends_of_reads() const {
  std::vector<ptrdiff_t> firsts(steps_.size(), PTRDIFF_MAX);
  std::vector<ptrdiff_t> ends(steps_.size(), PTRDIFF_MIN);
  for (const auto [source, offset] : row_) {
    const ptrdiff_t last = offset + static_cast<ptrdiff_t>(group_ - 1) * steps_[source];
    firsts[source] = std::min({firsts[source], offset, last});
    ends[source] = std::max({ends[source], offset + 1, last + 1});
  }
  for (size_t source = 0; source < ends.size(); ++source) {
    if (firsts[source] < ends[source] && ends[source] - firsts[source] < kWindowBytes)
      return std::nullopt;
  }
  return ends;
}

std::optional<Shuffle::Piece> Shuffle::piece_at(size_t offset,
                                                std::span<const ptrdiff_t> ends) const {
  std::array<Origin, kShuffleBytes> origins{};
  for (size_t i = 0; i < kShuffleBytes; ++i) origins[i] = origin_in_group(offset + i);
  // Each window starts at the earliest byte that is still missing.
  constexpr size_t kPlaced = SIZE_MAX;
  const auto order = [](const Origin& origin) { return std::pair(origin.source, origin.offset); };
  Piece piece{offset};
  for (Origin next; (next = std::ranges::min(origins, {}, order)).source != kPlaced;) {
    if (piece.count == kMostShuffleWindows) return std::nullopt;
    Window& window = piece.windows[piece.count++];
    window.start = {next.source, std::min(next.offset, ends[next.source] - kWindowBytes)};
    for (size_t i = 0; i < kShuffleBytes; ++i) {
      const ptrdiff_t place = origins[i].offset - window.start.offset;
      const bool is_inside = origins[i].source == next.source && place < kWindowBytes;
      window.places[i] = is_inside ? static_cast<uint8_t>(place) : kOtherWindow;
      if (is_inside) origins[i].source = kPlaced;
    }
  }
  return piece;
}

void Shuffle::run_groups(std::span<const void* const> sources, std::byte* to, size_t first_row,
                         size_t groups) const {
  std::array<ShuffleWindow, kMostShuffleWindows> windows{};
  for (const Piece& piece : pieces_) {
    for (size_t i = 0; i < piece.count; ++i) {
      const auto [source, offset] = piece.windows[i].start;
      const ptrdiff_t step = steps_[source];
      windows[i] = {static_cast<const std::byte*>(sources[source]) +
                        (offset + static_cast<ptrdiff_t>(first_row) * step),
                    static_cast<ptrdiff_t>(group_) * step, piece.windows[i].places.data()};
    }
    move_->shuffle({windows.data(), piece.count}, to + first_row * row_.size() + piece.offset,
                   static_cast<ptrdiff_t>(group_ * row_.size()), groups);
  }
}

void Shuffle::run(std::span<const void* const> sources, std::byte* to, Interval rows) const {
  if (rows.size() < group_) {
    for (size_t byte = rows.begin * row_.size(); byte < rows.end * row_.size(); ++byte) {
      const auto [source, offset] = origin_in_group(byte);
      to[byte] = static_cast<const std::byte*>(sources[source])[offset];
    }
    return;
  }
  // Each piece passes over a strip, which so many groups keep within the L1 cache.
  constexpr size_t kStrip = 64;
  size_t row = rows.begin;
  for (size_t left = rows.size() / group_; left > 0;) {
    const size_t groups = pieces_.size() == 1 ? left : std::min(left, kStrip);
    run_groups(sources, to, row, groups);
    row += groups * group_;
    left -= groups;
  }
  if (row < rows.end) run_groups(sources, to, rows.end - group_, 1);
}

}  // namespace lamina::cpu
