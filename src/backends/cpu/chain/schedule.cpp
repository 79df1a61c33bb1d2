#include "cpu/chain/schedule.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace lamina::cpu {
namespace {

bool is_ring(std::span<const Link> links, size_t link) {
  return !links[link].is_source() && link + 1 < links.size();
}

/// Steps through a strip, band by band.
class BandWalk {
 public:
  BandWalk(std::span<const Link> links, Interval strip, size_t band)
      : links_(links), remaining_(rows_needed(links, strip)), due_(links.size()), band_(band) {}

  /// Calls `visit(link, rows to compute, the first row that must be kept)` in the order of running.
  template <class Visit>
  void run(const Visit& visit) {
    const auto band = static_cast<int64_t>(band_);
    const auto end = static_cast<int64_t>(remaining_.back().end);
    for (int64_t row = first_target(); !remaining_.back().empty(); row += band) {
      aim_at(std::min(row, end));
      for (size_t link = 0; link < links_.size(); ++link) {
        const Interval rows = due_rows(link);
        if (rows.empty() || links_[link].is_source()) continue;
        visit(link, rows, std::min(rows.begin, first_row_in_use(link)));
        remaining_[link].begin = rows.end;
      }
    }
  }

 private:
  /// Works out how far each link must have come for the output to reach `row`.
  void aim_at(int64_t row) {
    std::ranges::fill(due_, std::numeric_limits<int64_t>::min());
    due_.back() = row;
    for (size_t i = links_.size(); i-- > 0;) {
      const Link& link = links_[i];
      if (link.is_source()) continue;
      // Far outside the image the distance no longer matters, and must not grow with each stride.
      const int64_t end =
          std::clamp<int64_t>(due_[i], -kFar, static_cast<int64_t>(link.shape.height));
      due_[link.input] = std::max(due_[link.input], link.window.end(end));
      if (link.second != kNoLink) due_[link.second] = std::max(due_[link.second], end);
    }
  }

  Interval due_rows(size_t link) const {
    return {remaining_[link].begin, std::min(links_[link].clamp(due_[link]), remaining_[link].end)};
  }

  /// The windows of a long chain add up, so its first band would need tall rings. Aiming short of
  /// the strip at first fills the chain gradually.
  int64_t first_target() {
    const auto band = static_cast<int64_t>(band_);
    int64_t row = static_cast<int64_t>(remaining_.back().begin) + band;
    if (band_ >= remaining_.back().size()) return row;
    for (size_t step = 0; step < links_.size() && overfills(row); ++step) row -= band;
    return row;
  }

  bool overfills(int64_t row) {
    aim_at(row);
    for (size_t link = 0; link < links_.size(); ++link) {
      const size_t usual =
          band_ * divide_rounding_up(links_[link].shape.height, links_.back().shape.height);
      const Interval rows = due_rows(link);
      if (is_ring(links_, link) && !rows.empty() && rows.size() > usual + 2) return true;
    }
    return false;
  }

  size_t first_row_in_use(size_t link) const {
    size_t first = SIZE_MAX;
    for (size_t i = link + 1; i < links_.size(); ++i) {
      if (remaining_[i].empty()) continue;
      const size_t next = remaining_[i].begin;
      if (links_[i].second == link) first = std::min(first, next);
      if (links_[i].input == link) {
        first =
            std::min(first, links_[link].clamp(links_[i].window.begin(static_cast<int64_t>(next))));
      }
    }
    return first;
  }

  static constexpr int64_t kFar = 1 << 20;

  std::span<const Link> links_;
  std::vector<Interval> remaining_;
  std::vector<int64_t> due_;
  size_t band_;
};

std::vector<Call> calls_of(std::span<const Link> links, std::span<const size_t> ring_rows,
                           Interval strip, size_t band) {
  std::vector<Call> calls;
  std::vector<size_t> origins(links.size());
  const auto next_wrap = [&](size_t link, size_t row) {
    return row + ring_rows[link] - (row - origins[link]) % ring_rows[link];
  };
  BandWalk(links, strip, band).run([&](size_t index, Interval rows, size_t first_kept) {
    const Link& link = links[index];
    // An empty ring starts afresh, which saves a wrap and keeps to the lines that are in cache.
    if (is_ring(links, index) && first_kept == rows.begin) origins[index] = rows.begin;
    while (!rows.empty()) {
      size_t end = std::min(rows.end, next_wrap(index, rows.begin));
      if (link.is_pointwise) end = std::min(end, next_wrap(link.input, rows.begin));
      if (link.second != kNoLink) end = std::min(end, next_wrap(link.second, rows.begin));
      calls.push_back({index,
                       {rows.begin, end},
                       origins[index],
                       origins[link.input],
                       link.second == kNoLink ? 0 : origins[link.second]});
      rows.begin = end;
    }
  });
  return calls;
}

}  // namespace

Schedule make_schedule(std::span<const Link> links, const Pace& pace) {
  Schedule schedule;
  for (size_t link = 0; link < links.size(); ++link) {
    const bool whole = !pace.depth_first || !is_ring(links, link);
    schedule.ring_rows.push_back(std::max<size_t>(whole ? links[link].shape.height : 0, 1));
  }
  if (!pace.depth_first) return schedule;
  for (size_t strip = 0; strip < pace.strips; ++strip) {
    BandWalk(links, links.back().rows({strip, pace.strips}), pace.band)
        .run([&](size_t link, Interval rows, size_t first_kept) {
          schedule.ring_rows[link] = std::max(schedule.ring_rows[link], rows.end - first_kept);
        });
  }
  for (size_t strip = 0; strip < pace.strips; ++strip) {
    schedule.strips.push_back(
        calls_of(links, schedule.ring_rows, links.back().rows({strip, pace.strips}), pace.band));
  }
  return schedule;
}

}  // namespace lamina::cpu
