#pragma once

// Non-maximum suppression, and the SSD decoder that is built on it.

#include <algorithm>
#include <cstddef>
#include <span>

#include "lamina/backend/checkpoint.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/detection.h"
#include "lamina/operation.h"
#include "numerics/scratch_plan.h"

namespace lamina {

struct Box {
  double top;
  double left;
  double bottom;
  double right;

  /// From two opposite corners.
  static Box between(double y1, double x1, double y2, double x2) {
    const auto [top, bottom] = std::minmax({y1, y2});
    const auto [left, right] = std::minmax({x1, x2});
    return {top, left, bottom, right};
  }

  double area() const { return std::max(bottom - top, 0.0) * std::max(right - left, 0.0); }
};

/// In float32, like the threshold, so that an overlap that is exactly the threshold compares equal.
float intersection_over_union(const Box& a, const Box& b);

/// What a box that is kept leaves of the score of one that it overlaps so far. NaN stands for
/// nothing, since it is above no threshold.
float softened(const SoftNonMaxSuppression& layer, float score, float overlap);

struct Candidate {
  double score;
  size_t label;
  size_t box;
};

/// A total order, even with NaN scores, which come last.
bool is_better(const Candidate& a, const Candidate& b);

/// The best `limit` candidates that overlap no better survivor by more than `threshold`, in order.
/// Few are ever looked at, so they come from a heap, and `prepare(box)` is called before a box is
/// read.
template <class Prepare>
std::span<Candidate> suppress(std::span<Candidate> candidates, std::span<const Box> boxes,
                              float threshold, size_t limit, const Prepare& prepare) {
  const auto is_worse = [](const Candidate& a, const Candidate& b) { return is_better(b, a); };
  // The heap is reversed, so that it gives up its elements at the front.
  std::make_heap(candidates.rbegin(), candidates.rend(), is_worse);
  size_t kept = 0;
  for (auto end = candidates.rend(); end != candidates.rbegin() && kept < limit; --end) {
    std::pop_heap(candidates.rbegin(), end, is_worse);
    const Candidate candidate = end[-1];
    prepare(candidate.box);
    checkpoint(1 + kept);
    const auto overlaps = [&](const Candidate& better) {
      return intersection_over_union(boxes[candidate.box], boxes[better.box]) > threshold;
    };
    if (std::ranges::none_of(candidates.first(kept), overlaps)) candidates[kept++] = candidate;
  }
  return candidates.first(kept);
}

/// The workload of `DetectionPostProcess`.
class Detector : public Workload {
 public:
  explicit Detector(const Operation& operation);

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  void run(const RunContext& run) const override;

 protected:
  /// Sets each box's score to that of its best class. A backend may know a faster way.
  virtual void find_best_scores(const RunContext& run, std::span<Candidate> boxes) const;
  /// Lists the boxes whose score in `column` is `least` or more, and perhaps others. It sets only
  /// their `box`, and returns how many there are.
  virtual size_t shortlist(const RunContext& run, size_t column, double least,
                           std::span<Candidate> boxes) const;

 private:
  Box decode(const RunContext& run, size_t box) const;
  Candidate candidate(const ElementReader& scores, size_t box, size_t label) const;
  std::span<Candidate> best_labels(const RunContext& run, size_t box, size_t limit) const;
  std::span<Candidate> survivors(const RunContext& run, std::span<Candidate> proposed,
                                 size_t limit) const;
  size_t detect_per_class(const RunContext& run) const;
  size_t detect_across_classes(const RunContext& run) const;
  void write(const RunContext& run, size_t row, const Candidate& detection) const;

  Operation operation_;
  DetectionPostProcess layer_;
  size_t classes_;
  size_t max_detections_;
  size_t columns_;
  ScratchPlan scratch_;
  ScratchArray<Box> boxes_;
  /// The detections so far, followed by one class's candidates.
  ScratchArray<Candidate> candidates_;
  /// One box's classes.
  ScratchArray<Candidate> labels_;
};

}  // namespace lamina
