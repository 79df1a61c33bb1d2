#include "cpu/products/unpacked_tiles.h"

#include <algorithm>
#include <type_traits>

#include "lamina/backend/checkpoint.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/unpacked_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/tile_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

template <class V>
HWY_INLINE V add_product(V a, V b, V sum) {
  using T = hn::TFromV<V>;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::MulAdd(a, b, sum);
  } else if constexpr (sizeof(T) == 4) {
    return hn::Add(hn::Mul(a, b), sum);
  } else {
    // Highway 1.0.3 cannot multiply 64-bit lanes.
    using Lanes [[gnu::vector_size(sizeof(V))]] = uint64_t;
    const Lanes product = __builtin_bit_cast(Lanes, a) * __builtin_bit_cast(Lanes, b);
    return hn::Add(__builtin_bit_cast(V, product), sum);
  }
}

template <class T, size_t kRows, size_t kVectors, class Access>
HWY_INLINE void multiply_unpacked_tile(const UnpackedProduct& product, size_t row, size_t column,
                                       Access access) {
  const hn::ScalableTag<T> d;
  constexpr size_t kWidth = hn::MaxLanes(d);
  const size_t depth = product.depth;
  const size_t columns = product.columns;
  const T* const a = static_cast<const T*>(product.a) + row * depth;
  const T* b = static_cast<const T*>(product.b) + column;
  hn::Vec<decltype(d)> sums[kRows * kVectors];
  LAMINA_UNROLL
  for (auto& sum : sums) sum = hn::Zero(d);
  for (size_t k = 0; k < depth; ++k, b += columns) {
    hn::Vec<decltype(d)> factors[kVectors];
    LAMINA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      if (i < kVectors) factors[i] = access.load(b + i * kWidth);
      sums[i] =
          add_product(hn::Set(d, a[i / kVectors * depth + k]), factors[i % kVectors], sums[i]);
    }
  }
  T* const out = static_cast<T*>(product.out) + row * columns + column;
  LAMINA_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i)
    access.store(sums[i], out + i / kVectors * columns + i % kVectors * kWidth);
}

template <class T, size_t kRows>
HWY_NOINLINE void multiply_unpacked_rows(const UnpackedProduct& product, size_t row) {
  constexpr size_t kWidth = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr size_t kVectors = kRows == 1 ? 8 : kManyRegisters ? 4 : 2;
  const size_t end = product.wanted.end;
  size_t column = product.wanted.begin;
  for (; column + kVectors * kWidth <= end; column += kVectors * kWidth)
    multiply_unpacked_tile<T, kRows, kVectors>(product, row, column, WholeVectors{});
  for (; column + 2 * kWidth <= end; column += 2 * kWidth)
    multiply_unpacked_tile<T, kRows, 2>(product, row, column, WholeVectors{});
  if (column + kWidth <= end) {
    multiply_unpacked_tile<T, kRows, 1>(product, row, column, WholeVectors{});
    column += kWidth;
  }
  if (column < end)
    multiply_unpacked_tile<T, kRows, 1>(product, row, column, PartVector{end - column});
}

template <class T>
void multiply_unpacked(const UnpackedProduct& product) {
  const size_t tile_work = kUnpackedTileRows * product.depth * product.columns;
  size_t row = 0;
  for (; row + kUnpackedTileRows <= product.rows; row += kUnpackedTileRows) {
    multiply_unpacked_rows<T, kUnpackedTileRows>(product, row);
    if (tile_work * product.rows > kLongWork) checkpoint(tile_work);
  }
  if (product.rows - row == 3) multiply_unpacked_rows<T, 3>(product, row);
  if (product.rows - row == 2) multiply_unpacked_rows<T, 2>(product, row);
  if (product.rows - row == 1) multiply_unpacked_rows<T, 1>(product, row);
}

// The compiler vectorises the loops over lanes.

void widen_to_doubles(const int16_t* from, double* to, size_t count) {
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes) {
    for (size_t i = 0; i < kLanes; ++i) to[i] = from[i];
  }
  std::copy_n(from, count, to);
}

void requantize_doubles(const double* sums, float scale, int16_t* to, size_t count) {
  const Clamp clamp({INT16_MIN, INT16_MAX});
  const auto store = [&](auto access, size_t lanes) LAMINA_INLINE_LAMBDA {
    HWY_ALIGN float floats[kLanes] = {};
    for (size_t i = 0; i < lanes; ++i) floats[i] = static_cast<float>(sums[i]);
    access.store(
        narrow(round_in_range(clamp(hn::Mul(hn::Load(kFloats, floats), hn::Set(kFloats, scale))))),
        to);
  };
  for (; count >= kLanes; count -= kLanes, sums += kLanes, to += kLanes)
    store(WholeVectors{}, kLanes);
  store(PartVector{count}, count);
}

}  // namespace

void subtract_multiple(double* row, const double* other, double factor, size_t count) {
  const hn::ScalableTag<double> d;
  const auto subtract = [&](auto access, size_t i) LAMINA_INLINE_LAMBDA {
    access.store(hn::Sub(access.load(row + i), hn::Mul(hn::Set(d, factor), access.load(other + i))),
                 row + i);
  };
  // The rows end alike in every step, so each load finds what one earlier store has left.
  const size_t odd = count % hn::Lanes(d);
  for (size_t i = odd; i < count; i += hn::Lanes(d)) subtract(WholeVectors{}, i);
  if (odd > 0) subtract(PartVector{odd}, 0);
}

const Unpacked16BitKernels& unpacked_16_bit_kernels() {
  static constexpr Unpacked16BitKernels kKernels{widen_to_doubles, requantize_doubles};
  return kKernels;
}

MultiplyUnpacked unpacked_kernel(DataType type) {
  if (type == DataType::Float32) return multiply_unpacked<float>;
  if (type == DataType::Float64) return multiply_unpacked<double>;
  return type == DataType::Int32 ? multiply_unpacked<int32_t> : multiply_unpacked<int64_t>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MultiplyUnpacked unpacked_kernel(InstructionSet set, DataType type) {
  return LAMINA_FOR_TARGET(set, products::unpacked_kernel)(type);
}

SubtractMultiple subtraction_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::subtract_multiple);
}

const Unpacked16BitKernels& unpacked_16_bit_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::unpacked_16_bit_kernels)();
}

}  // namespace lamina::cpu
#endif
