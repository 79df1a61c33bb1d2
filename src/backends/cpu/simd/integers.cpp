#include "cpu/simd/integers.h"

#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/plain_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// Where arithmetic wraps. A narrower type would be promoted to int, which may overflow.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

/// Operations that do not depend on the sign, so that two types share each kernel.
template <class T>
struct OnBits {
  static constexpr T kWidth = 8 * sizeof(T);

  static HWY_INLINE T add(T a, T b) { return static_cast<T>(Wrapping<T>{a} + b); }
  static HWY_INLINE T subtract(T a, T b) { return static_cast<T>(Wrapping<T>{a} - b); }
  static HWY_INLINE T multiply(T a, T b) { return static_cast<T>(Wrapping<T>{a} * b); }
  static HWY_INLINE T negate(T a) { return subtract(0, a); }
  static HWY_INLINE T square(T a) { return multiply(a, a); }
  static HWY_INLINE T squared_difference(T a, T b) { return square(subtract(a, b)); }
  static HWY_INLINE T complement(T a) { return static_cast<T>(~a); }
  static HWY_INLINE T both(T a, T b) { return a & b; }
  static HWY_INLINE T either(T a, T b) { return a | b; }
  static HWY_INLINE T just_one(T a, T b) { return a ^ b; }
  static HWY_INLINE T shift_left(T a, T b) {
    const auto shifted = static_cast<T>(Wrapping<T>{a} << (b % kWidth));
    return b < kWidth ? shifted : 0;
  }
};

template <class T>
struct OnIntegers {
  using Unsigned = std::make_unsigned_t<T>;
  using Bits = OnBits<Unsigned>;

  static HWY_INLINE bool is_negative(T a) {
    if constexpr (std::is_signed_v<T>) return a < 0;
    return false;
  }
  static HWY_INLINE T maximum(T a, T b) { return a < b ? b : a; }
  static HWY_INLINE T minimum(T a, T b) { return b < a ? b : a; }
  static HWY_INLINE T absolute(T a) { return is_negative(a) ? Bits::negate(a) : a; }
  static HWY_INLINE T sign(T a) { return is_negative(a) ? static_cast<T>(-1) : minimum(a, 1); }
  static HWY_INLINE T prelu(T x, T slope) { return Bits::multiply(x, is_negative(x) ? slope : 1); }

  static HWY_INLINE T shift_right(T a, T b) {
    constexpr Unsigned kLast = Bits::kWidth - 1;
    const auto distance = static_cast<Unsigned>(b);
    const auto shifted = static_cast<T>(a >> (distance < kLast ? distance : kLast));
    return std::is_signed_v<T> || distance <= kLast ? shifted : 0;
  }

  static HWY_INLINE T quotient(T a, T b) {
    // Zero and minus one are the divisors that can trap.
    const bool negates = is_negative(b) & (b == static_cast<T>(-1));
    const T divisor = ((b == 0) | negates) ? 1 : b;
    T result = 0;
    if constexpr (sizeof(T) == 8) {
      result = a / divisor;
    } else {
      // Vectors divide only floats, whose truncated quotient is exact at twice the width.
      using Real = std::conditional_t<sizeof(T) == 4, double, float>;
      result = static_cast<T>(static_cast<Real>(a) / static_cast<Real>(divisor));
    }
    return Bits::multiply(result, ((b == 0) | negates) ? b : 1);
  }
  static HWY_INLINE T remainder(T a, T b) {
    const T rest = Bits::subtract(a, Bits::multiply(quotient(a, b), b));
    return b == 0 ? 0 : rest;
  }
  static HWY_INLINE bool was_rounded_up(T rest, T b) {
    return (rest != 0) & is_negative(static_cast<T>(rest ^ b));
  }
  static HWY_INLINE T floored_quotient(T a, T b) {
    return Bits::subtract(quotient(a, b), was_rounded_up(remainder(a, b), b) ? 1 : 0);
  }
  static HWY_INLINE T floored_remainder(T a, T b) {
    const T rest = remainder(a, b);
    return Bits::add(rest, was_rounded_up(rest, b) ? b : 0);
  }

  /// Squares all bases of a few dozen in step, for as long as any exponent has bits left.
  static void power(const void* bases, const void* exponents, void* to, size_t count) {
    constexpr size_t kGroup = 32;
    for (size_t first = 0; first < count; first += kGroup) {
      const size_t size = std::min(kGroup, count - first);
      T base[kGroup]{};
      T bits[kGroup]{};
      T result[kGroup];
      std::copy_n(static_cast<const T*>(bases) + first, size, base);
      std::copy_n(static_cast<const T*>(exponents) + first, size, bits);
      Unsigned left = 0;
      for (size_t i = 0; i < kGroup; ++i) {
        // Of the reciprocals, only those of 1 and -1 do not truncate to zero.
        const bool is_unit = absolute(base[i]) == 1;
        base[i] = is_negative(bits[i]) && !is_unit ? 0 : base[i];
        bits[i] = absolute(bits[i]);
        result[i] = 1;
        left |= bits[i];
      }
      for (; left != 0; left >>= 1U) {
        for (size_t i = 0; i < kGroup; ++i) {
          result[i] = Bits::multiply(result[i], (bits[i] & 1) != 0 ? base[i] : 1);
          base[i] = Bits::square(base[i]);
          bits[i] = static_cast<T>(static_cast<Unsigned>(bits[i]) >> 1U);
        }
      }
      std::copy_n(result, size, static_cast<T*>(to) + first);
    }
  }
};

template <class T>
MapKernel integer_map_of(UnaryOperation operation) {
  using enum UnaryOperation;
  using Unsigned = std::make_unsigned_t<T>;
  // clang-format off
  switch (operation) {
    case Abs: return on_each<T, OnIntegers<T>::absolute>;
    case Sign: return on_each<T, OnIntegers<T>::sign>;
    case Neg: return on_each<Unsigned, OnBits<Unsigned>::negate>;
    case Square: return on_each<Unsigned, OnBits<Unsigned>::square>;
    case BitwiseNot: return on_each<Unsigned, OnBits<Unsigned>::complement>;
    default: return nullptr;
  }
  // clang-format on
}

template <class T>
PairKernel integer_pairs_of(BinaryOperation operation) {
  using enum BinaryOperation;
  using Unsigned = std::make_unsigned_t<T>;
  using Bits = OnBits<Unsigned>;
  using Own = OnIntegers<T>;
  // clang-format off
  switch (operation) {
    case Add: return on_pairs<Unsigned, Bits::add>;
    case Sub: return on_pairs<Unsigned, Bits::subtract>;
    case Mul: return on_pairs<Unsigned, Bits::multiply>;
    case SquaredDifference: return on_pairs<Unsigned, Bits::squared_difference>;
    case BitwiseAnd: return on_pairs<Unsigned, Bits::both>;
    case BitwiseOr: return on_pairs<Unsigned, Bits::either>;
    case BitwiseXor: return on_pairs<Unsigned, Bits::just_one>;
    case ShiftLeft: return on_pairs<Unsigned, Bits::shift_left>;
    case ShiftRight: return on_pairs<T, Own::shift_right>;
    case Div: return on_pairs<T, Own::quotient>;
    case FloorDiv: return on_pairs<T, Own::floored_quotient>;
    case Mod: return on_pairs<T, Own::remainder>;
    case FloorMod: return on_pairs<T, Own::floored_remainder>;
    case Maximum: return on_pairs<T, Own::maximum>;
    case Minimum: return on_pairs<T, Own::minimum>;
    case Power: return Own::power;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

MapKernel integer_map(DataType type, UnaryOperation operation) {
  return visit_integer(type, [=]<class T>(T) { return integer_map_of<T>(operation); });
}

PairKernel integer_pairs(DataType type, BinaryOperation operation) {
  return visit_integer(type, [=]<class T>(T) { return integer_pairs_of<T>(operation); });
}

PairKernel integer_prelu(DataType type) {
  return visit_integer(type,
                       []<class T>(T) -> PairKernel { return on_pairs<T, OnIntegers<T>::prelu>; });
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MapKernel integer_kernel(InstructionSet set, DataType type, UnaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::integer_map)(type, operation);
}

PairKernel integer_kernel(InstructionSet set, DataType type, BinaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::integer_pairs)(type, operation);
}

PairKernel integer_prelu_kernel(InstructionSet set, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::integer_prelu)(type);
}

}  // namespace lamina::cpu
#endif
