// Vectors of floats rule out nearly every pair of boxes. The few that are left get CpuRef's
// arithmetic, so the same boxes are kept.

#include "cpu/simd/suppression.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/workloads/registrar.h"
#include "numerics/detector.h"

namespace lamina::cpu {
namespace {

/// Boxes that wait, best first. Each is one integer: its score's rank, then its index inverted.
class BoxQueue {
 public:
  struct Entry {
    float score;
    size_t box;
  };

  BoxQueue(const SuppressionKernels& kernels, std::span<const float> scores, float threshold,
           uint64_t* room)
      : first_(room),
        end_(room + kernels.find_above(scores.data(), scores.size(), threshold, room)) {
    for (uint64_t& key : std::span(first_, end_)) key = key_of({scores[key], key});
    std::make_heap(first_, end_);
  }

  bool empty() const { return first_ == end_; }
  void push(Entry entry) {
    *end_++ = key_of(entry);
    std::push_heap(first_, end_);
  }
  Entry pop() {
    const uint64_t best = *first_;
    const auto size = static_cast<size_t>(--end_ - first_);
    // The hole sinks to the bottom without a branch that could be mispredicted.
    size_t hole = 0;
    for (size_t child = 1; child < size; child = 2 * hole + 1) {
      child += first_[child + 1] > first_[child] ? 1 : 0;
      if (child == size) --child;
      first_[hole] = first_[child];
      hole = child;
    }
    first_[hole] = *end_;
    std::push_heap(first_, first_ + hole + 1);
    const auto rank = static_cast<uint32_t>(best >> 32U);
    return {std::bit_cast<float>(rank >= kSign ? rank - kSign : ~rank),
            ~static_cast<uint32_t>(best)};
  }

 private:
  static constexpr uint32_t kSign = 1U << 31U;

  static uint64_t key_of(Entry entry) {
    // Adding zero makes the two zeros alike.
    const auto bits = std::bit_cast<uint32_t>(entry.score + 0.0F);
    return (uint64_t{bits >= kSign ? ~bits : bits + kSign} << 32U) |
           ~static_cast<uint32_t>(entry.box);
  }

  uint64_t* first_;
  uint64_t* end_;
};

class KeptBoxes {
 public:
  static size_t floats_for(size_t most) { return 5 * (most + kBoxSlack); }

  KeptBoxes(const SuppressionKernels& kernels, std::span<float> room) : kernels_(kernels) {
    const auto part = [&](size_t index) { return room.data() + index * (room.size() / 5); };
    parts_ = {part(0), part(1), part(2), part(3), part(4)};
  }

  static BoxParts<float> read(const float* corners) {
    constexpr double kLargestArea = 1e37;
    const Box box = Box::between(corners[0], corners[1], corners[2], corners[3]);
    const bool is_bounded =
        std::max({box.area(), box.bottom - box.top, box.right - box.left}) < kLargestArea;
    return {static_cast<float>(box.top), static_cast<float>(box.left),
            static_cast<float>(box.bottom), static_cast<float>(box.right),
            is_bounded ? static_cast<float>(box.area()) : NAN};
  }

  size_t size() const { return size_; }
  void add(const BoxParts<float>& box) {
    parts_.top[size_] = box.top;
    parts_.left[size_] = box.left;
    parts_.bottom[size_] = box.bottom;
    parts_.right[size_] = box.right;
    parts_.area[size_++] = box.area;
  }

  /// Gives `go_on` the overlaps with the boxes from the last down to `begin`, for as long as it
  /// returns true. It may leave out those below `threshold`, and those of zero.
  template <class GoOn>
  bool visit_overlaps(const BoxParts<float>& box, size_t begin, float threshold,
                      const GoOn& go_on) const {
    checkpoint(1 + size_ - begin);
    for (size_t at = size_;
         (at = kernels_.find_overlap(parts_, begin, at, box, threshold)) > begin;) {
      --at;
      const Box other{parts_.top[at], parts_.left[at], parts_.bottom[at], parts_.right[at]};
      if (!go_on(intersection_over_union({box.top, box.left, box.bottom, box.right}, other)))
        return false;
    }
    return true;
  }

 private:
  const SuppressionKernels& kernels_;
  BoxParts<float*> parts_{};
  size_t size_ = 0;
};

class ClassSuppressor final : public Workload {
 public:
  ClassSuppressor(const Operation& operation, InstructionSet set)
      : kernels_(suppression_kernels(set)),
        layer_(operation.as<NonMaxSuppression>()),
        capacity_(operation.output().elements()),
        // Without samples or classes, no tensor bounds the other extents.
        scores_(capacity_ > 0 ? AxisExtents::along(operation.input(1).shape, 1) : AxisExtents{}),
        most_(std::min(static_cast<size_t>(layer_.max_per_class), scores_.inner)),
        queue_(scratch_.reserve<uint64_t>(checked_cast<uint32_t>(scores_.inner, "the boxes"))),
        kept_(scratch_.reserve<float>(KeptBoxes::floats_for(most_))) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    int64_t* const first = run.output<int64_t>(0);
    int64_t* next = first;
    for (size_t sample = 0; sample < scores_.outer; ++sample) {
      for (size_t label = 0; label < scores_.length; ++label)
        next = select(run, sample, label, next);
    }
    std::fill(next, first + capacity_, 0);
    *run.output<int64_t>(1) = (next - first) / 3;
  }

 private:
  int64_t* select(const RunContext& run, size_t sample, size_t label, int64_t* next) const {
    const size_t boxes = scores_.inner;
    const float* const scores = run.input<float>(1) + (sample * scores_.length + label) * boxes;
    BoxQueue queue(kernels_, {scores, boxes}, layer_.score_threshold, queue_.in(run).data());
    KeptBoxes kept(kernels_, kept_.in(run));
    checkpoint(boxes);
    while (!queue.empty() && kept.size() < most_) {
      const size_t index = queue.pop().box;
      const BoxParts<float> box =
          KeptBoxes::read(run.input<float>(0) + 4 * (sample * boxes + index));
      const float limit = layer_.iou_threshold;
      if (!kept.visit_overlaps(box, 0, limit, [&](float overlap) { return !(overlap > limit); }))
        continue;
      kept.add(box);
      for (const size_t part : {sample, label, index}) *next++ = static_cast<int64_t>(part);
    }
    return next;
  }

  const SuppressionKernels& kernels_;
  NonMaxSuppression layer_;
  size_t capacity_;
  AxisExtents scores_;
  size_t most_;
  ScratchPlan scratch_;
  ScratchArray<uint64_t> queue_;
  ScratchArray<float> kept_;
};

class SoftSuppressor final : public Workload {
 public:
  SoftSuppressor(const Operation& operation, InstructionSet set)
      : kernels_(suppression_kernels(set)),
        layer_(operation.as<SoftNonMaxSuppression>()),
        // Any two boxes overlap by zero or more.
        most_(std::min({operation.output().elements(), operation.input(1).elements(),
                        layer_.iou_threshold == 0 ? 1 : SIZE_MAX})),
        queue_(scratch_.reserve<uint64_t>(operation.input(1).elements())),
        compared_(scratch_.reserve<uint32_t>(queue_.size)),
        kept_(scratch_.reserve<float>(KeptBoxes::floats_for(most_))) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    std::fill_n(run.output<int32_t>(0), layer_.max_boxes, 0);
    std::fill_n(run.output<float>(1), layer_.max_boxes, 0.0F);
    const std::span<uint32_t> compared = compared_.in(run);
    std::ranges::fill(compared, 0);
    const float least = layer_.score_threshold;
    const float harmless = layer_.sigma > 0 ? 0 : layer_.iou_threshold;
    BoxQueue queue(kernels_, {run.input<float>(1), queue_.size}, least, queue_.in(run).data());
    KeptBoxes kept(kernels_, kept_.in(run));
    while (!queue.empty() && kept.size() < most_) {
      const BoxQueue::Entry best = queue.pop();
      const BoxParts<float> box = KeptBoxes::read(run.input<float>(0) + 4 * best.box);
      float score = best.score;
      const auto lower = [&](float overlap) {
        score = softened(layer_, score, overlap);
        return score > least;
      };
      if (!kept.visit_overlaps(box, compared[best.box], harmless, lower)) continue;
      if (score != best.score) {
        compared[best.box] = static_cast<uint32_t>(kept.size());
        queue.push({score, best.box});
        continue;
      }
      run.output<int32_t>(0)[kept.size()] = static_cast<int32_t>(best.box);
      run.output<float>(1)[kept.size()] = score;
      kept.add(box);
    }
    *run.output<int32_t>(2) = static_cast<int32_t>(kept.size());
  }

 private:
  const SuppressionKernels& kernels_;
  SoftNonMaxSuppression layer_;
  size_t most_;
  ScratchPlan scratch_;
  ScratchArray<uint64_t> queue_;
  /// By box: how many of those kept have had their effect on its score.
  ScratchArray<uint32_t> compared_;
  ScratchArray<float> kept_;
};

template <class Suppressor>
std::unique_ptr<Workload> make_suppressor(KernelContext& context, InstructionSet set) {
  return std::make_unique<Suppressor>(context.operation(), set);
}

}  // namespace

void add_suppression_kernels(const Registrar& registrar) {
  registrar.add_float<NonMaxSuppression>("suppress", make_suppressor<ClassSuppressor>,
                                         {type_in(input(1), {DataType::Float32})});
  registrar.add<SoftNonMaxSuppression>("suppress softly", make_suppressor<SoftSuppressor>);
}

}  // namespace lamina::cpu
