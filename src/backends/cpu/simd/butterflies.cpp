#include "cpu/simd/butterflies.h"

#include <cmath>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/butterflies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/taps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class D>
struct Complexes {
  hn::Vec<D> re;
  hn::Vec<D> im;

  // NEON's vectors have constructors, which GCC cannot inline into one that it writes itself.
  HWY_INLINE Complexes() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Complexes(hn::Vec<D> real, hn::Vec<D> imaginary) : re(real), im(imaginary) {}

  static HWY_INLINE Complexes load(const float* real, const float* imaginary, size_t i) {
    return {hn::LoadU(D(), real + i), hn::LoadU(D(), imaginary + i)};
  }
  static HWY_INLINE Complexes load(Planes from, size_t i) {
    return load(from.real, from.imaginary, i);
  }
  HWY_INLINE void store(Planes to, size_t i) const {
    hn::StoreU(re, D(), to.real + i);
    hn::StoreU(im, D(), to.imaginary + i);
  }
  HWY_INLINE void store_pairs(float real_scale, float imaginary_scale, float* to) const {
    hn::StoreInterleaved2(hn::Mul(re, hn::Set(D(), real_scale)),
                          hn::Mul(im, hn::Set(D(), imaginary_scale)), D(), to);
  }

  HWY_INLINE Complexes operator+(Complexes b) const {
    return {hn::Add(re, b.re), hn::Add(im, b.im)};
  }
  HWY_INLINE Complexes operator-(Complexes b) const {
    return {hn::Sub(re, b.re), hn::Sub(im, b.im)};
  }
  HWY_INLINE Complexes operator*(Complexes b) const {
    return {hn::NegMulAdd(im, b.im, hn::Mul(re, b.re)), hn::MulAdd(im, b.re, hn::Mul(re, b.im))};
  }
  HWY_INLINE Complexes operator*(float factor) const {
    return {hn::Mul(re, hn::Set(D(), factor)), hn::Mul(im, hn::Set(D(), factor))};
  }
  /// This plus `b * factor`.
  HWY_INLINE Complexes plus(Complexes b, float factor) const {
    return {hn::MulAdd(b.re, hn::Set(D(), factor), re), hn::MulAdd(b.im, hn::Set(D(), factor), im)};
  }
  /// This plus or minus `i * b`.
  HWY_INLINE Complexes plus_i(Complexes b) const { return {hn::Sub(re, b.im), hn::Add(im, b.re)}; }
  HWY_INLINE Complexes minus_i(Complexes b) const { return {hn::Add(re, b.im), hn::Sub(im, b.re)}; }
};

// Transforms of two to five values.

template <class C>
HWY_INLINE void butterfly(C (&x)[2]) {
  const C sum = x[0] + x[1];
  x[1] = x[0] - x[1];
  x[0] = sum;
}

template <class C>
HWY_INLINE void butterfly(C (&x)[3]) {
  constexpr float kSin120 = 0.866025403784438647F;
  const C sum = x[1] + x[2];
  const C even = x[0].plus(sum, -0.5F);
  const C odd = (x[1] - x[2]) * kSin120;
  x[0] = x[0] + sum;
  x[1] = even.minus_i(odd);
  x[2] = even.plus_i(odd);
}

template <class C>
HWY_INLINE void butterfly(C (&x)[4]) {
  const C even_sum = x[0] + x[2];
  const C even = x[0] - x[2];
  const C odd_sum = x[1] + x[3];
  const C odd = x[1] - x[3];
  x[0] = even_sum + odd_sum;
  x[1] = even.minus_i(odd);
  x[2] = even_sum - odd_sum;
  x[3] = even.plus_i(odd);
}

template <class C>
HWY_INLINE void butterfly(C (&x)[5]) {
  constexpr float kCos72 = 0.309016994374947424F;
  constexpr float kCos144 = -0.809016994374947424F;
  constexpr float kSin72 = 0.951056516295153572F;
  constexpr float kSin144 = 0.587785252292473129F;
  const C sums[] = {x[1] + x[4], x[2] + x[3]};
  const C differences[] = {x[1] - x[4], x[2] - x[3]};
  const C even1 = x[0].plus(sums[0], kCos72).plus(sums[1], kCos144);
  const C even2 = x[0].plus(sums[0], kCos144).plus(sums[1], kCos72);
  const C odd1 = (differences[0] * kSin72).plus(differences[1], kSin144);
  const C odd2 = (differences[0] * kSin144).plus(differences[1], -kSin72);
  x[0] = x[0] + (sums[0] + sums[1]);
  x[1] = even1.minus_i(odd1);
  x[2] = even2.minus_i(odd2);
  x[3] = even2.plus_i(odd2);
  x[4] = even1.plus_i(odd1);
}

/// A vector's lanes are interleaved transforms, which share their twiddles.
template <size_t kRadix, class D>
HWY_NOINLINE void pass_across(const ButterflyPass pass, Planes from, Planes to) {
  using C = Complexes<D>;
  const size_t part = pass.groups * pass.stride;
  for (size_t group = 0; group < pass.groups; ++group) {
    C twiddles[kRadix - 1];
    LAMINA_UNROLL
    for (size_t k = 0; k < kRadix - 1; ++k) {
      const float* twiddle = pass.twiddles + 2 * k * pass.groups + group;
      twiddles[k] = {hn::Set(D(), twiddle[0]), hn::Set(D(), twiddle[pass.groups])};
    }
    const size_t first = group * pass.stride;
    for_overlapping<hn::MaxLanes(D())>(pass.stride, [&](size_t i) LAMINA_INLINE_LAMBDA {
      C x[kRadix];
      LAMINA_UNROLL
      for (size_t k = 0; k < kRadix; ++k) x[k] = C::load(from, first + i + k * part);
      butterfly(x);
      x[0].store(to, kRadix * first + i);
      LAMINA_UNROLL
      for (size_t k = 1; k < kRadix; ++k) {
        (x[k] * twiddles[k - 1]).store(to, kRadix * first + i + k * pass.stride);
      }
    });
  }
}

template <size_t kRadix>
HWY_INLINE void pass_of_radix(const ButterflyPass& pass, Planes from, Planes to) {
  if (pass.stride >= kLanes)
    return pass_across<kRadix, hn::FixedTag<float, kLanes>>(pass, from, to);
  if (pass.stride >= 4) return pass_across<kRadix, hn::FixedTag<float, 4>>(pass, from, to);
  pass_across<kRadix, hn::FixedTag<float, 1>>(pass, from, to);
}

/// The first pass has only one transform, so a vector's lanes are its groups.
HWY_NOINLINE void first_pass_of_fours(const ButterflyPass pass, Planes from, Planes to) {
  for_widest(pass.groups, [&]<class D>(D d, size_t group) LAMINA_INLINE_LAMBDA {
    Complexes<D> x[4];
    LAMINA_UNROLL
    for (size_t k = 0; k < 4; ++k) x[k] = Complexes<D>::load(from, group + k * pass.groups);
    butterfly(x);
    LAMINA_UNROLL
    for (size_t k = 1; k < 4; ++k) {
      const float* twiddles = pass.twiddles + 2 * (k - 1) * pass.groups;
      x[k] = x[k] * Complexes<D>::load(twiddles, twiddles + pass.groups, group);
    }
    hn::StoreInterleaved4(x[0].re, x[1].re, x[2].re, x[3].re, d, to.real + 4 * group);
    hn::StoreInterleaved4(x[0].im, x[1].im, x[2].im, x[3].im, d, to.imaginary + 4 * group);
  });
}

void butterfly_pass(const ButterflyPass& pass, Planes from, Planes to) {
  if (pass.radix == 4 && pass.stride == 1) return first_pass_of_fours(pass, from, to);
  if (pass.radix == 4) return pass_of_radix<4>(pass, from, to);
  if (pass.radix == 2) return pass_of_radix<2>(pass, from, to);
  if (pass.radix == 3) return pass_of_radix<3>(pass, from, to);
  pass_of_radix<5>(pass, from, to);
}

void split_pairs(const float* pairs, Planes to, size_t count) {
  for_widest(count, [&]<class D>(D d, size_t i) LAMINA_INLINE_LAMBDA {
    Complexes<D> x;
    hn::LoadInterleaved2(d, pairs + 2 * i, x.re, x.im);
    x.store(to, i);
  });
}

void join_pairs(Planes from, float real_scale, float imaginary_scale, float* pairs, size_t count) {
  for_widest(count, [&]<class D>(D, size_t i) LAMINA_INLINE_LAMBDA {
    Complexes<D>::load(from, i).store_pairs(real_scale, imaginary_scale, pairs + 2 * i);
  });
}

void untangle(Planes from, const float* roots, float real_scale, float imaginary_scale,
              float* pairs, size_t half) {
  for_widest(half + 1, [&]<class D>(D d, size_t k) LAMINA_INLINE_LAMBDA {
    using C = Complexes<D>;
    const C own = C::load(from, k);
    const C opposite = C::load(from, half + 1 - k - hn::MaxLanes(d));
    const C mirrored{hn::Reverse(d, opposite.re), hn::Neg(hn::Reverse(d, opposite.im))};
    const C twice =
        (own + mirrored).minus_i((own - mirrored) * C::load(roots, roots + half + 1, k));
    twice.store_pairs(0.5F * real_scale, 0.5F * imaginary_scale, pairs + 2 * k);
  });
}

void multiply_reals(const float* from, const float* factors, float* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(hn::Mul(lanes.load(kF32, from + i), lanes.load(kF32, factors + i)), kF32, to + i);
  });
}

void rotate_planes(Planes from, const float* factors, Planes to, size_t count) {
  for_widest(count, [&]<class D>(D, size_t i) LAMINA_INLINE_LAMBDA {
    (Complexes<D>::load(from, i) * Complexes<D>::load(factors, factors + count, i)).store(to, i);
  });
}

void magnitudes(const float* pairs, float* to, size_t count) {
  for_widest(count, [&]<class D>(D d, size_t i) LAMINA_INLINE_LAMBDA {
    Complexes<D> x;
    hn::LoadInterleaved2(d, pairs + 2 * i, x.re, x.im);
    const auto size = hn::Add(hn::Abs(x.re), hn::Abs(x.im));
    const auto is_large_enough =
        hn::Or(hn::Gt(size, hn::Set(d, 0x1p-50F)), hn::Eq(size, hn::Zero(d)));
    if (hn::AllTrue(d, hn::And(is_large_enough, hn::Lt(size, hn::Set(d, 0x1p60F))))) {
      return hn::StoreU(hn::Sqrt(hn::MulAdd(x.re, x.re, hn::Mul(x.im, x.im))), d, to + i);
    }
    // The squares would underflow or overflow.
    for (size_t k = i; k < i + hn::MaxLanes(d); ++k)
      to[k] = std::hypot(pairs[2 * k], pairs[2 * k + 1]);
  });
}

}  // namespace

const ButterflyKernels& butterfly_kernels() {
  static constexpr ButterflyKernels kKernels{butterfly_pass, split_pairs,   join_pairs, untangle,
                                             multiply_reals, rotate_planes, magnitudes};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const ButterflyKernels& butterfly_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::butterfly_kernels)();
}

}  // namespace lamina::cpu
#endif
