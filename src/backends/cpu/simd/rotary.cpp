#include "cpu/simd/rotary.h"

#include <algorithm>
#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rotary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// `T` is float, or the bits of a float16.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_floats(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    return hn::PromoteTo(
        d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), hn::LoadU(hn::Rebind<T, D>(), from)));
  }
}

template <class D, class T>
HWY_INLINE void store_floats(hn::Vec<D> value, D d, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(value, d, to);
  } else {
    const hn::Rebind<T, D> bits;
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value)), bits, to);
  }
}

/// A row takes the widest vectors that it fills, and its last one overlaps the one before.
template <class T>
struct Rotated {
  template <class D>
  HWY_INLINE void turn_halves(D d, size_t pairs, bool has_angle_for_each) const {
    constexpr size_t kStep = hn::MaxLanes(D());
    if constexpr (kStep > 1) {
      if (pairs < kStep) return turn_halves(hn::Half<D>(), pairs, has_angle_for_each);
    }
    const size_t second = has_angle_for_each ? pairs : 0;
    for_overlapping<kStep>(pairs, [&](size_t i) LAMINA_INLINE_LAMBDA {
      const auto at = [&](const T* row) LAMINA_INLINE_LAMBDA { return load_floats(d, row + i); };
      const auto a = at(from);
      const auto b = at(from + pairs);
      const auto last = hn::MulAdd(a, at(sin + second), hn::Mul(b, at(cos + second)));
      store_floats(hn::NegMulAdd(b, at(sin), hn::Mul(a, at(cos))), d, to + i);
      store_floats(last, d, to + pairs + i);
    });
  }

  template <class D>
  HWY_INLINE void turn_neighbours(D d, size_t pairs, bool has_angle_for_each) const {
    constexpr size_t kStep = hn::MaxLanes(D());
    const hn::Half<D> half;
    if constexpr (kStep > 2) {
      if (2 * pairs < kStep) return turn_neighbours(half, pairs, has_angle_for_each);
    }
    const auto doubled =
        hn::IndicesFromVec(d, hn::ShiftRight<1>(hn::Iota(hn::RebindToSigned<D>(), 0)));
    for_overlapping<kStep>(2 * pairs, [&](size_t i) LAMINA_INLINE_LAMBDA {
      const auto angles = [&](const T* row) LAMINA_INLINE_LAMBDA {
        if (has_angle_for_each) return load_floats(d, row + i);
        return hn::TableLookupLanes(hn::ZeroExtendVector(d, load_floats(half, row + i / 2)),
                                    doubled);
      };
      const auto x = load_floats(d, from + i);
      const auto others = hn::Reverse2(d, x);
      store_floats(
          hn::MulAdd(hn::OddEven(others, hn::Neg(others)), angles(sin), hn::Mul(x, angles(cos))), d,
          to + i);
    });
  }

  const T* from;
  const T* cos;
  const T* sin;
  T* to;
};

template <class T>
void rotate_rows(const RowRotation& given) {
  const RowRotation rotation = given;
  Rotated<T> row{static_cast<const T*>(rotation.from), static_cast<const T*>(rotation.cos),
                 static_cast<const T*>(rotation.sin), static_cast<T*>(rotation.to)};
  // One long copy costs less than the end of each row.
  if (2 * rotation.pairs < rotation.width)
    std::copy_n(row.from, rotation.rows * rotation.width, row.to);
  for (size_t index = 0; index < rotation.rows; ++index) {
    if (rotation.interleaved) {
      row.turn_neighbours(kF32, rotation.pairs, rotation.has_angle_for_each);
    } else {
      row.turn_halves(kF32, rotation.pairs, rotation.has_angle_for_each);
    }
    row = {row.from + rotation.width, row.cos + rotation.angle_step, row.sin + rotation.angle_step,
           row.to + rotation.width};
  }
}

}  // namespace

RotateRows rotation_kernel(DataType type) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
  if (type == DataType::Float16) return rotate_rows<uint16_t>;
#endif
  return type == DataType::Float32 ? rotate_rows<float> : nullptr;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

RotateRows rotation_kernel(InstructionSet set, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::rotation_kernel)(type);
}

}  // namespace lamina::cpu
#endif
