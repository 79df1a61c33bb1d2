#include <fmt/core.h>

#include <cstring>

#include "cpu/simd/binary.h"
#include "cpu/simd/fold.h"
#include "cpu/simd/unary.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/normalization.h"

namespace lamina::cpu {
namespace {

/// x * exp(-beta * log(k + alpha * S)), in a pass for each step over a few pixels at a time.
class LocalResponse final : public Workload {
 public:
  LocalResponse(const KernelContext& context, InstructionSet set)
      : layer_(context.operation().as<Normalization>()),
        extents_(AxisExtents::along(context.operation().input(0).shape, -1)),
        before_(std::min(static_cast<size_t>(layer_.size - 1) / 2, extents_.length)),
        after_(std::min(static_cast<size_t>(layer_.size) / 2, extents_.length)),
        pitch_(before_ + extents_.length + after_),
        tile_(divide_rounding_up(kTileElements, pitch_)),
        threads_(context.threads()),
        multiply_(float_kernel(set, DataType::Float32, BinaryOperation::Mul)),
        sum_(fold_kernel(set, FoldKind::Sum, DataType::Float32)),
        linear_(unary_kernel(set, ActivationFunction::Linear)),
        square_(unary_kernel(set, UnaryOperation::Square)),
        log_(unary_kernel(set, UnaryOperation::Log)),
        exp_(unary_kernel(set, UnaryOperation::Exp)) {}

  size_t scratch_bytes() const override { return threads_ * 2 * tile_ * pitch_ * sizeof(float); }

  void run(const RunContext& run) const override {
    constexpr size_t kWork = 10;
    const size_t channels = extents_.length;
    share_out(run.threads, extents_.outer, channels * kWork, [&](Interval pixels, size_t worker) {
      float* squares = reinterpret_cast<float*>(run.scratch) + worker * 2 * tile_ * pitch_;
      std::memset(squares, 0, tile_ * pitch_ * sizeof(float));
      for (size_t first = pixels.begin; first < pixels.end; first += tile_) {
        respond(run.input<float>(0) + first * channels, std::min(tile_, pixels.end - first),
                squares, run.output<float>() + first * channels);
      }
    });
  }

 private:
  static constexpr size_t kTileElements = 1024;

  /// Each pixel's squares go between zeros, so that every channel has a whole window.
  void respond(const float* x, size_t pixels, float* squares, float* y) const {
    const size_t channels = extents_.length;
    const size_t count = pixels * channels;
    for (size_t i = 0; i < pixels; ++i) {
      square_(x + i * channels, squares + i * pitch_ + before_, channels, 0, 0);
    }
    float* const factors = squares + tile_ * pitch_;
    sum_({squares, factors, channels, pixels, pitch_, channels, {}, {before_ + 1 + after_, 1}});
    linear_(factors, factors, count, layer_.alpha, layer_.k);
    log_(factors, factors, count, 0, 0);
    linear_(factors, factors, count, -layer_.beta, 0);
    exp_(factors, factors, count, 0, 0);
    multiply_(x, factors, y, count);
  }

  Normalization layer_;
  AxisExtents extents_;
  size_t before_;
  size_t after_;
  size_t pitch_;
  size_t tile_;
  size_t threads_;
  PairKernel multiply_;
  FoldKernel sum_;
  UnaryKernel linear_;
  UnaryKernel square_;
  UnaryKernel log_;
  UnaryKernel exp_;
};

std::unique_ptr<Workload> make_local_response(KernelContext& context, InstructionSet set) {
  return std::make_unique<LocalResponse>(context, set);
}

/// The logarithm needs it.
std::optional<Refusal> has_positive_base(const Operation& operation) {
  const auto& layer = operation.as<Normalization>();
  if (layer.k <= 0) return Refusal{"field", "k", fmt::format("{}", layer.k), {"a positive value"}};
  if (layer.alpha >= 0) return std::nullopt;
  return Refusal{"field", "alpha", fmt::format("{}", layer.alpha), {"zero or more"}};
}

}  // namespace

void add_local_response_kernels(const Registrar& registrar) {
  registrar.add_float<Normalization>(
      "local response", make_local_response,
      {field_in("region", {"Across"}), is_channels_last(), has_positive_base});
}

}  // namespace lamina::cpu
