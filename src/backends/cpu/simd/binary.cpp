#include "cpu/simd/binary.h"

#include <utility>

#include "cpu/simd/functions.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/binary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/byte_rounding-inl.h"
#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class T>
struct OnFloats {
  static constexpr hn::ScalableTag<T> kTag{};
  using V = hn::Vec<hn::ScalableTag<T>>;

  template <V (*kFunction)(V, V)>
  static void apply(const void* a, const void* b, void* to, size_t count) {
    for_vectors<hn::MaxLanes(kTag)>(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      lanes.store(kFunction(lanes.load(kTag, static_cast<const T*>(a) + i),
                            lanes.load(kTag, static_cast<const T*>(b) + i)),
                  kTag, static_cast<T*>(to) + i);
    });
  }

  static HWY_INLINE V add(V a, V b) { return hn::Add(a, b); }
  static HWY_INLINE V subtract(V a, V b) { return hn::Sub(a, b); }
  static HWY_INLINE V multiply(V a, V b) { return hn::Mul(a, b); }
  static HWY_INLINE V divide(V a, V b) { return hn::Div(a, b); }
  static HWY_INLINE V maximum(V a, V b) { return any_extreme_of<true>(a, b); }
  static HWY_INLINE V minimum(V a, V b) { return any_extreme_of<false>(a, b); }
  static HWY_INLINE V squared_difference(V a, V b) { return hn::Mul(hn::Sub(a, b), hn::Sub(a, b)); }
  static HWY_INLINE V prelu(V x, V slope) {
    return hn::IfThenElse(hn::Lt(x, hn::Zero(kTag)), hn::Mul(x, slope), x);
  }

  static PairKernel kernel(BinaryOperation operation) {
    using enum BinaryOperation;
    // clang-format off
    switch (operation) {
      case Add: return apply<add>;
      case Sub: return apply<subtract>;
      case Mul: return apply<multiply>;
      case Div: return apply<divide>;
      case Maximum: return apply<maximum>;
      case Minimum: return apply<minimum>;
      case SquaredDifference: return apply<squared_difference>;
      default: return nullptr;
    }
    // clang-format on
  }
};

constexpr hn::ScalableTag<int16_t> kSignedWords;
constexpr hn::ScalableTag<uint16_t> kWordTag;
using Words = hn::Vec<hn::ScalableTag<uint16_t>>;

HWY_INLINE Words words(int32_t value) { return hn::Set(kWordTag, static_cast<uint16_t>(value)); }

/// A formula on flipped codes in 16-bit lanes. Interleaving and packing both keep
/// to blocks of 128 bits, so the one restores the order that the other upsets.
template <CodeFormula kFormula>
class WordFormula {
 public:
  HWY_INLINE explicit WordFormula(const CodePair& pair)
      : a_bias_(splat(0x1p23F + static_cast<float>(pair.a_format.offset()))),
        b_bias_(splat(0x1p23F + static_cast<float>(pair.b_format.offset()))),
        a_factor_(splat(pair.a_factor)),
        b_factor_(splat(pair.b_factor)) {}

  /// The results plus `offset`, saturated to int16.
  HWY_INLINE auto operator()(Words a, Words b, Ints offset) const {
    // Below these bits, a code is added to 2^23.
    const Words top = words(0x4B00);
    const Ints lower =
        round(hn::InterleaveLower(kWordTag, a, top), hn::InterleaveLower(kWordTag, b, top));
    const Ints upper =
        round(hn::InterleaveUpper(kWordTag, a, top), hn::InterleaveUpper(kWordTag, b, top));
    return hn::ReorderDemote2To(kSignedWords, hn::Add(lower, offset), hn::Add(upper, offset));
  }

 private:
  HWY_INLINE Ints round(Words a_bits, Words b_bits) const {
    const Floats a = hn::Sub(hn::BitCast(kF32, a_bits), a_bias_);
    const Floats b = hn::Sub(hn::BitCast(kF32, b_bits), b_bias_);
    const Floats first = hn::Mul(a, a_factor_);
    const Floats product = hn::Mul(hn::Mul(a, b), b_factor_);
    if (kFormula == CodeFormula::Sum) return round_in_range(hn::Add(first, hn::Mul(b, b_factor_)));
    if (kFormula == CodeFormula::Product) return round_in_range(product);
    return round_in_range(hn::IfThenElse(hn::Lt(a, hn::Zero(kF32)), product, first));
  }

  Floats a_bias_;
  Floats b_bias_;
  Floats a_factor_;
  Floats b_factor_;
};

template <CodeFormula kFormula>
void on_words(const void* a, const void* b, const CodePair& pair, void* to, size_t count) {
  const WordFormula<kFormula> formula(pair);
  const Words flip = words(pair.output_format.flip);
  const Words from_signed = words(pair.output_format.flip ^ 0x8000);
  const Ints offset = hn::Set(kI32, pair.output_format.offset() - 0x8000);
  for_vectors<hn::MaxLanes(kWordTag)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Words x = hn::Xor(lanes.load(kWordTag, static_cast<const uint16_t*>(a) + i), flip);
    const Words y = hn::Xor(lanes.load(kWordTag, static_cast<const uint16_t*>(b) + i), flip);
    lanes.store(hn::Xor(hn::BitCast(kWordTag, formula(x, y, offset)), from_signed), kWordTag,
                static_cast<uint16_t*>(to) + i);
  });
}

#if HWY_ARCH_ARM_A64
/// NEON subtracts and multiplies as it widens.
template <CodeFormula kFormula>
void on_bytes(const void* a, const void* b, const CodePair& pair, void* to, size_t count) {
  constexpr hn::ScalableTag<int8_t> kBytes;
  const CodeFormat format = pair.output_format;
  const ByteRounding rounding = ByteRounding::of(
      format.flip != 0, static_cast<uint8_t>(format.zero_point), format.low, format.high);
  const ByteRounder rounder(rounding);
  const int8x16_t a_zero = vdupq_n_s8(static_cast<int8_t>(pair.a_format.offset() - 0x80));
  const int8x16_t b_zero = vdupq_n_s8(static_cast<int8_t>(pair.b_format.offset() - 0x80));
  const auto round = [a_factor = pair.a_factor, b_factor = pair.b_factor](
                         int16x8_t x, int16x8_t y, bool upper) LAMINA_INLINE_LAMBDA {
    const auto widen = [&](int16x8_t v) {
      return upper ? vmovl_high_s16(v) : vmovl_s16(vget_low_s16(v));
    };
    const auto times = [](int32x4_t v, float factor) {
      return Floats(vmulq_n_f32(vcvtq_f32_s32(v), factor));
    };
    const Floats first = times(widen(x), a_factor);
    const Floats product =
        times(upper ? vmull_high_s16(x, y) : vmull_s16(vget_low_s16(x), vget_low_s16(y)), b_factor);
    if (kFormula == CodeFormula::Sum)
      return round_in_range(hn::Add(first, times(widen(y), b_factor)));
    if (kFormula == CodeFormula::Product) return round_in_range(product);
    return round_in_range(hn::IfThenElse(
        hn::RebindMask(kF32, hn::Lt(Ints(widen(x)), hn::Zero(kI32))), product, first));
  };
  const auto run = [&](auto is_plain) LAMINA_INLINE_LAMBDA {
    for_vectors<hn::MaxLanes(kBytes)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const auto centred = [&](const void* from, int8x16_t zero) LAMINA_INLINE_LAMBDA {
        int8x16_t codes = lanes.load(kBytes, static_cast<const int8_t*>(from) + i).raw;
        if (!is_plain) codes = veorq_s8(codes, vdupq_n_s8(static_cast<int8_t>(rounding.flip)));
        return std::pair(vsubl_s8(vget_low_s8(codes), vget_low_s8(zero)),
                         vsubl_high_s8(codes, zero));
      };
      const auto [x0, x1] = centred(a, a_zero);
      const auto [y0, y1] = centred(b, b_zero);
      ByteRounder::Bytes bytes[] = {rounder.saturate(round(x0, y0, false), round(x0, y0, true),
                                                     round(x1, y1, false), round(x1, y1, true))};
      if (!is_plain) rounder.finish(bytes);
      lanes.store(bytes[0], kBytes, static_cast<int8_t*>(to) + i);
    });
  };
  rounding.saturation_suffices ? run(std::true_type()) : run(std::false_type());
}
#else
/// The even bytes and the odd ones are each a vector of words.
template <CodeFormula kFormula>
void on_bytes(const void* a, const void* b, const CodePair& pair, void* to, size_t count) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  const WordFormula<kFormula> formula(pair);
  const Words flip = words(pair.output_format.flip * 0x101);
  const Words low_byte = words(0xFF);
  const auto low = hn::Set(kSignedWords, static_cast<int16_t>(pair.output_format.low));
  const auto high = hn::Set(kSignedWords, static_cast<int16_t>(pair.output_format.high));
  const auto zero_point = hn::Set(kBytes, static_cast<uint8_t>(pair.output_format.zero_point));
  const auto centred = [&](Words x, Words y) LAMINA_INLINE_LAMBDA {
    return hn::BitCast(kWordTag, hn::Min(hn::Max(formula(x, y, hn::Zero(kI32)), low), high));
  };
  for_vectors<hn::MaxLanes(kBytes)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const auto load = [&](const void* from) LAMINA_INLINE_LAMBDA {
      return hn::Xor(
          hn::BitCast(kWordTag, lanes.load(kBytes, static_cast<const uint8_t*>(from) + i)), flip);
    };
    const Words x = load(a);
    const Words y = load(b);
    const Words even = centred(hn::And(x, low_byte), hn::And(y, low_byte));
    const Words odd = centred(hn::ShiftRight<8>(x), hn::ShiftRight<8>(y));
    const Words both = hn::OrAnd(hn::ShiftLeft<8>(odd), even, low_byte);
    lanes.store(hn::Add(hn::BitCast(kBytes, both), zero_point), kBytes,
                static_cast<uint8_t*>(to) + i);
  });
}
#endif

}  // namespace

PairKernel float_kernel(DataType type, BinaryOperation operation) {
  return type == DataType::Float32 ? OnFloats<float>::kernel(operation)
                                   : OnFloats<double>::kernel(operation);
}

void affine(const float* a, const float* b, const float* c, float* to, size_t count) {
  for_vectors(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats product = hn::Mul(lanes.load(kF32, a + i), lanes.load(kF32, b + i));
    lanes.store(hn::Add(product, lanes.load(kF32, c + i)), kF32, to + i);
  });
}

PairKernel float_prelu_kernel(DataType type) {
  return type == DataType::Float32 ? OnFloats<float>::apply<OnFloats<float>::prelu>
                                   : OnFloats<double>::apply<OnFloats<double>::prelu>;
}

CodePairKernel code_pair_kernel(CodeFormula formula, size_t element_bytes) {
  using enum CodeFormula;
  if (formula == Sum) return element_bytes == 1 ? on_bytes<Sum> : on_words<Sum>;
  if (formula == Product) return element_bytes == 1 ? on_bytes<Product> : on_words<Product>;
  return element_bytes == 1 ? on_bytes<Prelu> : on_words<Prelu>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

PairKernel float_kernel(InstructionSet set, DataType type, BinaryOperation operation) {
  const PairKernel kernel = LAMINA_FOR_TARGET(set, simd::float_kernel)(type, operation);
  return kernel != nullptr ? kernel : library_kernel(set, type, operation);
}

PairKernel float_prelu_kernel(InstructionSet set, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::float_prelu_kernel)(type);
}

AffineKernel affine_kernel(InstructionSet set) { return LAMINA_FOR_TARGET(set, simd::affine); }

CodePairKernel code_pair_kernel(InstructionSet set, CodeFormula formula, size_t element_bytes) {
  return LAMINA_FOR_TARGET(set, simd::code_pair_kernel)(formula, element_bytes);
}

}  // namespace lamina::cpu
#endif
