#include "cpu/simd/normalize.h"

#include <algorithm>
#include <cmath>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/normalize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

// Each algorithm is written once, for a RowOfValues or for Columns. Their statistics come back as
// vectors: the same in every lane for a row, and one in each lane for columns.

/// Two sums that are taken in one pass.
struct Sums {
  Floats first;
  Floats second;
};

struct PlusBoth {
  HWY_INLINE Sums operator()(const Sums& a, const Sums& b) const {
    return {hn::Add(a.first, b.first), hn::Add(a.second, b.second)};
  }
};

HWY_INLINE Sums no_sums() { return {hn::Zero(kF32), hn::Zero(kF32)}; }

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
  template <class Term>
  HWY_INLINE Sums sums(const Term& term) const {
    Sums total =
        fold_in_blocks(length / kLanes, no_sums(), PlusBoth{},
                       [&](size_t i) LAMINA_INLINE_LAMBDA { return term(i * kLanes, Whole{}); });
    if (const Part rest{length % kLanes}; rest.count != 0) {
      const Sums last = term(length - rest.count, rest);
      total = PlusBoth()(total, {rest.or_else(last.first, hn::Zero(kF32)),
                                 rest.or_else(last.second, hn::Zero(kF32))});
    }
    return {hn::SumOfLanes(kF32, total.first), hn::SumOfLanes(kF32, total.second)};
  }
  /// From the sums of the lower lanes and of the upper ones.
  static HWY_INLINE Floats total(Doubles lower, Doubles upper) {
    return splat(static_cast<float>(hn::GetLane(hn::SumOfLanes(kF64, hn::Add(lower, upper)))));
  }
};

template <class Lanes>
struct Columns {
  size_t length;
  size_t step;
  Lanes lanes;

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for (size_t i = 0; i < length; ++i) body(i * step, lanes);
  }
  template <class V, class Combine, class Term>
  HWY_INLINE V fold(V identity, Combine combine, const Term& term) const {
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
  template <class Term>
  HWY_INLINE Sums sums(const Term& term) const {
    return fold(no_sums(), PlusBoth{}, term);
  }
  static HWY_INLINE Floats total(Doubles lower, Doubles upper) {
    return hn::Combine(kF32, hn::DemoteTo(kHalfF32, upper), hn::DemoteTo(kHalfF32, lower));
  }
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
    algorithm(Columns<Lanes>{lines.length, lines.step, lanes}, lines.input + first,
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
  const auto is_small = hn::Lt(x, splat(1));
  if (hn::AllTrue(kF32, is_small)) return log1p_of_small(x);
  const Floats large = log(hn::Add(x, splat(1)));
  return hn::AllFalse(kF32, is_small) ? large : hn::IfThenElse(is_small, log1p_of_small(x), large);
}

void log_softmax(const AxisLines& lines, float beta) {
  for_lines(lines, [&](const auto& line, const float* from, float* to) LAMINA_INLINE_LAMBDA {
    const Floats top = maximum(line, from);
    const auto exponent = [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      return hn::Mul(hn::Sub(lanes.load(kF32, from + i), top), splat(beta));
    };
    // A peak's term is one, beside which the others could round away. It is counted apart.
    const auto [peaks, others] = line.sums([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats x = exponent(i, lanes);
      const auto is_peak = hn::Eq(x, hn::Zero(kF32));
      return Sums{hn::IfThenElseZero(is_peak, splat(1)),
                  hn::IfThenZeroElse(is_peak, exp2_of_negative(hn::Mul(x, splat(kLog2E))))};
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

/// The mean is kept in two parts. Its rounding error would otherwise swamp data that vary little
/// around a large value, and would be all that is left of constant data.
struct Standardizer {
  Floats rough;
  Floats fine;
  Floats factor;

  static HWY_INLINE Sums terms(Floats x, Floats rough) {
    const Floats offset = hn::Sub(x, rough);
    return {offset, hn::Mul(offset, offset)};
  }
  /// From the sums of `terms`.
  static HWY_INLINE Standardizer of(Floats rough, const Sums& sums, Floats count, float epsilon) {
    const Floats fine = hn::Div(sums.first, count);
    const Floats variance =
        at_least(hn::NegMulAdd(fine, fine, hn::Div(sums.second, count)), hn::Zero(kF32));
    return {rough, fine, hn::Div(splat(1), hn::Sqrt(hn::Add(variance, splat(epsilon))))};
  }
  /// `place` is that of the elements' parameters.
  template <class Lanes>
  HWY_INLINE Floats operator()(Floats x, const Affine& affine, size_t place, Lanes lanes) const {
    const auto load = [&](AffineTerm term) LAMINA_INLINE_LAMBDA {
      return term.is_scalar ? splat(*term.values) : lanes.load(kF32, term.values + place);
    };
    return hn::MulAdd(hn::Mul(hn::Sub(hn::Sub(x, rough), fine), factor),
                      affine.gamma.values != nullptr ? load(affine.gamma) : splat(1),
                      affine.beta.values != nullptr ? load(affine.beta) : splat(-0.0F));
  }
};

/// Takes many columns at once through a few rows at a time, so that memory is read in order.
HWY_NOINLINE void standardize_columns(const AxisLines lines, float epsilon, const Affine affine) {
  constexpr size_t kVectors = 32;
  constexpr size_t kRows = 16;
  const Floats count = splat(static_cast<float>(lines.length));
  for (size_t first = 0; first < lines.count; first += kVectors * kLanes) {
    const size_t width = HWY_MIN(kVectors * kLanes, lines.count - first);
    // Calls `body(vector, at, column)` for each vector of each few rows, which start at `at`.
    const auto sweep = [&](const auto& body) LAMINA_INLINE_LAMBDA {
      for (size_t row = 0; row < lines.length; row += kRows) {
        for_vectors(width, [&]<class Lanes>(size_t i, Lanes lanes) LAMINA_INLINE_LAMBDA {
          body(i / kLanes, row * lines.step + first + i,
               Columns<Lanes>{HWY_MIN(kRows, lines.length - row), lines.step, lanes});
        });
      }
    };
    const size_t vectors = (width + kLanes - 1) / kLanes;
    // Plain arrays, since GCC cannot construct a struct of NEON vectors by default.
    Floats rough[kVectors];
    Floats sums[kVectors];
    Floats squares[kVectors];
    for (size_t v = 0; v < vectors; ++v) rough[v] = sums[v] = squares[v] = hn::Zero(kF32);
    sweep([&](size_t v, size_t at, const auto& column) LAMINA_INLINE_LAMBDA {
      rough[v] = hn::Add(rough[v], column.sum([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
        return lanes.load(kF32, lines.input + at + i);
      }));
    });
    for (size_t v = 0; v < vectors; ++v) rough[v] = hn::Div(rough[v], count);
    sweep([&](size_t v, size_t at, const auto& column) LAMINA_INLINE_LAMBDA {
      const Sums more = column.sums([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
        return Standardizer::terms(lanes.load(kF32, lines.input + at + i), rough[v]);
      });
      sums[v] = hn::Add(sums[v], more.first);
      squares[v] = hn::Add(squares[v], more.second);
    });
    Floats fine[kVectors];
    Floats factor[kVectors];
    for (size_t v = 0; v < vectors; ++v) {
      const Standardizer own = Standardizer::of(rough[v], {sums[v], squares[v]}, count, epsilon);
      fine[v] = own.fine;
      factor[v] = own.factor;
    }
    sweep([&](size_t v, size_t at, const auto& column) LAMINA_INLINE_LAMBDA {
      const Standardizer own{rough[v], fine[v], factor[v]};
      column.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
        lanes.store(own(lanes.load(kF32, lines.input + at + i), affine, first + v * kLanes, lanes),
                    kF32, lines.output + at + i);
      });
    });
  }
}

void standardize(const AxisLines& lines, float epsilon, const Affine affine) {
  if (lines.step > 1) return standardize_columns(lines, epsilon, affine);
  const Floats count = splat(static_cast<float>(lines.length));
  const RowOfValues row{lines.length};
  for (size_t first = 0; first < lines.count * lines.length; first += lines.length) {
    float* const to = lines.output + first;
    const auto value = [from = lines.input + first](size_t i, auto lanes)
                           LAMINA_INLINE_LAMBDA { return lanes.load(kF32, from + i); };
    const Floats rough = hn::Div(row.sum(value), count);
    const Sums sums = row.sums([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      return Standardizer::terms(value(i, lanes), rough);
    });
    const Standardizer standardizer = Standardizer::of(rough, sums, count, epsilon);
    row.each([&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      lanes.store(standardizer(value(i, lanes), affine, i, lanes), kF32, to + i);
    });
  }
}

// The rest follow the float64 formula of docs/numerics.md to the letter, since quantised results
// must be the same bits. So their sums are in index order.

template <class Function>
HWY_INLINE void for_each_row(const AxisLines& rows, const Function& function) {
  for (size_t i = 0; i < rows.count; ++i) function(rows.output + i * rows.length);
}

template <class Function>
HWY_INLINE void map_in_doubles(float* row, size_t length, const Function& function) {
  for_vectors<kLanes / 2>(length, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Doubles x = hn::PromoteTo(kF64, lanes.load(kHalfF32, row + i));
    lanes.store(hn::DemoteTo(kHalfF32, function(x)), kHalfF32, row + i);
  });
}

void exact_unit_length(const AxisLines& lines, float epsilon) {
  if (lines.step == 1) {
    return for_each_row(lines, [&](float* row) LAMINA_INLINE_LAMBDA {
      double squares = 0;
      for (size_t i = 0; i < lines.length; ++i) squares += double{row[i]} * row[i];
      const Doubles norm = hn::Set(kF64, std::sqrt(std::max<double>(squares, epsilon)));
      map_in_doubles(row, lines.length,
                     [&](Doubles x) LAMINA_INLINE_LAMBDA { return hn::Div(x, norm); });
    });
  }
  const size_t end = lines.length * lines.step;
  for_vectors<kLanes / 2>(lines.count, [&](size_t first, auto lanes) LAMINA_INLINE_LAMBDA {
    float* const line = lines.output + first;
    const auto value = [&](size_t i) LAMINA_INLINE_LAMBDA {
      return hn::PromoteTo(kF64, lanes.load(kHalfF32, line + i));
    };
    Doubles squares = hn::Zero(kF64);
    for (size_t i = 0; i < end; i += lines.step)
      squares = hn::Add(squares, hn::Mul(value(i), value(i)));
    const Doubles norm = hn::Sqrt(hn::Max(squares, hn::Set(kF64, epsilon)));
    for (size_t i = 0; i < end; i += lines.step) {
      lanes.store(hn::DemoteTo(kHalfF32, hn::Div(value(i), norm)), kHalfF32, line + i);
    }
  });
}

HWY_NOINLINE void exact_log_softmax_of_rows(const AxisLines& rows, const ByteExponentials& table) {
  const RowOfValues row{rows.length};
  for_each_row(rows, [&](float* line) LAMINA_INLINE_LAMBDA {
    const float top = hn::GetLane(maximum(row, line));
    const double* terms = table.row(top);
    const auto term = [&](size_t i) {
      return terms[static_cast<ptrdiff_t>(line[i] - table.lowest)];
    };
    // The first peak's term is left out of the sum, unless it is NaN.
    double others = 0;
    size_t peak = 0;
    for (; line[peak] != top; ++peak) others += term(peak);
    others += term(peak) - 1;
    for (size_t i = peak + 1; i < rows.length; ++i) others += term(i);
    const Doubles log_sum = hn::Set(kF64, std::log1p(others));
    const Doubles largest = hn::Set(kF64, top * table.scale);
    const Doubles beta = hn::Set(kF64, table.beta);
    scale(row, line, splat(table.scale), line);
    map_in_doubles(line, rows.length, [&](Doubles x) LAMINA_INLINE_LAMBDA {
      return hn::Sub(hn::Mul(beta, hn::Sub(x, largest)), log_sum);
    });
  });
}

HWY_NOINLINE Doubles library_log1p(Doubles x) {
  HWY_ALIGN double values[kLanes / 2];
  hn::Store(x, kF64, values);
  for (double& value : values) value = std::log1p(value);
  return hn::Load(kF64, values);
}

void exact_log_softmax(const AxisLines& lines, const ByteExponentials& table) {
  if (lines.step == 1) return exact_log_softmax_of_rows(lines, table);
  const auto all = [](double value) LAMINA_INLINE_LAMBDA { return hn::Set(kF64, value); };
  const size_t end = lines.length * lines.step;
  for_vectors<kLanes / 2>(lines.count, [&](size_t first, auto lanes) LAMINA_INLINE_LAMBDA {
    float* const line = lines.output + first;
    auto top = lanes.load(kHalfF32, line);
    for (size_t i = 0; i < end; i += lines.step) top = hn::Max(top, lanes.load(kHalfF32, line + i));
    const Doubles place = hn::Sub(hn::PromoteTo(kF64, top), all(table.lowest));
    const Doubles row = hn::Mul(hn::Mul(place, hn::Add(place, all(1))), all(0.5));
    Doubles others = hn::Zero(kF64);
    Doubles left_out = all(1);
    for (size_t i = 0; i < end; i += lines.step) {
      const Doubles own =
          hn::Sub(hn::PromoteTo(kF64, lanes.load(kHalfF32, line + i)), all(table.lowest));
      const auto index = hn::DemoteTo(hn::RebindToSigned<decltype(kHalfF32)>(), hn::Add(row, own));
      const Doubles term = hn::GatherIndex(kF64, table.row(table.lowest),
                                           hn::PromoteTo(hn::ScalableTag<int64_t>(), index));
      others = hn::Add(others, hn::Sub(term, hn::IfThenElseZero(hn::Eq(own, place), left_out)));
      left_out = hn::IfThenZeroElse(hn::Eq(own, place), left_out);
    }
    const auto real = [&](auto steps) LAMINA_INLINE_LAMBDA {
      return hn::PromoteTo(kF64, hn::Mul(steps, hn::Set(kHalfF32, table.scale)));
    };
    const auto result = [&](size_t i, Doubles log_sum) LAMINA_INLINE_LAMBDA {
      const Doubles exponent =
          hn::Mul(all(table.beta), hn::Sub(real(lanes.load(kHalfF32, line + i)), real(top)));
      return hn::DemoteTo(kHalfF32, hn::Sub(exponent, log_sum));
    };
    // The library's logarithm is needed only where its last few places could change a float32.
    const Doubles nearly = hn::Log1p(kF64, others);
    for (size_t i = 0; i < end; i += lines.step) {
      auto y = result(i, hn::Mul(nearly, all(1 - 0x1p-46)));
      if (!hn::AllTrue(kHalfF32, hn::Eq(y, result(i, hn::Mul(nearly, all(1 + 0x1p-46)))))) {
        y = result(i, library_log1p(others));
      }
      lanes.store(y, kHalfF32, line + i);
    }
  });
}

}  // namespace

const NormalizeKernels& normalize_kernels() {
  static constexpr NormalizeKernels kKernels{softmax,           log_softmax,      unit_length,
                                             standardize,       unit_power,       weighted_shares,
                                             exact_unit_length, exact_log_softmax};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

ByteExponentials::ByteExponentials(float lowest, float scale, float beta)
    : lowest(lowest),
      scale(scale),
      beta(beta),
      terms(Tensor::uninitialized({{256 * 257 / 2}, DataType::Float64})) {
  auto* next = static_cast<double*>(terms.data());
  const auto real = [&](int place) -> double {
    return (lowest + static_cast<float>(place)) * scale;
  };
  for (int top = 0; top < 256; ++top) {
    for (int own = 0; own <= top; ++own) *next++ = std::exp(beta * (real(own) - real(top)));
  }
}

const NormalizeKernels& normalize_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::normalize_kernels)();
}

}  // namespace lamina::cpu
#endif
