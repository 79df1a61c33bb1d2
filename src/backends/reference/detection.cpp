#include "lamina/layers/detection.h"

#include <algorithm>
#include <cmath>

#include "lamina/backend/elements.h"
#include "numerics/detector.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

/// Without samples or classes, no tensor bounds the number of boxes.
size_t boxes_to_read(const Operation& operation) {
  return operation.output().elements() == 0 ? 0 : static_cast<size_t>(operation.input(0).shape[1]);
}

Box box_at(const ElementReader& corners, size_t index) {
  const auto corner = [&](size_t offset) { return corners.real((4 * index) + offset); };
  return Box::between(corner(0), corner(1), corner(2), corner(3));
}

class Suppressor final : public Workload {
 public:
  explicit Suppressor(const Operation& operation)
      : operation_(operation),
        layer_(operation.as<NonMaxSuppression>()),
        boxes_(scratch_.reserve<Box>(boxes_to_read(operation))),
        candidates_(scratch_.reserve<Candidate>(boxes_.size)) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    auto* selected = run.output<int64_t>(0);
    const size_t capacity = operation_.output(0).elements();
    std::fill_n(selected, capacity, 0);
    const Shape& scores = operation_.input(1).shape;
    size_t written = 0;
    for (size_t sample = 0; written < capacity && sample < static_cast<size_t>(scores[0]);
         ++sample) {
      read_boxes(run, sample);
      for (size_t label = 0; label < static_cast<size_t>(scores[1]); ++label) {
        for (const Candidate& kept : select(run, sample, label)) {
          for (const size_t index : {sample, label, kept.box}) {
            selected[written++] = static_cast<int64_t>(index);
          }
        }
      }
    }
    *run.output<int64_t>(1) = static_cast<int64_t>(written / 3);
  }

 private:
  void read_boxes(const RunContext& run, size_t sample) const {
    const ElementReader corners(operation_.input(0), run.input(0));
    for (size_t box = 0; box < boxes_.size; ++box) {
      boxes_.in(run)[box] = box_at(corners, (sample * boxes_.size) + box);
    }
  }

  std::span<Candidate> select(const RunContext& run, size_t sample, size_t label) const {
    const ElementReader scores(operation_.input(1), run.input(1));
    const auto classes = static_cast<size_t>(operation_.input(1).shape[1]);
    const std::span<Candidate> candidates = candidates_.in(run);
    size_t count = 0;
    for (size_t box = 0; box < boxes_.size; ++box) {
      const double score = scores.real((((sample * classes) + label) * boxes_.size) + box);
      if (score > layer_.score_threshold) candidates[count++] = {score, label, box};
    }
    return suppress(candidates.first(count), boxes_.in(run), layer_.iou_threshold,
                    static_cast<size_t>(layer_.max_per_class), [](size_t) {});
  }

  Operation operation_;
  NonMaxSuppression layer_;
  ScratchPlan scratch_;
  ScratchArray<Box> boxes_;
  ScratchArray<Candidate> candidates_;
};

/// A score is lowered only when its box is the best of the rest, by the boxes kept since it last
/// was, latest first. That fixes the order of the roundings.
class SoftSuppressor final : public Workload {
 public:
  explicit SoftSuppressor(const Operation& operation)
      : operation_(operation),
        layer_(operation.as<SoftNonMaxSuppression>()),
        waiting_(scratch_.reserve<Waiting>(operation.input(1).elements())) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const ElementReader corners(operation_.input(0), run.input(0));
    auto* const indices = run.output<int32_t>(0);
    std::fill_n(indices, layer_.max_boxes, 0);
    std::fill_n(run.output<float>(1), layer_.max_boxes, 0.0F);
    Waiting* const heap = waiting_.in(run).data();
    Waiting* end = heap;
    const auto offer = [&](const Waiting& entry) {
      if (!(entry.score > layer_.score_threshold)) return;
      *end++ = entry;
      std::push_heap(heap, end);
    };
    for (size_t box = 0; box < waiting_.size; ++box) offer({run.input<float>(1)[box], box, 0});

    int32_t kept = 0;
    while (end != heap && kept < layer_.max_boxes) {
      std::pop_heap(heap, end);
      const Waiting best = *--end;
      float score = best.score;
      for (int32_t other = kept; other-- > best.compared && score > layer_.score_threshold;) {
        const Box better = box_at(corners, static_cast<size_t>(indices[other]));
        score = softened(layer_, score, intersection_over_union(box_at(corners, best.box), better));
        checkpoint(1);
      }
      if (score != best.score) {
        offer({score, best.box, kept});
        continue;
      }
      indices[kept] = static_cast<int32_t>(best.box);
      run.output<float>(1)[kept++] = score + 0.0F;  // Never minus zero.
    }
    *run.output<int32_t>(2) = kept;
  }

 private:
  struct Waiting {
    float score;
    size_t box;
    /// How many of the boxes kept have had their effect on the score.
    int32_t compared;

    bool operator<(const Waiting& other) const {
      return score != other.score ? score < other.score : box > other.box;
    }
  };

  Operation operation_;
  SoftNonMaxSuppression layer_;
  ScratchPlan scratch_;
  ScratchArray<Waiting> waiting_;
};

class RegionSuppressor final : public Workload {
 public:
  explicit RegionSuppressor(const Operation& operation)
      : operation_(operation),
        layer_(operation.as<RegionSuppression>()),
        classes_(static_cast<size_t>(operation.input(1).shape[1])),
        most_(static_cast<size_t>(layer_.max_per_image)),
        candidates_(scratch_.reserve<Candidate>(operation.input(1).elements())) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    std::fill_n(run.output<int32_t>(0), candidates_.size, 0);
    std::fill_n(run.output<float>(1), candidates_.size, 0.0F);
    const std::span images(run.input<int32_t>(2), operation_.input(2).elements());
    int32_t count = 0;
    for (size_t first = 0, last = 0; first < images.size(); first = last) {
      while (last < images.size() && images[last] == images[first]) ++last;
      for (const Candidate& kept : best_of_image(run, first, last)) {
        run.output<int32_t>(0)[count] = static_cast<int32_t>(kept.box);
        run.output<float>(1)[count++] = static_cast<float>(kept.score);
      }
    }
    *run.output<int32_t>(2) = count;
  }

 private:
  /// Of the regions from `first` up to `last`, in the output's order.
  std::span<Candidate> best_of_image(const RunContext& run, size_t first, size_t last) const {
    const std::span<Candidate> room = candidates_.in(run);
    size_t count = 0;
    for (size_t label = 0; label < classes_; ++label) {
      size_t entered = 0;
      for (size_t region = first; region < last; ++region) {
        const size_t box = (region * classes_) + label;
        const float score = run.input<float>(1)[box];
        if (score > layer_.score_threshold) room[count + entered++] = {score, label, box};
      }
      checkpoint(last - first);
      count += keep_best(run, room.subspan(count, entered));
    }
    std::ranges::sort(room.first(count), is_better);
    const std::span<Candidate> best = room.first(std::min(count, most_));
    std::ranges::sort(best, [](const Candidate& a, const Candidate& b) {
      return a.label != b.label ? a.label < b.label : is_better(a, b);
    });
    return best;
  }

  /// Moves the boxes that one class keeps to the front, and returns their number.
  size_t keep_best(const RunContext& run, std::span<Candidate> rivals) const {
    const ElementReader corners(operation_.input(0), run.input(0));
    size_t kept = 0;
    for (size_t left = rivals.size(); kept < left && kept < most_; ++kept) {
      const std::span<Candidate> waiting = rivals.subspan(kept, left - kept);
      std::swap(waiting[0], *std::ranges::min_element(waiting, is_better));
      const Box best = box_at(corners, waiting[0].box);
      left = kept + 1;
      for (Candidate other : waiting.subspan(1)) {
        const float overlap = intersection_over_union(best, box_at(corners, other.box));
        other.score = static_cast<float>(other.score) * factor(overlap);
        if (other.score >= layer_.least_score) rivals[left++] = other;
      }
      checkpoint(waiting.size());
    }
    return kept;
  }

  float factor(float overlap) const {
    if (layer_.penalty == OverlapPenalty::Gaussian) {
      return std::exp(-overlap * overlap / layer_.sigma);
    }
    if (overlap < layer_.iou_threshold) return 1;
    return layer_.penalty == OverlapPenalty::Linear ? 1 - overlap : 0;
  }

  Operation operation_;
  RegionSuppression layer_;
  size_t classes_;
  size_t most_;
  ScratchPlan scratch_;
  ScratchArray<Candidate> candidates_;
};

}  // namespace

void add_detection_kernels(KernelTable& table) {
  table.add<RegionSuppression>("suppress regions", {}, [](KernelContext& context) {
    return std::make_unique<RegionSuppressor>(context.operation());
  });
  table.add<SoftNonMaxSuppression>("suppress softly", {}, [](KernelContext& context) {
    return std::make_unique<SoftSuppressor>(context.operation());
  });
  table.add<DetectionPostProcess>("detect", {}, [](KernelContext& context) {
    return std::make_unique<Detector>(context.operation());
  });
  table.add<NonMaxSuppression>("suppress", {}, [](KernelContext& context) {
    return std::make_unique<Suppressor>(context.operation());
  });
}

}  // namespace lamina::reference
