#include "cpu/simd/linear_attention.h"

#include <algorithm>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "numerics/attention.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {
namespace {

/// The columns of a head's matrix have no effect on each other, so a strip of them stays in L1
/// while it goes through all of the tokens.
class StripAttention final : public Workload {
 public:
  StripAttention(const KernelContext& context, InstructionSet set)
      : layer_(context.operation().as<LinearAttention>()),
        sizes_(context.operation()),
        kernel_(linear_attention_kernel(set)),
        strip_(4 * float_lanes(set)),
        strips_(scratch_.reserve<float>(context.threads() * sizes_.depth * strip_)) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  bool flushes_denormals() const override { return true; }

  void run(const RunContext& run) const override {
    const size_t heads = sizes_.samples * sizes_.heads;
    if (sizes_.tokens == 0) {
      std::copy_n(run.input<float>(kState), heads * matrix_size(), run.output<float>(1));
      return;
    }
    const size_t strips = divide_rounding_up(sizes_.width, strip_);
    share_out(run.threads, heads * strips, sizes_.tokens * sizes_.depth * strip_,
              [&](Interval tasks, size_t worker) {
                for (size_t task = tasks.begin; task < tasks.end; ++task) {
                  run_strip(run, task / strips, task % strips * strip_,
                            strips_.in(run).data() + worker * sizes_.depth * strip_);
                }
              });
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kState, kDecay, kRate };

  size_t matrix_size() const { return sizes_.depth * sizes_.width; }

  void run_strip(const RunContext& run, size_t head, size_t column, float* room) const {
    static constexpr float kNoDecay = 1;
    const size_t width = sizes_.width;
    LinearToken token{};
    token.query_count = sizes_.queries;
    token.decays = &kNoDecay;
    token.decay_step = sizes_.decays > 1 ? 1 : 0;
    token.scale = layer_.scale;
    token.depth = sizes_.depth;
    token.columns = std::min(strip_, width - column);
    token.from = run.input<float>(kState) + head * matrix_size() + column;
    token.from_step = token.result_step = width;
    for (size_t index = 0, row = sizes_.row(head, 0); index < sizes_.tokens;
         ++index, row += sizes_.heads) {
      token.queries = run.input<float>(kQuery) + row * sizes_.queries * sizes_.depth;
      token.key = run.input<float>(kKey) + row * sizes_.depth;
      token.value = run.input<float>(kValue) + row * width + column;
      if (sizes_.decays > 0) token.decays = run.input<float>(kDecay) + row * sizes_.decays;
      if (sizes_.rows_per_rate > 0)
        token.rate = run.input<float>(kRate) + row / sizes_.rows_per_rate;
      const bool is_last = index + 1 == sizes_.tokens;
      token.to = is_last ? run.output<float>(1) + head * matrix_size() + column : room;
      token.to_step = is_last ? width : strip_;
      token.results = run.output<float>() + row * sizes_.queries * width + column;
      kernel_(token);
      for (size_t d = 0; layer_.keeps_states && d < sizes_.depth; ++d) {
        std::copy_n(token.to + d * token.to_step, token.columns,
                    run.output<float>(2) + row * matrix_size() + d * width + column);
      }
      token.from = token.to;
      token.from_step = token.to_step;
      checkpoint(sizes_.depth * strip_ * (1 + sizes_.queries));
    }
  }

  LinearAttention layer_;
  LinearAttentionSizes sizes_;
  LinearAttentionKernel kernel_;
  size_t strip_;
  ScratchPlan scratch_;
  ScratchArray<float> strips_;
};

}  // namespace

void add_linear_attention_kernels(const Registrar& registrar) {
  registrar.add_float<LinearAttention>(
      "linear attention",
      [](KernelContext& context, InstructionSet set) -> std::unique_ptr<Workload> {
        return std::make_unique<StripAttention>(context, set);
      });
}

}  // namespace lamina::cpu
