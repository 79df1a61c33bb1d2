#include "cpu/simd/random.h"

#include <array>
#include <cstring>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {
namespace {

class RandomDraw final : public Workload {
 public:
  RandomDraw(const Operation& operation, InstructionSet set)
      : layer_(operation.as<RandomNumbers>()),
        words_(operation.output().bytes() / sizeof(uint32_t)),
        kernels_(random_kernels(set)) {}

  void run(const RunContext& run) const override {
    constexpr size_t kWorkPerWord = 8;
    share_elements(run.threads, words_, kWorkPerWord, [&](Interval part) {
      for (size_t first = part.begin; first < part.end; first += kChunk)
        draw(run, first, std::min(kChunk, part.end - first));
    });
  }

 private:
  /// So many words stay in the nearest cache between the passes over them.
  static constexpr size_t kChunk = 32 * kRandomWordStep;

  void draw(const RunContext& run, size_t first, size_t count) const {
    alignas(64) std::array<uint32_t, kChunk> words;  // NOLINT(*-member-init)
    const RandomCounter counter{
        *run.input<uint64_t>(0),
        *run.input<uint64_t>(1) + (first / words_per_block(layer_.generator)),
        *run.input<uint64_t>(2)};
    const bool is_philox = layer_.generator == RandomGenerator::Philox;
    (is_philox ? kernels_.philox : kernels_.threefry)(counter, words.data(), count);
    if (layer_.type == DataType::Float64) {
      double* const to = run.output<double>() + (first / 2);
      for (size_t i = 0; i < count / 2; ++i) to[i] = wide_fraction(words[2 * i], words[2 * i + 1]);
      return;
    }
    if (layer_.distribution == RandomDistribution::Uniform)
      kernels_.to_uniform(words.data(), count);
    if (layer_.distribution == RandomDistribution::Normal) kernels_.to_normal(words.data(), count);
    std::memcpy(run.output<uint32_t>() + first, words.data(), count * sizeof(uint32_t));
  }

  RandomNumbers layer_;
  size_t words_;
  const RandomKernels& kernels_;
};

}  // namespace

void add_random_kernels(const Registrar& registrar) {
  registrar.add<RandomNumbers>(
      "random numbers",
      [](KernelContext& context, InstructionSet set) -> std::unique_ptr<Workload> {
        return std::make_unique<RandomDraw>(context.operation(), set);
      });
}

}  // namespace lamina::cpu
