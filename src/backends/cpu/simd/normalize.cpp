#include "cpu/simd/normalize.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/normalize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

// Each algorithm is written once, for a RowOfValues or for Columns. Their statistics come back as
// vectors: the same in every lane for a row, and one in each lane for columns.

constexpr hn::ScalableTag<double> kF64;
constexpr hn::Half<hn::ScalableTag<float>> kHalfF32;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

struct RowOfValues {
  size_t length;

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_vectors(length, body);
  }
  template <class Term>
  HWY_INLINE Floats sum(const Term& term) const {
    return hn::SumOfLanes(kF32, fold_vectors(length, hn::Zero(kF32), Plus{}, term));
  }
  template <class Term>
  HWY_INLINE Floats max(const Term& term) const {
    return hn::MaxOfLanes(kF32, fold_vectors(length, splat(-kInfinity), Greatest{}, term));
  }
  /// From the sums of the lower lanes and of the upper ones.
  static HWY_INLINE Floats total(Doubles lower, Doubles upper) {
    return splat(static_cast<float>(hn::GetLane(hn::SumOfLanes(kF64, hn::Add(lower, upper)))));
  }
  /// Where the parameters of the element at `offset` are.
  static HWY_INLINE size_t parameter(size_t offset) { return offset; }
};

template <class Lanes>
struct Columns {
  size_t length;
  size_t step;
  size_t first;
  Lanes lanes;

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for (size_t i = 0; i < length; ++i) body(i * step, lanes);
  }
  template <class Combine, class Term>
  HWY_INLINE Floats fold(Floats identity, Combine combine, const Term& term) const {
    return fold_in_blocks(length, identity, combine,
                          [&](size_t i) LAMINA_INLINE_LAMBDA { return term(i * step, lanes); });
  }
  template <class Term>
  HWY_INLINE Floats sum(const Term& term) const {
    return fold(hn::Zero(kF32), Plus{}, term);
  }
  template <class Term>
  HWY_INLINE Floats max(const Term& term) const {
    return fold(splat(-kInfinity), Greatest{}, term);
  }
  static HWY_INLINE Floats total(Doubles lower, Doubles upper) {
    return hn::Combine(kF32, hn::DemoteTo(kHalfF32, upper), hn::DemoteTo(kHalfF32, lower));
  }
  HWY_INLINE size_t parameter(size_t /*offset*/) const { return first; }
};

/// Calls `algorithm(line, from, to)` until every line is done.
template <class Algorithm>
HWY_INLINE void for_lines(const AxisLines lines, const Algorithm& algorithm) {
  if (lines.step == 1) {
    for (size_t first = 0; first < lines.count * lines.length; first += lines.length) {
      algorithm(RowOfValues{lines.length}, lines.input + first, lines.output + first);
    }
    return;
  }
  for_vectors(lines.count, [&]<class Lanes>(size_t first, Lanes lanes) LAMINA_INLINE_LAMBDA {
    algorithm(Columns<Lanes>{lines.length, lines.step, first, lanes}, lines.input + first,
              lines.output + first);
  });
}

template <class Line>
HWY_INLINE Floats maximum(const Line& line, const float* from) {
  return line.max([&](size_t i, auto lanes)
                      LAMINA_INLINE_LAMBDA { return lanes.load(kF32, from + i); });
}

template <class Line>
HWY_INLINE void scale(const Line& line, const float* from, Floats factor, float* to) {
  line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(hn::Mul(lanes.load(kF32, from + i), factor), kF32, to + i);
  });
}

void softmax(const AxisLines& lines, float beta) {
  const Floats factor = splat(HWY_MIN(beta * kLog2E, std::numeric_limits<float>::max()));
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const Floats top = maximum(line, from);
    const Floats total = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats e = exp2_of_negative(hn::Mul(hn::Sub(lanes.load(kF32, from + i), top), factor));
      lanes.store(e, kF32, to + i);
      return e;
    });
    scale(line, to, hn::Div(splat(1), total), to);
  });
}

void weighted_shares(const AxisLines& lines, const float* weights, size_t count) {
  const Floats last = splat(static_cast<float>(count - 1));
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const Floats top = maximum(line, from);
    // The sum must be exact.
    Doubles lower = hn::Zero(kF64);
    Doubles upper = lower;
    line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats steps =
          lanes.or_else(hn::Min(hn::Sub(top, lanes.load(kF32, from + i)), last), last);
      const Floats weight =
          lanes.or_else(hn::GatherIndex(kF32, weights, round_in_range(steps)), hn::Zero(kF32));
      lanes.store(weight, kF32, to + i);
      lower = hn::Add(lower, hn::PromoteTo(kF64, hn::LowerHalf(kHalfF32, weight)));
      upper = hn::Add(upper, hn::PromoteTo(kF64, hn::UpperHalf(kHalfF32, weight)));
    });
    const Floats total = line.total(lower, upper);
    line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      lanes.store(hn::Div(lanes.load(kF32, to + i), total), kF32, to + i);
    });
  });
}

/// For x >= 0.
HWY_NOINLINE Floats log1p(Floats x) {
  return hn::IfThenElse(hn::Lt(x, splat(1)), log1p_of_small(x), log(hn::Add(x, splat(1))));
}

void log_softmax(const AxisLines& lines, float beta) {
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const Floats top = maximum(line, from);
    const auto exponent = [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      return hn::Mul(hn::Sub(lanes.load(kF32, from + i), top), splat(beta));
    };
    // A peak's term is one, beside which the others could round away. It is counted apart.
    const Floats peaks = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      return hn::IfThenElseZero(hn::Eq(exponent(i, lanes), hn::Zero(kF32)), splat(1));
    });
    const Floats others = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats x = exponent(i, lanes);
      return hn::IfThenZeroElse(hn::Eq(x, hn::Zero(kF32)), exp_of_negative(x));
    });
    const Floats log_total = log1p(hn::Add(others, hn::Sub(peaks, splat(1))));
    line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      lanes.store(hn::Sub(exponent(i, lanes), log_total), kF32, to + i);
    });
  });
}

void unit_length(const AxisLines& lines, float epsilon) {
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const Floats squares = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats x = lanes.load(kF32, from + i);
      return hn::Mul(x, x);
    });
    scale(line, from, hn::Div(splat(1), hn::Sqrt(at_least(squares, splat(epsilon)))), to);
  });
}

void unit_power(const AxisLines& lines, float epsilon, const float* gamma) {
  const Floats count = splat(static_cast<float>(lines.length));
  for (size_t first = 0; first < lines.count * lines.length; first += lines.length) {
    const RowOfValues line{lines.length};
    const float* const from = lines.input + first;
    const Floats squares = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats x = lanes.load(kF32, from + i);
      return hn::Mul(x, x);
    });
    const Floats factor =
        hn::Div(splat(1), hn::Sqrt(hn::Add(hn::Div(squares, count), splat(epsilon))));
    line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats y = hn::Mul(lanes.load(kF32, from + i), factor);
      lanes.store(gamma != nullptr ? hn::Mul(y, lanes.load(kF32, gamma + i)) : y, kF32,
                  lines.output + first + i);
    });
  }
}

void standardize(const AxisLines& lines, float epsilon, const Affine affine) {
  const Floats count = splat(static_cast<float>(lines.length));
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const auto value = [&](size_t i, auto lanes)
                           LAMINA_INLINE_LAMBDA { return lanes.load(kF32, from + i); };
    // The mean is kept in two parts. Its rounding error would otherwise swamp data that vary little
    // around a large value, and would be all that is left of constant data.
    const Floats rough = hn::Div(line.sum(value), count);
    const auto offset = [&](size_t i, auto lanes)
                            LAMINA_INLINE_LAMBDA { return hn::Sub(value(i, lanes), rough); };
    const Floats fine = hn::Div(line.sum(offset), count);
    const Floats squares = line.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats deviation = hn::Sub(offset(i, lanes), fine);
      return hn::Mul(deviation, deviation);
    });
    const Floats factor =
        hn::Div(splat(1), hn::Sqrt(hn::Add(hn::Div(squares, count), splat(epsilon))));
    line.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      Floats y = hn::Mul(hn::Sub(offset(i, lanes), fine), factor);
      const auto load = [&](AffineTerm term) LAMINA_INLINE_LAMBDA {
        return term.is_scalar ? splat(*term.values)
                              : lanes.load(kF32, term.values + line.parameter(i));
      };
      if (affine.gamma.values != nullptr) y = hn::Mul(y, load(affine.gamma));
      if (affine.beta.values != nullptr) y = hn::Add(y, load(affine.beta));
      lanes.store(y, kF32, to + i);
    });
  });
}

}  // namespace

const NormalizeKernels& normalize_kernels() {
  static constexpr NormalizeKernels kKernels{softmax,     log_softmax, unit_length,
                                             standardize, unit_power,  weighted_shares};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const NormalizeKernels& normalize_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::normalize_kernels)();
}

}  // namespace lamina::cpu
#endif
