#include "cpu/chain/schedule.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace lamina::cpu {
namespace {

bool is_ring(std::span<const ChainTensor> tensors, size_t tensor) {
  return !tensors[tensor].is_source() && tensor + 1 < tensors.size();
}

/// Steps through a strip, band by band.
class BandWalk {
 public:
  BandWalk(std::span<const ChainTensor> tensors, Interval strip, size_t band)
      : tensors_(tensors),
        remaining_(rows_needed(tensors, strip)),
        due_(tensors.size()),
        band_(band) {}

  /// Calls `visit(tensor, rows to compute, the first row that must be kept)` in the order of
  /// running.
  template <class Visit>
  void run(const Visit& visit) {
    const auto band = static_cast<int64_t>(band_);
    const auto end = static_cast<int64_t>(remaining_.back().end);
    for (int64_t row = first_target(); !remaining_.back().empty(); row += band) {
      aim_at(std::min(row, end));
      for (size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
        const Interval rows = due_rows(tensor);
        if (rows.empty() || tensors_[tensor].is_source()) continue;
        visit(tensor, rows, std::min(rows.begin, first_row_in_use(tensor)));
        remaining_[tensor].begin = rows.end;
      }
    }
  }

 private:
  /// Works out how far each tensor must have come for the output to reach `row`.
  void aim_at(int64_t row) {
    std::ranges::fill(due_, std::numeric_limits<int64_t>::min());
    due_.back() = row;
    for (size_t i = tensors_.size(); i-- > 0;) {
      const ChainTensor& tensor = tensors_[i];
      if (tensor.is_source()) continue;
      // Far outside the image the distance no longer matters, and must not grow with each stride.
      const int64_t end =
          std::clamp<int64_t>(due_[i], -kFar, static_cast<int64_t>(tensor.shape.height));
      due_[tensor.input] = std::max(due_[tensor.input], tensor.window.end(end));
      if (tensor.second != kNoTensor) due_[tensor.second] = std::max(due_[tensor.second], end);
    }
  }

  Interval due_rows(size_t tensor) const {
    return {remaining_[tensor].begin,
            std::min(tensors_[tensor].clamp(due_[tensor]), remaining_[tensor].end)};
  }

  /// The windows of a long chain add up, so its first band would need tall rings. Aiming short of
  /// the strip at first fills the chain gradually.
  int64_t first_target() {
    const auto band = static_cast<int64_t>(band_);
    int64_t row = static_cast<int64_t>(remaining_.back().begin) + band;
    if (band_ >= remaining_.back().size()) return row;
    for (size_t step = 0; step < tensors_.size() && overfills(row); ++step) row -= band;
    return row;
  }

  bool overfills(int64_t row) {
    aim_at(row);
    for (size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
      const size_t usual =
          band_ * divide_rounding_up(tensors_[tensor].shape.height, tensors_.back().shape.height);
      const Interval rows = due_rows(tensor);
      if (is_ring(tensors_, tensor) && !rows.empty() && rows.size() > usual + 2) return true;
    }
    return false;
  }

  size_t first_row_in_use(size_t tensor) const {
    size_t first = SIZE_MAX;
    for (size_t i = tensor + 1; i < tensors_.size(); ++i) {
      if (remaining_[i].empty()) continue;
      const size_t next = remaining_[i].begin;
      if (tensors_[i].second == tensor) first = std::min(first, next);
      if (tensors_[i].input == tensor) {
        first = std::min(
            first, tensors_[tensor].clamp(tensors_[i].window.begin(static_cast<int64_t>(next))));
      }
    }
    return first;
  }

  static constexpr int64_t kFar = 1 << 20;

  std::span<const ChainTensor> tensors_;
  std::vector<Interval> remaining_;
  std::vector<int64_t> due_;
  size_t band_;
};

std::vector<BandCall> calls_of(std::span<const ChainTensor> tensors,
                               std::span<const size_t> ring_rows, Interval strip, size_t band) {
  std::vector<BandCall> calls;
  std::vector<size_t> origins(tensors.size());
  const auto next_wrap = [&](size_t tensor, size_t row) {
    return row + ring_rows[tensor] - (row - origins[tensor]) % ring_rows[tensor];
  };
  BandWalk(tensors, strip, band).run([&](size_t index, Interval rows, size_t first_kept) {
    const ChainTensor& tensor = tensors[index];
    // An empty ring starts afresh, which saves a wrap and keeps to the lines that are in cache.
    if (is_ring(tensors, index) && first_kept == rows.begin) origins[index] = rows.begin;
    while (!rows.empty()) {
      size_t end = std::min(rows.end, next_wrap(index, rows.begin));
      if (tensor.is_pointwise) end = std::min(end, next_wrap(tensor.input, rows.begin));
      if (tensor.second != kNoTensor) end = std::min(end, next_wrap(tensor.second, rows.begin));
      calls.push_back({index,
                       {rows.begin, end},
                       origins[index],
                       origins[tensor.input],
                       tensor.second == kNoTensor ? 0 : origins[tensor.second]});
      rows.begin = end;
    }
  });
  return calls;
}

}  // namespace

BandSchedule schedule_bands(std::span<const ChainTensor> tensors, const Tiling& tiling) {
  BandSchedule schedule;
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    const bool whole = !tiling.depth_first || !is_ring(tensors, tensor);
    schedule.ring_rows.push_back(std::max<size_t>(whole ? tensors[tensor].shape.height : 0, 1));
  }
  if (!tiling.depth_first) return schedule;
  for (size_t strip = 0; strip < tiling.strips; ++strip) {
    BandWalk(tensors, tensors.back().rows({strip, tiling.strips}), tiling.band)
        .run([&](size_t tensor, Interval rows, size_t first_kept) {
          schedule.ring_rows[tensor] = std::max(schedule.ring_rows[tensor], rows.end - first_kept);
        });
  }
  for (size_t strip = 0; strip < tiling.strips; ++strip) {
    schedule.strips.push_back(calls_of(tensors, schedule.ring_rows,
                                       tensors.back().rows({strip, tiling.strips}), tiling.band));
  }
  return schedule;
}

}  // namespace lamina::cpu
