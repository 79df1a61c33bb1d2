#include "numerics/detector.h"

#include <cmath>
#include <limits>
#include <tuple>

namespace lamina {
namespace {

/// The best `limit` candidates, in order.
std::span<Candidate> best_of(std::span<Candidate> candidates, size_t limit) {
  const std::span<Candidate> best = candidates.first(std::min(limit, candidates.size()));
  std::partial_sort(candidates.begin(), candidates.begin() + std::ssize(best), candidates.end(),
                    is_better);
  return best;
}

}  // namespace

float intersection_over_union(const Box& a, const Box& b) {
  const Box common{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                   std::min(a.right, b.right)};
  const double shared = common.area();
  return shared > 0 ? static_cast<float>(shared / (a.area() + b.area() - shared)) : 0;
}

float softened(const SoftNonMaxSuppression& layer, float score, float overlap) {
  if (overlap >= layer.iou_threshold) return std::numeric_limits<float>::quiet_NaN();
  if (layer.sigma == 0 || !(overlap > 0)) return score;
  return score * std::exp(-0.5F / layer.sigma * overlap * overlap);
}

bool is_better(const Candidate& a, const Candidate& b) {
  if (a.score > b.score || a.score < b.score) return a.score > b.score;
  const auto rank = [](const Candidate& c) {
    const bool is_nan = std::isnan(c.score);
    return std::tuple(is_nan, is_nan ? 0 : -c.score, c.label, c.box);
  };
  return rank(a) < rank(b);
}

Detector::Detector(const Operation& operation)
    : operation_(operation),
      layer_(operation.as<DetectionPostProcess>()),
      classes_(static_cast<size_t>(layer_.classes)),
      max_detections_(static_cast<size_t>(layer_.max_detections)),
      columns_(static_cast<size_t>(operation.input(1).shape[2])),
      boxes_(scratch_.reserve<Box>(static_cast<size_t>(operation.input(0).shape[1]))),
      candidates_(scratch_.reserve<Candidate>(max_detections_ + boxes_.size)),
      labels_(scratch_.reserve<Candidate>(boxes_.size == 0 ? 0 : classes_)) {}

void Detector::run(const RunContext& run) const {
  for (size_t slot = 0; slot < run.outputs.size(); ++slot) {
    std::fill_n(run.output<float>(slot), operation_.output(slot).elements(), 0.0F);
  }
  if (boxes_.size == 0) return;
  const size_t count = layer_.regular_nms ? detect_per_class(run) : detect_across_classes(run);
  *run.output<float>(3) = static_cast<float>(count);
}

Box Detector::decode(const RunContext& run, size_t box) const {
  const ElementReader encodings(operation_.input(0), run.input(0));
  const ElementReader anchors(operation_.input(2), run.input(2));
  const auto width = static_cast<size_t>(operation_.input(0).shape[2]);
  // Axis 0 is y and axis 1 is x; each one's size is two places after its centre.
  const auto edges = [&](size_t axis, double centre_scale, double size_scale) {
    const size_t encoding = (box * width) + axis;
    const size_t anchor = (box * 4) + axis;
    const double size = anchors.real(anchor + 2);
    const double centre = (encodings.real(encoding) / centre_scale * size) + anchors.real(anchor);
    const double half = std::exp(encodings.real(encoding + 2) / size_scale) * size / 2;
    return std::pair(centre - half, centre + half);
  };
  const auto [top, bottom] = edges(0, layer_.scale_y, layer_.scale_h);
  const auto [left, right] = edges(1, layer_.scale_x, layer_.scale_w);
  return {top, left, bottom, right};
}

Candidate Detector::candidate(const ElementReader& scores, size_t box, size_t label) const {
  const size_t background = columns_ - classes_;
  return {scores.real((box * columns_) + background + label), label, box};
}

std::span<Candidate> Detector::best_labels(const RunContext& run, size_t box, size_t limit) const {
  const ElementReader scores(operation_.input(1), run.input(1));
  const std::span<Candidate> labels = labels_.in(run);
  for (size_t label = 0; label < classes_; ++label) labels[label] = candidate(scores, box, label);
  return best_of(labels, limit);
}

void Detector::find_best_scores(const RunContext& run, std::span<Candidate> boxes) const {
  for (Candidate& box : boxes) box.score = best_labels(run, box.box, 1)[0].score;
}

size_t Detector::shortlist(const RunContext&, size_t, double, std::span<Candidate> boxes) const {
  for (size_t box = 0; box < boxes.size(); ++box) boxes[box].box = box;
  return boxes.size();
}

/// Suppresses among the candidates that score high enough, and decodes the survivors' boxes.
std::span<Candidate> Detector::survivors(const RunContext& run, std::span<Candidate> proposed,
                                         size_t limit) const {
  size_t count = 0;
  for (const Candidate& candidate : proposed) {
    if (candidate.score >= layer_.score_threshold) proposed[count++] = candidate;
  }
  const std::span<Box> boxes = boxes_.in(run);
  return suppress(proposed.first(count), boxes, layer_.iou_threshold, limit,
                  [&](size_t box) { boxes[box] = decode(run, box); });
}

size_t Detector::detect_per_class(const RunContext& run) const {
  const ElementReader scores(operation_.input(1), run.input(1));
  const std::span<Candidate> candidates = candidates_.in(run);
  const size_t limit = std::min(static_cast<size_t>(layer_.detections_per_class), max_detections_);
  size_t count = 0;
  for (size_t label = 0; label < classes_; ++label) {
    // Once the list is full, a box that is worse than all of it cannot change it.
    const bool is_full = count > 0 && count == max_detections_;
    const double least = is_full ? candidates[count - 1].score : layer_.score_threshold;
    std::span<Candidate> proposed = candidates.subspan(count, boxes_.size);
    proposed = proposed.first(shortlist(run, columns_ - classes_ + label, least, proposed));
    for (Candidate& entry : proposed) entry = candidate(scores, entry.box, label);
    const size_t added = survivors(run, proposed, limit).size();
    count = best_of(candidates.first(count + added), max_detections_).size();
  }
  for (size_t row = 0; row < count; ++row) write(run, row, candidates[row]);
  return count;
}

size_t Detector::detect_across_classes(const RunContext& run) const {
  const std::span<Candidate> proposed = candidates_.in(run).first(boxes_.size);
  // Without a label, equal scores rank by box alone.
  for (size_t box = 0; box < boxes_.size; ++box) proposed[box] = {0, 0, box};
  find_best_scores(run, proposed);
  const std::span<Candidate> kept = survivors(run, proposed, max_detections_);
  const auto rows_per_box = static_cast<size_t>(layer_.max_classes_per_detection);
  for (size_t i = 0; i < kept.size(); ++i) {
    size_t row = i * rows_per_box;
    for (const Candidate& label : best_labels(run, kept[i].box, rows_per_box)) {
      write(run, row++, label);
    }
  }
  return kept.size();
}

void Detector::write(const RunContext& run, size_t row, const Candidate& detection) const {
  const Box& box = boxes_.in(run)[detection.box];
  float* corner = run.output<float>(0) + (row * 4);
  for (const double edge : {box.top, box.left, box.bottom, box.right}) {
    *corner++ = static_cast<float>(edge);
  }
  run.output<float>(1)[row] = static_cast<float>(detection.label);
  run.output<float>(2)[row] = static_cast<float>(detection.score);
}

}  // namespace lamina
