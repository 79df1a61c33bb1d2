// The tiles of the less common products. Each has one vector of channels, and is the same code on
// every processor.
#include <algorithm>
#include <type_traits>

#include "cpu/products/panel.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/plain_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/spilled_sums-inl.h"
#include "cpu/products/tile_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// Points at the windows of the pixels from `first` on.
template <class Input, size_t kPixels>
HWY_INLINE void point_at(const PanelProduct& product, size_t first,
                         const Input* (&pixels)[kPixels]) {
  const Windows& windows = product.windows;
  size_t column = product.column + first;
  const Input* line =
      static_cast<const Input*>(product.input) - product.column * windows.pixel_step;
  if (column >= windows.line_pixels) {
    line += column / windows.line_pixels * windows.line_step;
    column %= windows.line_pixels;
  }
  LAMINA_UNROLL
  for (const Input*& pixel : pixels) {
    pixel = line + column * windows.pixel_step;
    if (++column == windows.line_pixels) column = 0, line += windows.line_step;
  }
}

/// Calls `step(start, weights)` for each run, with its start in the window and its first weights.
template <class Kind, class Step>
HWY_INLINE void for_each_run(const PanelProduct& product, size_t vector, const Step& step) {
  const size_t length = round_up(product.windows.run_length, Kind::kDepthStep);
  const auto* const weights = static_cast<const typename Kind::Input*>(product.weights) +
                              vector * kLanes * Kind::kDepthStep;
  size_t depth = 0;
  for (const size_t* run = product.windows.run_starts.data(); run != product.runs_end; ++run) {
    if (product.windows.weight_starts != nullptr) depth = product.weight_start(run);
    step(*run, weights + depth * product.vectors * Kind::kPackedColumns);
    depth += length;
  }
}

template <class T, class Access>
HWY_INLINE auto load_widened(Access access, const T* from) {
  if constexpr (sizeof(T) == 4) {
    return access.load(from);
  } else {
    const hn::Rebind<T, decltype(kInts)> narrow;
    if constexpr (std::is_same_v<Access, WholeVectors>) {
      return hn::PromoteTo(kInts, hn::LoadU(narrow, from));
    } else {
      return hn::PromoteTo(kInts, load_first(narrow, from, access.channels));
    }
  }
}

HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Ints multiply_add(Ints a, Ints b, Ints c) { return hn::Add(hn::Mul(a, b), c); }

/// Each lane adds two products.
HWY_INLINE Ints multiply_add(hn::Vec<hn::ScalableTag<int16_t>> a,
                             hn::Vec<hn::ScalableTag<int16_t>> b, Ints c) {
  Ints odd = hn::Zero(kInts);
  const Ints even = hn::ReorderWidenMulAccumulate(kInts, a, b, hn::Zero(kInts), odd);
  return in_register(hn::Add(c, hn::RearrangeToOddPlusEven(even, odd)));
}

template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;

/// A lane for each channel.
template <class T, ProductForm kForm>
struct AcrossChannels {
  using Input = T;
  using Sum = SumOf<T>;
  static constexpr size_t kPixels = kPlainTilePixels;
  static constexpr size_t kDepthStep = 1;
  static constexpr size_t kPackedColumns = kLanes;

  template <class Access, class V, size_t kCount>
  static HWY_INLINE void add_products(const PanelProduct& product, size_t vector, Access access,
                                      const T* const (&pixels)[kCount], V (&sums)[kCount]) {
    const size_t channel = kForm == ProductForm::ByChannel ? first_channel_of(product, vector) : 0;
    for_each_run<AcrossChannels>(
        product, vector, [&](size_t start, const T* weights) LAMINA_INLINE_LAMBDA {
          for (size_t k = start + channel, end = k + product.windows.run_length; k < end; ++k) {
            const V factors = load_widened(WholeVectors{}, weights);
            weights += product.vectors * kLanes;
            LAMINA_UNROLL
            for (size_t p = 0; p < kCount; ++p) {
              if constexpr (kForm == ProductForm::ByChannel) {
                sums[p] = multiply_add(load_widened(access, pixels[p] + k), factors, sums[p]);
              } else {
                sums[p] = multiply_add(hn::Set(hn::DFromV<V>(), pixels[p][k]), factors, sums[p]);
              }
            }
          }
        });
  }
};

/// A vector of partial sums for each pixel and column, as many as can be summed into one vector.
template <class T, size_t kColumns>
struct AlongDepth {
  using Input = T;
  using Sum = SumOf<T>;
  static constexpr hn::ScalableTag<Sum> kSums{};
  using Sums = hn::Vec<decltype(kSums)>;
  /// More rows than eight would be more streams than the prefetchers follow.
  static constexpr size_t kPixels = std::min<size_t>(kLanes / kColumns, 8);
  static constexpr size_t kDepthStep = hn::MaxLanes(hn::ScalableTag<T>());
  static constexpr size_t kPackedColumns = kColumns;

  template <class Access, size_t kCount>
  static HWY_INLINE void add_products(const PanelProduct& product, size_t vector, Access /*access*/,
                                      const T* const (&pixels)[kCount], Sums (&sums)[kCount]) {
    Sums parts[kLanes];
    LAMINA_UNROLL
    for (Sums& part : parts) part = hn::Zero(kSums);
    const size_t rest = product.windows.run_length % kDepthStep;
    for_each_run<AlongDepth>(product, vector, [&](size_t k, const T* weights) LAMINA_INLINE_LAMBDA {
      const auto take_step = [&](auto access) LAMINA_INLINE_LAMBDA {
        LAMINA_UNROLL
        for (size_t p = 0; p < kCount; ++p) {
          const auto inputs = access.load(pixels[p] + k);
          LAMINA_UNROLL
          for (size_t c = 0; c < kColumns; ++c) {
            Sums& part = parts[p * kColumns + c];
            part = multiply_add(inputs, WholeVectors{}.load(weights + c * kDepthStep), part);
          }
        }
      };
      for (const size_t end = k + product.windows.run_length - rest; k < end; k += kDepthStep) {
        take_step(WholeVectors{});
        weights += product.vectors * kColumns * kDepthStep;
      }
      if (rest > 0) take_step(PartVector{rest});
    });
    HWY_ALIGN Sum totals[2 * kLanes];
    hn::Store(sum_each<kLanes>(parts), kSums, totals);
    hn::Store(hn::Zero(kSums), kSums, totals + kLanes);
    LAMINA_UNROLL
    for (size_t p = 0; p < kCount; ++p) {
      const hn::CappedTag<Sum, kColumns> own;
      sums[p] = hn::Add(sums[p], zero_extended(hn::Load(own, totals + p * kColumns)));
    }
  }

 private:
  /// Lane `i` is the sum of the lanes of `parts[i]`.
  template <size_t kCount>
  static HWY_INLINE Sums sum_each(const Sums* parts) {
    if constexpr (kCount == 1) {
      return parts[0];
    } else {
      const Sums low = sum_each<kCount / 2>(parts);
      const Sums high = sum_each<kCount / 2>(parts + kCount / 2);
      return hn::Add(hn::ConcatEven(kSums, high, low), hn::ConcatOdd(kSums, high, low));
    }
  }

  template <class V>
  static HWY_INLINE Sums zero_extended(V part) {
    if constexpr (std::is_same_v<V, Sums>) {
      return part;
    } else {
      return zero_extended(hn::ZeroExtendVector(hn::Twice<hn::DFromV<V>>(), part));
    }
  }
};

/// The last tile steps back to end with the pixels, of which there are at least kPixels.
template <class Kind, size_t kPixels, class Access>
HWY_NOINLINE void multiply_plain_tiles(const PanelProduct& product, Access access) {
  const hn::ScalableTag<typename Kind::Sum> d;
  const auto* const biases = static_cast<const typename Kind::Sum*>(product.biases);
  for (size_t next = 0; next < product.pixels; next += kPixels) {
    const size_t first = std::min(next, product.pixels - kPixels);
    const typename Kind::Input* pixels[kPixels];
    point_at(product, first, pixels);
    for (size_t vector = 0; vector < product.vectors; ++vector) {
      const size_t channel = first_channel_of(product, vector);
      hn::Vec<decltype(d)> sums[kPixels];
      const auto bias = biases == nullptr ? hn::Zero(d) : access.load(biases + channel);
      LAMINA_UNROLL
      for (auto& sum : sums) sum = bias;
      Kind::add_products(product, vector, access, pixels, sums);
      finish_tile(sums, product,
                  TilePlace<kPixels, 1, Access>{
                      access, channel, first * product.output_step + channel, product.output_step});
    }
  }
}

template <class Kind, class Access>
void multiply_plainly(const PanelProduct& product, Access access) {
  if (product.pixels < Kind::kPixels) return multiply_plain_tiles<Kind, 1>(product, access);
  multiply_plain_tiles<Kind, Kind::kPixels>(product, access);
}

template <class Kind>
void multiply_plainly(const PanelProduct& product) {
  if (product.channel_count >= kLanes) return multiply_plainly<Kind>(product, WholeVectors{});
  multiply_plainly<Kind>(product, PartVector{product.channel_count});
}

template <class T, size_t kColumns = 1>
void multiply_along_depth(const PanelProduct& product) {
  if constexpr (kColumns == kLanes) {
    multiply_plainly<AlongDepth<T, kLanes>>(product);
  } else if (product.channel_count <= kColumns) {
    multiply_plainly<AlongDepth<T, kColumns>>(product, PartVector{product.channel_count});
  } else {
    multiply_along_depth<T, 2 * kColumns>(product);
  }
}

}  // namespace

void multiply_floats_along_depth(const PanelProduct& product) {
  multiply_along_depth<float>(product);
}

void multiply_int16_along_depth(const PanelProduct& product) {
  multiply_along_depth<int16_t>(product);
}

void multiply_floats_by_channel(const PanelProduct& product) {
  multiply_plainly<AcrossChannels<float, ProductForm::ByChannel>>(product);
}

void multiply_int32(const PanelProduct& product) {
  multiply_plainly<AcrossChannels<int32_t, ProductForm::Matrix>>(product);
}

void multiply_int32_by_channel(const PanelProduct& product) {
  multiply_plainly<AcrossChannels<int32_t, ProductForm::ByChannel>>(product);
}

void multiply_int16_by_channel(const PanelProduct& product) {
  multiply_plainly<AcrossChannels<int16_t, ProductForm::ByChannel>>(product);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
