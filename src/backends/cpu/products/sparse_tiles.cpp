#include "cpu/products/sparse_tiles.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/sparse_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"
#include "cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// The floats in a row of transposed inputs or sums.
constexpr size_t kSparseRow = kSparseVectors * kLanes;

template <class Access>
HWY_INLINE void transpose_inputs(const float* const* windows, size_t first, Access access,
                                 float* to) {
  Floats rows[kLanes];
  LAMINA_UNROLL
  for (size_t i = 0; i < kLanes; ++i) rows[i] = access.load(windows[i] + first);
  simd::transpose_words(rows);
  LAMINA_UNROLL
  for (size_t i = 0; i < kLanes; ++i) hn::Store(rows[i], kFloats, to + i * kSparseRow);
}

HWY_NOINLINE void transpose_slab(const SparseSlab& slab) {
  const size_t input = slab.input;
  const size_t depth = slab.depth;
  for (size_t pixel = 0; pixel < slab.pixels; pixel += kLanes) {
    const float* const* const windows = slab.windows + pixel;
    float* const to = slab.transposed + pixel;
    size_t k = 0;
    for (; k + kLanes <= depth; k += kLanes)
      transpose_inputs(opaque(windows), input + k, WholeVectors{}, to + k * kSparseRow);
    if (k < depth) transpose_inputs(windows, input + k, PartVector{depth - k}, to + k * kSparseRow);
  }
}

template <class Access>
HWY_NOINLINE void finish_few_pixels(const Floats* sums, const SparseSlab& slab, size_t pixel,
                                    size_t channel, Access access) {
  for (; pixel < slab.pixels; ++pixel) {
    Floats one[] = {*sums++};
    finish_floats(one, *slab.epilogue, slab.destination,
                  TilePlace<1, 1, Access>{access, channel, pixel * slab.output_step + channel, 0});
  }
}

template <class Access>
HWY_NOINLINE void finish_columns(const SparseSlab& slab, const float* totals, size_t channel,
                                 Access access) {
  for (size_t pixel = 0; pixel < slab.pixels; pixel += kLanes) {
    Floats sums[kLanes];
    LAMINA_UNROLL
    for (size_t i = 0; i < kLanes; ++i)
      sums[i] = hn::Load(kFloats, totals + i * kSparseRow + pixel);
    simd::transpose_words(sums);
    if (pixel + kLanes > slab.pixels) {
      Floats spilled[kLanes];
      LAMINA_UNROLL
      for (size_t i = 0; i < kLanes; ++i) spilled[i] = sums[i];
      return finish_few_pixels(spilled, slab, pixel, channel, access);
    }
    finish_floats(sums, *slab.epilogue, slab.destination,
                  TilePlace<kLanes, 1, Access>{access, channel, pixel * slab.output_step + channel,
                                               slab.output_step});
  }
}

/// Sums the columns of one vector. They start from `biases`, or if that is null from `totals`.
template <size_t kVectors>
HWY_INLINE const SparseEntry* sum_columns(const SparseList* lists, const SparseEntry* entry,
                                          const float* transposed, const float* biases,
                                          float* totals) {
  for (const SparseList list : std::span(lists, kLanes / 2)) {
    Floats sums[2][kVectors];
    LAMINA_UNROLL
    for (size_t side = 0; side < 2; ++side) {
      const size_t lane = list.lanes[side];
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        sums[side][v] = biases != nullptr
                            ? hn::Set(kFloats, biases[lane])
                            : hn::Load(kFloats, totals + lane * kSparseRow + v * kLanes);
      }
    }
    for (const SparseEntry* const end = entry + list.entries; entry != end; ++entry) {
      const Floats four = in_register(hn::LoadDup128(kFloats, entry->values));
      const Floats weights[] = {hn::Broadcast<0>(four), hn::Broadcast<1>(four),
                                hn::Broadcast<2>(four), hn::Broadcast<3>(four)};
      const uint64_t offsets = opaque(entry->offsets);
      LAMINA_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        const auto* const row =
            reinterpret_cast<const float*>(reinterpret_cast<const std::byte*>(transposed) +
                                           static_cast<uint16_t>(offsets >> 16 * i));
        LAMINA_UNROLL
        for (size_t v = 0; v < kVectors; ++v)
          sums[i % 2][v] =
              hn::MulAdd(weights[i], hn::Load(kFloats, row + v * kLanes), sums[i % 2][v]);
      }
    }
    LAMINA_UNROLL
    for (size_t i = 0; i < 2 * kVectors; ++i) {
      hn::Store(sums[i / kVectors][i % kVectors], kFloats,
                totals + list.lanes[i / kVectors] * kSparseRow + i % kVectors * kLanes);
    }
  }
  return entry;
}

template <size_t kVectors>
HWY_NOINLINE void multiply_slab(const SparseSlab& slab) {
  const SparseList* lists = slab.lists;
  const SparseEntry* entry = slab.entries;
  float* totals = slab.totals;
  for (size_t channel = slab.columns.begin; channel < slab.columns.end; channel += kLanes) {
    const size_t count = std::min(kLanes, slab.columns.end - channel);
    if (slab.is_first) {
      HWY_ALIGN float biases[kLanes];
      hn::Store(slab.biases == nullptr ? hn::Zero(kFloats)
                : count == kLanes      ? hn::LoadU(kFloats, slab.biases + channel)
                                       : load_first(kFloats, slab.biases + channel, count),
                kFloats, biases);
      entry = sum_columns<kVectors>(lists, entry, slab.transposed, biases, totals);
    } else {
      entry = sum_columns<kVectors>(lists, entry, slab.transposed, nullptr, totals);
    }
    lists += kLanes / 2;
    if (slab.is_last && count == kLanes) finish_columns(slab, totals, channel, WholeVectors{});
    if (slab.is_last && count < kLanes) finish_columns(slab, totals, channel, PartVector{count});
    if (!slab.is_first || !slab.is_last) totals += kLanes * kSparseRow;
  }
}

}  // namespace

void multiply_sparse(const SparseSlab& slab) {
  static_assert(kSparseVectors == 4);
  constexpr MultiplySparse kByVectors[] = {multiply_slab<1>, multiply_slab<2>, multiply_slab<3>,
                                           multiply_slab<4>};
  transpose_slab(slab);
  kByVectors[(slab.pixels - 1) / kLanes](slab);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MultiplySparse sparse_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::multiply_sparse);
}

}  // namespace lamina::cpu
#endif
