#include "numerics/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "lamina/backend/checkpoint.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

using RandomBlock = std::array<uint32_t, 4>;

uint32_t low_word(uint64_t x) { return static_cast<uint32_t>(x); }
uint32_t high_word(uint64_t x) { return static_cast<uint32_t>(x >> 32U); }

RandomBlock philox(const RandomCounter& counter) {
  std::array<uint32_t, 2> key = counter.key_words();
  RandomBlock x{low_word(counter.position), high_word(counter.position), low_word(counter.stream),
                high_word(counter.stream)};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{x[0]} * kPhiloxFactors[0];
    const uint64_t second = uint64_t{x[2]} * kPhiloxFactors[1];
    x = {high_word(second) ^ x[1] ^ key[0], low_word(second), high_word(first) ^ x[3] ^ key[1],
         low_word(first)};
    key = {key[0] + kPhiloxKeySteps[0], key[1] + kPhiloxKeySteps[1]};
  }
  return x;
}

RandomBlock threefry(const RandomCounter& counter) {
  const auto [first, second] = counter.key_words();
  const std::array key{first, second, first ^ second ^ kThreefryParity};
  RandomBlock x{low_word(counter.position) + key[0], high_word(counter.position) + key[1]};
  for (uint32_t group = 1; group <= kThreefryGroups; ++group) {
    for (const int bits : kThreefryRotations[(group - 1) % 2]) {
      x[0] += x[1];
      x[1] = std::rotl(x[1], bits) ^ x[0];
    }
    x[0] += key[group % 3];
    x[1] += key[(group + 1) % 3] + group;
  }
  return x;
}

double narrow_fraction(uint32_t word) { return (word & 0x7FFFFFU) * 0x1p-23; }

/// The element that starts at word `at` of a block.
double random_element(const RandomNumbers& layer, const RandomBlock& block, size_t at) {
  if (layer.distribution == RandomDistribution::Bits) return block[at];
  if (layer.type == DataType::Float64) return wide_fraction(block[at], block[at + 1]);
  if (layer.distribution == RandomDistribution::Uniform) return narrow_fraction(block[at]);
  const size_t pair = at - (at % 2);
  const double u = std::max<double>(narrow_fraction(block[pair]), kLeastUniform);
  const double angle = 2 * std::numbers::pi * narrow_fraction(block[pair + 1]);
  return std::sqrt(-2 * std::log(u)) * (at == pair ? std::sin(angle) : std::cos(angle));
}

void run_random_numbers(const Operation& operation, const RunContext& run) {
  const auto& layer = operation.as<RandomNumbers>();
  const Sink y(operation, run);
  const auto word = [&](size_t slot) { return Source(operation, run, slot).get<uint64_t>(0); };
  RandomCounter counter{word(0), word(1), word(2)};
  const size_t words_each = size_of(layer.type) / sizeof(uint32_t);
  const int64_t count = operation.output().shape.elements();
  for (int64_t index = 0; index < count; ++counter.position) {
    const RandomBlock block =
        layer.generator == RandomGenerator::Philox ? philox(counter) : threefry(counter);
    for (size_t at = 0; at < words_per_block(layer.generator) && index < count; at += words_each)
      y.set(index++, random_element(layer, block, at));
    checkpoint(kPhiloxRounds * block.size());
  }
}

std::unique_ptr<Workload> make_random_numbers(KernelContext& context) {
  return make_workload([operation = context.operation()](const RunContext& run) {
    run_random_numbers(operation, run);
  });
}

}  // namespace

void add_random_kernels(KernelTable& table) {
  table.add<RandomNumbers>("random numbers", {}, make_random_numbers);
}

}  // namespace lamina::reference
