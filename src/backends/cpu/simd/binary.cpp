#include "cpu/simd/binary.h"

#include <cmath>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/binary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// One row of an operand.
template <class T>
struct Row {
  const T* data;
  bool is_scalar;

  HWY_INLINE Row(const BlockOperand& operand, size_t row)
      : data(static_cast<const T*>(operand.data) + row * operand.row_step),
        is_scalar(operand.is_scalar) {}
};

/// Serves as the `lanes` of a load from a Row. The branch is predicted, and costs less than the
/// three copies of every kernel that would avoid it.
template <class Lanes>
struct Spread {
  Lanes lanes;
  size_t first;
  bool is_scalar;

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* row) const {
    return HWY_UNLIKELY(is_scalar) ? hn::Set(d, *row) : lanes.load(d, row + first);
  }
};

struct FloatReader {
  using Element = float;

  HWY_INLINE explicit FloatReader(const ByteFormat& /*unused*/) {}
  template <class Lanes>
  HWY_INLINE Floats load(Lanes lanes, const float* from) const {
    return lanes.load(kF32, from);
  }
};

struct ByteReader : ByteDecoder {
  using Element = uint8_t;

  HWY_INLINE explicit ByteReader(const ByteFormat& format) : ByteDecoder(format) {}
};

/// Calls `write(a, b, lanes, to)` for each vector of the block.
template <class Reader, class Output, class Write>
HWY_INLINE void for_pairs(const BroadcastBlock block, const BinaryParameters& parameters,
                          const Write& write) {
  const Reader a_reader(parameters.a_format);
  const Reader b_reader(parameters.b_format);
  for (size_t row = 0; row < block.rows; ++row) {
    const Row<typename Reader::Element> a(block.operands[0], row);
    const Row<typename Reader::Element> b(block.operands[1], row);
    Output* to = static_cast<Output*>(block.output) + row * block.output_step;
    for_vectors(block.columns, [&]<class Lanes>(size_t i, Lanes lanes) LAMINA_INLINE_LAMBDA {
      write(a_reader.load(Spread<Lanes>{lanes, i, a.is_scalar}, a.data),
            b_reader.load(Spread<Lanes>{lanes, i, b.is_scalar}, b.data), lanes, to + i);
    });
  }
}

using Function = Floats (*)(Floats, Floats);

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats maximum(Floats a, Floats b) { return extreme_of<true>(a, b); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return extreme_of<false>(a, b); }
HWY_INLINE Floats prelu(Floats x, Floats slope) { return by_sign(x, hn::Mul(x, slope), x); }

HWY_INLINE Floats squared_difference(Floats a, Floats b) {
  const Floats difference = hn::Sub(a, b);
  return hn::Mul(difference, difference);
}

/// Exporters write squares and cubes as powers. Other exponents are rare.
HWY_NOINLINE Floats power(Floats base, Floats exponent) {
  const Floats square = hn::Mul(base, base);
  if (hn::AllTrue(kF32, hn::Eq(exponent, splat(2)))) return square;
  if (hn::AllTrue(kF32, hn::Eq(exponent, splat(3)))) return hn::Mul(square, base);
  HWY_ALIGN float bases[kLanes];
  HWY_ALIGN float exponents[kLanes];
  hn::Store(base, kF32, bases);
  hn::Store(exponent, kF32, exponents);
  for (size_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return hn::Load(kF32, bases);
}

template <Function kFunction>
void on_floats(const BroadcastBlock& block, const BinaryParameters& parameters) {
  const float low = parameters.low;
  const float high = parameters.high;
  for_pairs<FloatReader, float>(
      block, parameters, [&](Floats a, Floats b, auto lanes, float* to) LAMINA_INLINE_LAMBDA {
        lanes.store(clamp(kFunction(a, b), low, high), kF32, to);
      });
}

// Each quantised formula of docs/numerics.md takes centred values to the output's units.

template <Function kFunction>
struct ScaledTerms {
  Floats a_factor;
  Floats b_factor;

  HWY_INLINE explicit ScaledTerms(const BinaryParameters& p)
      : a_factor(splat(p.a_scale / p.output_scale)), b_factor(splat(p.b_scale / p.output_scale)) {}
  HWY_INLINE Floats operator()(Floats a, Floats b) const {
    return kFunction(hn::Mul(a, a_factor), hn::Mul(b, b_factor));
  }
};

struct ScaledProduct {
  Floats factor;

  HWY_INLINE explicit ScaledProduct(const BinaryParameters& p)
      : factor(splat((p.a_scale * p.b_scale) / p.output_scale)) {}
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return hn::Mul(hn::Mul(a, b), factor); }
};

struct ScaledPrelu {
  ScaledProduct product;
  Floats factor;

  HWY_INLINE explicit ScaledPrelu(const BinaryParameters& p)
      : product(p), factor(splat(p.a_scale / p.output_scale)) {}
  HWY_INLINE Floats operator()(Floats x, Floats slope) const {
    return by_sign(x, product(x, slope), hn::Mul(x, factor));
  }
};

template <Function kFunction>
struct OnReals {
  Floats a_scale;
  Floats b_scale;
  Floats output_scale;

  HWY_INLINE explicit OnReals(const BinaryParameters& p)
      : a_scale(splat(p.a_scale)), b_scale(splat(p.b_scale)), output_scale(splat(p.output_scale)) {}
  HWY_INLINE Floats operator()(Floats a, Floats b) const {
    return hn::Div(kFunction(hn::Mul(a, a_scale), hn::Mul(b, b_scale)), output_scale);
  }
};

template <class Formula>
void on_bytes(const BroadcastBlock& block, const BinaryParameters& parameters) {
  const Formula formula(parameters);
  const ByteEncoder encoder(parameters.output_format);
  for_pairs<ByteReader, uint8_t>(
      block, parameters, [&](Floats a, Floats b, auto lanes, uint8_t* to) LAMINA_INLINE_LAMBDA {
        encoder.store(formula(a, b), lanes, to);
      });
}

/// Every comparison is a choice among the outcomes: less, equal, greater and unordered.
template <class Reader>
HWY_NOINLINE void compare(const BroadcastBlock& block, const BinaryParameters& parameters,
                          ComparisonOperation operation) {
  using enum ComparisonOperation;
  const bool negated = operation == NotEqual;
  const Ints if_less = hn::Set(kI32, operation == Less || operation == LessOrEqual);
  const Ints if_greater = hn::Set(kI32, operation == Greater || operation == GreaterOrEqual);
  const Ints if_equal = hn::Set(kI32, operation != Less && operation != Greater);
  const Floats a_scale = splat(parameters.a_scale);
  const Floats b_scale = splat(parameters.b_scale);
  const auto where = [](hn::Mask<hn::ScalableTag<float>> mask, Ints value) LAMINA_INLINE_LAMBDA {
    return hn::IfThenElseZero(hn::RebindMask(kI32, mask), value);
  };
  for_pairs<Reader, uint8_t>(
      block, parameters, [&](Floats a, Floats b, auto lanes, uint8_t* to) LAMINA_INLINE_LAMBDA {
        const Floats x = hn::Mul(a, a_scale);
        const Floats y = hn::Mul(b, b_scale);
        const Ints holds = hn::Or3(where(hn::Lt(x, y), if_less), where(hn::Eq(x, y), if_equal),
                                   where(hn::Gt(x, y), if_greater));
        store_low_bytes(hn::Xor(holds, hn::Set(kI32, negated)), lanes, to);
      });
}

template <ComparisonOperation kOperation>
constexpr BroadcastKernels comparison() {
  return {[](const BroadcastBlock& block, const BinaryParameters& parameters) {
            compare<FloatReader>(block, parameters, kOperation);
          },
          [](const BroadcastBlock& block, const BinaryParameters& parameters) {
            compare<ByteReader>(block, parameters, kOperation);
          }};
}

template <class T>
void select(const BroadcastBlock& given, const BinaryParameters& /*unused*/) {
  const BroadcastBlock block = given;
  constexpr hn::Rebind<T, hn::ScalableTag<float>> kTag;
  for (size_t row = 0; row < block.rows; ++row) {
    const Row<uint8_t> condition(block.operands[0], row);
    const Row<T> yes(block.operands[1], row);
    const Row<T> no(block.operands[2], row);
    T* to = static_cast<T*>(block.output) + row * block.output_step;
    for_vectors(block.columns, [&]<class Lanes>(size_t i, Lanes lanes) LAMINA_INLINE_LAMBDA {
      const auto bytes =
          Spread<Lanes>{lanes, i, condition.is_scalar}.load(kNarrowU8, condition.data);
      auto flags = hn::Zero(kTag);
      if constexpr (sizeof(T) == 1) {
        flags = bytes;
      } else {
        flags = hn::PromoteTo(kTag, bytes);
      }
      lanes.store(hn::IfThenElse(hn::Eq(flags, hn::Zero(kTag)),
                                 Spread<Lanes>{lanes, i, no.is_scalar}.load(kTag, no.data),
                                 Spread<Lanes>{lanes, i, yes.is_scalar}.load(kTag, yes.data)),
                  kTag, to + i);
    });
  }
}

}  // namespace

BroadcastKernels binary_kernels(BinaryOperation operation) {
  using enum BinaryOperation;
  // clang-format off
  switch (operation) {
    case Add: return {on_floats<add>, on_bytes<ScaledTerms<add>>};
    case Sub: return {on_floats<subtract>, on_bytes<ScaledTerms<subtract>>};
    case Mul: return {on_floats<multiply>, on_bytes<ScaledProduct>};
    case Div: return {on_floats<divide>, on_bytes<OnReals<divide>>};
    case Maximum: return {on_floats<maximum>, on_bytes<OnReals<maximum>>};
    case Minimum: return {on_floats<minimum>, on_bytes<OnReals<minimum>>};
    case SquaredDifference:
      return {on_floats<squared_difference>, on_bytes<OnReals<squared_difference>>};
    case Power: return {on_floats<power>};
    default: return {};
  }
  // clang-format on
}

BroadcastKernels comparison_kernels(ComparisonOperation operation) {
  using enum ComparisonOperation;
  // clang-format off
  switch (operation) {
    case Equal: return comparison<Equal>();
    case NotEqual: return comparison<NotEqual>();
    case Less: return comparison<Less>();
    case LessOrEqual: return comparison<LessOrEqual>();
    case Greater: return comparison<Greater>();
    case GreaterOrEqual: return comparison<GreaterOrEqual>();
  }
  // clang-format on
  return {};
}

BroadcastKernels prelu_kernels() { return {on_floats<prelu>, on_bytes<ScaledPrelu>}; }

BroadcastKernels select_kernels() { return {select<uint32_t>, select<uint8_t>}; }

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

BroadcastKernels binary_kernels(InstructionSet set, BinaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::binary_kernels)(operation);
}

BroadcastKernels comparison_kernels(InstructionSet set, ComparisonOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::comparison_kernels)(operation);
}

BroadcastKernels prelu_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::prelu_kernels)();
}

BroadcastKernels select_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::select_kernels)();
}

}  // namespace lamina::cpu
#endif
