// Winograd's transforms along one axis, for any size, as Toom and Cook would find them: polynomials
// are evaluated at a few small points and at infinity, multiplied there, and interpolated. Included
// once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_TOOM_COOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TOOM_COOK_INL_H
#undef LAMINA_CPU_TOOM_COOK_INL_H
#else
#define LAMINA_CPU_TOOM_COOK_INL_H
#endif

#include <array>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

/// The matrices for `kOutputs` outputs of a filter. Planes 1 and 2 have opposite points, as do 3
/// and 4, and so on.
template <size_t kOutputs, size_t kTaps>
struct ToomCookMatrices {
  static constexpr std::array<double, 9> kPoints{0, 1, -1, 2, -2, 0.5, -0.5, 0.75, -0.75};
  static constexpr size_t kPlanes = kTaps + kOutputs - 1;
  static constexpr size_t kFinite = kPlanes - 1;

  /// The value at a plane's point of term `exponent`, in a polynomial of `terms` terms.
  static constexpr double power(size_t plane, size_t exponent, size_t terms) {
    if (plane == kFinite) return exponent + 1 == terms ? 1 : 0;
    return exponent == 0 ? 1 : kPoints[plane] * power(plane, exponent - 1, terms);
  }

  static constexpr double weights(size_t plane, size_t tap) {
    double value = power(plane, tap, kTaps);
    for (size_t other = 0; plane < kFinite && other < kFinite; ++other) {
      if (other != plane) value /= kPoints[plane] - kPoints[other];
    }
    return value;
  }

  /// The coefficients of the product of `x - point`, over all points but the plane's own.
  static constexpr double input(size_t plane, size_t pixel) {
    std::array<double, kPlanes> product{1};
    for (size_t point = 0; point < kFinite; ++point) {
      for (size_t i = kPlanes; point != plane && i-- > 0;)
        product[i] = (i > 0 ? product[i - 1] : 0) - kPoints[point] * product[i];
    }
    return product[pixel];
  }

  static constexpr double output(size_t pixel, size_t plane) {
    return power(plane, pixel, kOutputs);
  }
};

template <size_t kOutputCount, size_t kTapCount>
class ToomCook {
  using Matrices = ToomCookMatrices<kOutputCount, kTapCount>;

 public:
  static constexpr size_t kOutputs = kOutputCount;
  static constexpr size_t kTaps = kTapCount;
  static constexpr size_t kInputs = Matrices::kPlanes;

  static HWY_INLINE void weights(const Floats (&taps)[kTaps], Floats (&planes)[kInputs]) {
    evaluate<Matrices::weights>(taps, planes);
  }
  static HWY_INLINE void input(const Floats (&pixels)[kInputs], Floats (&planes)[kInputs]) {
    evaluate<Matrices::input>(pixels, planes);
  }

  static HWY_INLINE void output(const Floats (&planes)[kInputs], Floats (&pixels)[kOutputs]) {
    // Even powers take the sum of two opposite points' planes, and odd ones their difference.
    Floats merged[2][kInputs];
    LAMINA_UNROLL
    for (size_t plane = 0; plane < kInputs; ++plane) {
      const bool pairs = has_opposite(plane);
      merged[0][plane] = pairs ? hn::Add(planes[plane], planes[plane + pairs]) : planes[plane];
      merged[1][plane] = pairs ? hn::Sub(planes[plane], planes[plane + pairs]) : planes[plane];
    }
    LAMINA_UNROLL
    for (size_t pixel = 0; pixel < kOutputs; ++pixel) {
      pixels[pixel] = combine<Matrices::output, kOutputs>(
          merged[pixel % 2], pixel, [](size_t plane) { return !has_opposite(plane - 1); });
    }
  }

  /// Undoes `weights`, to within rounding, for three taps or five.
  static HWY_INLINE void taps(const Floats (&planes)[kInputs], Floats (&taps)[kTaps]) {
    const auto times = [](Floats value, double factor) LAMINA_INLINE_LAMBDA {
      return hn::Mul(value, hn::Set(kFloats, static_cast<float>(factor)));
    };
    constexpr double kAtZero = 1 / Matrices::weights(0, 0);
    constexpr double kAtOne = 0.5 / Matrices::weights(1, 0);
    constexpr double kAtTwo = 0.25 / Matrices::weights(3, 0);
    taps[0] = times(planes[0], kAtZero);
    taps[kTaps - 1] = planes[kInputs - 1];
    taps[1] = times(hn::Sub(planes[1], planes[2]), kAtOne);
    if constexpr (kTaps == 5) {
      taps[2] = hn::Sub(times(hn::Add(planes[1], planes[2]), kAtOne), hn::Add(taps[0], taps[4]));
      taps[3] = times(hn::Sub(times(hn::Sub(planes[3], planes[4]), kAtTwo), taps[1]), 1.0 / 3);
      taps[1] = hn::Sub(taps[1], taps[3]);
    }
  }

 private:
  static constexpr bool has_opposite(size_t plane) { return plane % 2 == 1 && plane < kInputs - 2; }

  /// A row of a matrix times the vectors that `takes(column)`. Unrolled, its zeros cost nothing.
  template <double (*kEntry)(size_t, size_t), size_t kRows, size_t kColumns, class Takes>
  static HWY_INLINE Floats combine(const Floats (&from)[kColumns], size_t row, Takes takes) {
    static constexpr auto kMatrix = [] {
      std::array<float, kRows * kColumns> matrix{};
      for (size_t i = 0; i < matrix.size(); ++i)
        matrix[i] = static_cast<float>(kEntry(i / kColumns, i % kColumns));
      return matrix;
    }();
    Floats sum = hn::Zero(kFloats);
    bool is_first = true;
    // The last factor is often 1.
    LAMINA_UNROLL
    for (size_t i = 0; i < kColumns; ++i) {
      const size_t column = kColumns - 1 - i;
      const float factor = kMatrix[row * kColumns + column];
      if (factor == 0 || !takes(column)) continue;
      const Floats scale = hn::Set(kFloats, factor);
      if (is_first) {
        sum = factor == 1 ? from[column] : hn::Mul(from[column], scale);
      } else {
        sum = factor == 1 ? hn::Add(sum, from[column]) : hn::MulAdd(from[column], scale, sum);
      }
      is_first = false;
    }
    return sum;
  }

  /// If every point has its opposite, two planes share their even terms and their odd ones.
  template <double (*kEntry)(size_t, size_t), size_t kColumns>
  static HWY_INLINE void evaluate(const Floats (&from)[kColumns], Floats (&planes)[kInputs]) {
    constexpr bool kIsSymmetric = kInputs % 2 == 0;
    LAMINA_UNROLL
    for (size_t plane = 0; plane < kInputs; ++plane) {
      if (kIsSymmetric && has_opposite(plane)) {
        const Floats even =
            combine<kEntry, kInputs>(from, plane, [](size_t i) { return i % 2 == 0; });
        const Floats odd =
            combine<kEntry, kInputs>(from, plane, [](size_t i) { return i % 2 == 1; });
        planes[plane] = hn::Add(even, odd);
        planes[plane + 1] = hn::Sub(even, odd);
      } else if (!kIsSymmetric || !has_opposite(plane - 1)) {
        planes[plane] = combine<kEntry, kInputs>(from, plane, [](size_t) { return true; });
      }
    }
  }
};

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
