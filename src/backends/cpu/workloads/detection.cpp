#include <algorithm>
#include <cmath>

#include "cpu/simd/convert.h"
#include "cpu/simd/fold.h"
#include "cpu/workloads/registrar.h"
#include "numerics/detector.h"

namespace lamina::cpu {
namespace {

/// Nearly all of a detector's time goes into finding each box's best score.
class VectorDetector final : public Detector {
 public:
  VectorDetector(const Operation& operation, InstructionSet set)
      : Detector(operation),
        scores_(operation.input(1)),
        classes_(static_cast<size_t>(operation.as<DetectionPostProcess>().classes)),
        maximum_(fold_kernel(set, FoldKind::Max, scores_.type)),
        convert_(convert_kernels(set)) {}

 private:
  void find_best_scores(const RunContext& run, std::span<Candidate> boxes) const override {
    constexpr size_t kAtOnce = 256;
    const auto columns = static_cast<size_t>(scores_.shape[2]);
    const bool is_quantized = scores_.is_quantized();
    const CodeFormat format = code_format(scores_);
    for (size_t first = 0; first < boxes.size(); first += kAtOnce) {
      float best[kAtOnce];
      uint8_t best_bytes[kAtOnce];
      const size_t count = std::min(kAtOnce, boxes.size() - first);
      const size_t first_score = (first + 1) * columns - classes_;
      maximum_({.input = run.input<std::byte>(1) + first_score * size_of(scores_.type),
                .output = is_quantized ? static_cast<void*>(best_bytes) : best,
                .pixels = count,
                .input_step = columns,
                .output_step = 1,
                .columns = {classes_, 1},
                .input_format = format});
      if (is_quantized) {
        convert_.dequantize(best_bytes, format, scores_.quantization.scale(), best, count);
      }
      for (size_t i = 0; i < count; ++i) {
        boxes[first + i].score = best[i];
        // A maximum keeps a NaN, but a detector ranks it last.
        if (std::isnan(best[i])) Detector::find_best_scores(run, boxes.subspan(first + i, 1));
      }
    }
  }

  size_t shortlist(const RunContext& run, size_t column, double least,
                   std::span<Candidate> boxes) const override {
    if (!scores_.is_quantized())
      return list_from(run.input<float>(1) + column, static_cast<float>(least), boxes);
    // A step lower, since real values are rounded.
    const double steps = least / scores_.quantization.scale() + scores_.quantization.zero_point();
    const auto code = static_cast<int>(std::clamp(steps - 1, -256.0, 256.0));
    return scores_.type == DataType::Int8 ? list_from(run.input<int8_t>(1) + column, code, boxes)
                                          : list_from(run.input<uint8_t>(1) + column, code, boxes);
  }

  template <class Score, class Least>
  size_t list_from(const Score* score, Least least, std::span<Candidate> boxes) const {
    const auto columns = static_cast<size_t>(scores_.shape[2]);
    size_t count = 0;
    for (size_t box = 0; box < boxes.size(); ++box) {
      if (score[box * columns] >= least) boxes[count++].box = box;
    }
    return count;
  }

  TensorInfo scores_;
  size_t classes_;
  FoldKernel maximum_;
  const ConvertKernels& convert_;
};

std::unique_ptr<Workload> make_detector(KernelContext& context, InstructionSet set) {
  return std::make_unique<VectorDetector>(context.operation(), set);
}

}  // namespace

void add_detection_kernels(const Registrar& registrar) {
  registrar.add<DetectionPostProcess>(
      "detect", make_detector,
      {type_in(input(1), {DataType::Float32, DataType::Int8, DataType::UInt8})});
}

}  // namespace lamina::cpu
