#include "cpu/simd/random.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/random.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

constexpr hn::ScalableTag<uint32_t> kRandomWords;
constexpr hn::ScalableTag<uint64_t> kRandomPairs;
using RandomWords = hn::Vec<hn::ScalableTag<uint32_t>>;
using RandomPairs = hn::Vec<hn::ScalableTag<uint64_t>>;

HWY_INLINE RandomWords as_words(RandomPairs x) { return hn::BitCast(kRandomWords, x); }
HWY_INLINE RandomWords splat_word(uint32_t word) { return hn::Set(kRandomWords, word); }

/// A block's words lie in the low halves of 64-bit lanes, where the products leave them. The high
/// halves hold nothing of use.
void philox(RandomCounter first, uint32_t* words, size_t count) {
  const auto high = [](RandomPairs x)
                        LAMINA_INLINE_LAMBDA { return as_words(hn::ShiftRight<32>(x)); };
  const auto paired = [](RandomWords low, RandomWords other) LAMINA_INLINE_LAMBDA {
    const RandomWords raised = as_words(hn::ShiftLeft<32>(hn::BitCast(kRandomPairs, other)));
    return hn::BitCast(kRandomPairs, hn::OddEven(raised, low));
  };
  const std::array<uint32_t, 2> key = first.key_words();
  const RandomPairs stream = hn::Set(kRandomPairs, first.stream);
  RandomPairs position = hn::Iota(kRandomPairs, first.position);
  for (size_t done = 0; done < count; done += 2 * kLanes) {
    RandomWords a = as_words(position);
    RandomWords b = high(position);
    RandomWords c = as_words(stream);
    RandomWords d = high(stream);
    LAMINA_UNROLL
    for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
      const RandomPairs left = hn::MulEven(a, splat_word(kPhiloxFactors[0]));
      const RandomPairs right = hn::MulEven(c, splat_word(kPhiloxFactors[1]));
      a = hn::Xor(high(right), hn::Xor(b, splat_word(key[0] + (round * kPhiloxKeySteps[0]))));
      c = hn::Xor(high(left), hn::Xor(d, splat_word(key[1] + (round * kPhiloxKeySteps[1]))));
      b = as_words(right);
      d = as_words(left);
    }
    hn::StoreInterleaved2(paired(a, b), paired(c, d), kRandomPairs,
                          reinterpret_cast<uint64_t*>(words + done));
    position = hn::Add(position, hn::Set(kRandomPairs, kLanes / 2));
  }
}

void threefry(RandomCounter first, uint32_t* words, size_t count) {
  const auto [low_key, high_key] = first.key_words();
  const std::array key{low_key, high_key, low_key ^ high_key ^ kThreefryParity};
  for (size_t done = 0; done < count; done += 2 * kLanes, first.position += kLanes) {
    const RandomWords lower = as_words(hn::Iota(kRandomPairs, first.position));
    const RandomWords upper = as_words(hn::Iota(kRandomPairs, first.position + (kLanes / 2)));
    RandomWords a = hn::Add(hn::ConcatEven(kRandomWords, upper, lower), splat_word(key[0]));
    RandomWords b = hn::Add(hn::ConcatOdd(kRandomWords, upper, lower), splat_word(key[1]));
    LAMINA_UNROLL
    for (uint32_t group = 1; group <= kThreefryGroups; ++group) {
      LAMINA_UNROLL
      for (const int bits : kThreefryRotations[(group - 1) % 2]) {
        a = hn::Add(a, b);
        b = hn::Xor(hn::Or(hn::ShiftLeftSame(b, bits), hn::ShiftRightSame(b, 32 - bits)), a);
      }
      a = hn::Add(a, splat_word(key[group % 3]));
      b = hn::Add(b, splat_word(key[(group + 1) % 3] + group));
    }
    hn::StoreInterleaved2(a, b, kRandomWords, words + done);
  }
}

HWY_INLINE Floats fraction_of(RandomWords words) {
  const Floats bits = hn::BitCast(kF32, hn::And(words, splat_word(0x7FFFFF)));
  return hn::Sub(hn::Or(bits, splat(1)), splat(1));
}

void to_uniform(uint32_t* words, size_t count) {
  for (size_t done = 0; done < count; done += kLanes) {
    const Floats fraction = fraction_of(hn::LoadU(kRandomWords, words + done));
    hn::StoreU(hn::BitCast(kRandomWords, fraction), kRandomWords, words + done);
  }
}

/// sin(2 pi t) for t from -1/4 to 1/4, by Taylor's series.
HWY_INLINE Floats sine_of_turns(Floats t) {
  return hn::Mul(t, polynomial(hn::Mul(t, t), 6.28318531F, -41.3417022F, 81.6052493F, -76.7058598F,
                               42.0586939F, -15.0946426F, 3.81995258F));
}

void to_normal(uint32_t* words, size_t count) {
  for (size_t done = 0; done < count; done += 2 * kLanes) {
    RandomWords u;
    RandomWords v;
    hn::LoadInterleaved2(kRandomWords, words + done, u, v);
    const Floats radius =
        hn::Sqrt(hn::Mul(log(hn::Max(fraction_of(u), splat(kLeastUniform))), splat(-2)));
    // The angle is half a turn less this. Each step is exact, since it has only 23 bits.
    const Floats rest = hn::Sub(splat(0.5F), fraction_of(v));
    const Floats size = hn::Abs(rest);
    const Floats sine =
        sine_of_turns(hn::CopySign(hn::Min(size, hn::Sub(splat(0.5F), size)), rest));
    const Floats cosine = sine_of_turns(hn::Sub(size, splat(0.25F)));
    hn::StoreInterleaved2(hn::BitCast(kRandomWords, hn::Mul(radius, sine)),
                          hn::BitCast(kRandomWords, hn::Mul(radius, cosine)), kRandomWords,
                          words + done);
  }
}

}  // namespace

const RandomKernels& random_kernels() {
  static_assert(kRandomWordStep % (2 * kLanes) == 0);
  static constexpr RandomKernels kKernels{philox, threefry, to_uniform, to_normal};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const RandomKernels& random_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::random_kernels)();
}

}  // namespace lamina::cpu
#endif
