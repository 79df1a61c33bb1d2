#include "lamina/layers/detection.h"

#include <algorithm>

#include "lamina/backend/elements.h"
#include "numerics/detector.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

/// Without samples or classes, no tensor bounds the number of boxes.
size_t boxes_to_read(const Operation& operation) {
  return operation.output().elements() == 0 ? 0 : static_cast<size_t>(operation.input(0).shape[1]);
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
      const size_t first = ((sample * boxes_.size) + box) * 4;
      const auto [top, bottom] = std::minmax({corners.real(first), corners.real(first + 2)});
      const auto [left, right] = std::minmax({corners.real(first + 1), corners.real(first + 3)});
      boxes_.in(run)[box] = {top, left, bottom, right};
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

}  // namespace

void add_detection_kernels(KernelTable& table) {
  table.add<DetectionPostProcess>("detect", {}, [](KernelContext& context) {
    return std::make_unique<Detector>(context.operation());
  });
  table.add<NonMaxSuppression>("suppress", {}, [](KernelContext& context) {
    return std::make_unique<Suppressor>(context.operation());
  });
}

}  // namespace lamina::reference
