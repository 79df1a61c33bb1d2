#include "cpu/products/paired_tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cpu/products/share.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/paired_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

#if HWY_TARGET == HWY_AVX3
namespace {

static_assert(kLanes == kPairLanes);

/// Two triples. A longer loop has more loads than the processor can prefetch for, and loses a
/// sixth.
constexpr size_t kPeriod = 6;

/// Where the squares of products neither overflow nor vanish. False for a NaN.
HWY_INLINE bool is_moderate(float magnitude) { return magnitude > 1e-7F && magnitude < 1e7F; }

void scale_paired_columns(const ColumnScaling& panel) {
  const size_t step = panel.vectors * kLanes;
  const Floats exponent = hn::BitCast(kFloats, hn::Set(kInts, 0x7F800000));
  const Floats least_normal = hn::Set(kFloats, std::numeric_limits<float>::min());
  const Floats one = hn::Set(kFloats, 1);
  for (size_t v = 0; v < panel.vectors; ++v) {
    float* const first = panel.weights + v * kLanes;
    Floats sum = hn::Zero(kFloats);
    for (size_t k = 0; k < panel.depth; ++k) {
      const Floats size = hn::Abs(hn::LoadU(kFloats, first + k * step));
      sum = hn::Add(sum, hn::IfThenZeroElse(hn::Lt(size, least_normal), size));
    }
    // Much larger weights would lose their small products, and are left as they are.
    const Floats unscale =
        hn::IfThenElse(hn::Lt(sum, hn::Set(kFloats, 0x1p14F)),
                       hn::Mul(hn::And(sum, exponent), hn::Set(kFloats, 4)), one);
    const Floats scale = hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(kFloats)), hn::Div(one, unscale));
    hn::StoreU(unscale, kFloats, panel.unscales + v * kLanes);
    for (size_t k = 0; k < panel.depth; ++k)
      hn::StoreU(hn::Mul(hn::LoadU(kFloats, first + k * step), scale), kFloats, first + k * step);
  }
}

template <size_t kVectors>
void survey_vectors(const PanelSurvey& panel) {
  const auto weight = [&](size_t k, size_t v) LAMINA_INLINE_LAMBDA {
    return hn::LoadU(kFloats, panel.weights + (k * kVectors + v) * kLanes);
  };
  const Floats depth = hn::Set(kFloats, static_cast<float>(panel.depth));
  Floats means[kVectors];
  Floats inverses[kVectors];
  Floats tiny[kVectors];
  size_t live = kVectors * kLanes;
  for (size_t v = 0; v < kVectors; ++v) {
    Floats sum = hn::Zero(kFloats);
    Floats term = sum;
    Floats squares = sum;
    tiny[v] = sum;
    size_t k = 0;
    for (; k + kPeriod <= panel.depth; k += kPeriod) {
      const Floats first = hn::Mul(weight(k, v), weight(k + 1, v));
      const Floats second = hn::Mul(weight(k + 3, v), weight(k + 4, v));
      term = hn::Add(term, hn::Sub(first, second));
      squares = hn::Add(squares, hn::MulAdd(first, first, hn::Mul(second, second)));
      Floats part = hn::Abs(weight(k, v));
      LAMINA_UNROLL
      for (size_t i = 1; i < kPeriod; ++i) part = hn::Add(part, hn::Abs(weight(k + i, v)));
      sum = hn::Add(sum, part);
    }
    for (; k < panel.depth; ++k) sum = hn::Add(sum, hn::Abs(weight(k, v)));
    hn::StoreU(term, kFloats, panel.terms + v * kLanes);
    hn::StoreU(hn::Add(hn::Sqrt(squares), hn::Abs(term)), kFloats, panel.excesses + v * kLanes);
    means[v] = hn::Div(sum, depth);
    const auto is_dead = hn::Eq(hn::LoadU(kFloats, panel.unscales + v * kLanes), hn::Zero(kFloats));
    inverses[v] = hn::IfThenZeroElse(is_dead, hn::Div(depth, sum));
    live -= hn::CountTrue(kFloats, is_dead);
  }
  // Of trained weights, one or two in a hundred are under a 64th of the mean.
  constexpr float kTiny = 1.0F / 64;
  const Floats one = hn::Set(kFloats, 1);
  for (size_t k = 0; k < panel.depth; ++k) {
    Floats sizes[kVectors];
    Floats sum = hn::Zero(kFloats);
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      sizes[v] = hn::Mul(hn::Abs(weight(k, v)), inverses[v]);
      sum = hn::Add(sum, sizes[v]);
    }
    const Floats usual =
        hn::Mul(hn::SumOfLanes(kFloats, sum), hn::Set(kFloats, 1 / static_cast<float>(live)));
    panel.profile[k] = hn::GetLane(usual);
    const Floats limit = hn::Mul(usual, hn::Set(kFloats, kTiny));
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      tiny[v] = hn::Add(tiny[v], hn::IfThenElseZero(hn::Lt(sizes[v], limit), one));
  }
  const Floats most_tiny = hn::MulAdd(depth, hn::Set(kFloats, 1.0F / 12), hn::Set(kFloats, 3));
  for (size_t v = 0; v < kVectors; ++v) {
    const auto is_even =
        hn::And(hn::Le(tiny[v], most_tiny), hn::And(hn::Gt(means[v], hn::Set(kFloats, 1e-7F)),
                                                    hn::Lt(means[v], hn::Set(kFloats, 1e7F))));
    hn::StoreU(hn::IfThenElseZero(is_even, means[v]), kFloats, panel.means + v * kLanes);
  }
}

void survey_panel(const PanelSurvey& panel) {
  panel.vectors == 4 ? survey_vectors<4>(panel) : survey_vectors<3>(panel);
}

/// A power of two within a factor of the square root of two.
HWY_INLINE float nearest_power_of_two(float value) {
  constexpr uint32_t kExponent = 0x7F800000;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value * 1.4142F) & kExponent);
}

/// Lane `i` of each block of four is the sum of the lanes of vector `i`.
HWY_INLINE Floats four_totals(Floats a, Floats b, Floats c, Floats d) {
  const auto fold = [](Floats x, Floats y) LAMINA_INLINE_LAMBDA {
    return hn::Add(hn::InterleaveLower(kFloats, x, y), hn::InterleaveUpper(kFloats, x, y));
  };
  Floats all = fold(fold(a, c), fold(b, d));
  all = hn::Add(all, hn::SwapAdjacentBlocks(all));
  return hn::Add(all, hn::ConcatLowerUpper(kFloats, all, all));
}

void scale_paired_rows(const RowScaling& given) {
  const RowScaling job = given;
  // Those of the steps that begin a pair, from any place in a period on.
  static constexpr float kSigns[] = {1, 0, 0, -1, 0, 0, 1, 0, 0, -1, 0, 0, 1, 0, 0, -1, 0, 0, 1, 0};
  const Floats signs[] = {hn::LoadU(kFloats, kSigns), hn::LoadU(kFloats, kSigns + kLanes % kPeriod),
                          hn::LoadU(kFloats, kSigns + 2 * kLanes % kPeriod)};
  const size_t paired = job.depth / kPeriod * kPeriod;
  const size_t whole = job.depth / kLanes * kLanes;
  const size_t rest = job.depth - whole;
  for (size_t row = 0; row < job.rows; ++row) {
    const float* const from = job.from[row];
    Floats weighed = hn::Zero(kFloats);
    Floats squares = weighed;
    Floats terms = weighed;
    Floats term_squares = weighed;
    const auto add = [&](Floats x, Floats next, Floats sign, Floats profile) LAMINA_INLINE_LAMBDA {
      const Floats pairs = hn::Mul(hn::Mul(x, sign), next);
      const Floats size = hn::Mul(hn::Abs(x), profile);
      weighed = hn::Add(weighed, size);
      squares = hn::MulAdd(size, size, squares);
      terms = hn::Add(terms, pairs);
      term_squares = hn::MulAdd(pairs, pairs, term_squares);
    };
    size_t k = 0;
    for (; k + 3 * kLanes <= paired; k += 3 * kLanes) {
      LAMINA_UNROLL
      for (size_t v = 0; v < 3; ++v) {
        // The last step of a period begins no pair, so nothing past it is wanted.
        const float* const own = from + k + v * kLanes;
        add(hn::LoadU(kFloats, own),
            v < 2 ? hn::LoadU(kFloats, own + 1) : load_first(kFloats, own + 1, kLanes - 1),
            signs[v], hn::LoadU(kFloats, job.profile + k + v * kLanes));
      }
    }
    for (size_t v = 0; k < job.depth; k += kLanes, ++v) {
      const size_t count = std::min(job.depth - k, kLanes);
      add(load_first(kFloats, from + k, count),
          load_first(kFloats, from + k + 1, std::min(paired - std::min(paired, k + 1), kLanes)),
          signs[v], load_first(kFloats, job.profile + k, count));
    }
    HWY_ALIGN float totals[kLanes];
    hn::Store(four_totals(weighed, squares, terms, term_squares), kFloats, totals);
    // The sum of a column's terms must not rest on a few weights, which could happen to be small.
    constexpr float kFewestWeightyInputs = 9;
    const bool pairs = is_moderate(totals[0] / static_cast<float>(job.depth)) &&
                       totals[0] * totals[0] >= kFewestWeightyInputs * totals[1];
    const float scale = pairs ? nearest_power_of_two(job.target / totals[0]) : 1;
    const float term = totals[2] * scale * scale;
    const float spread = hn::GetLane(hn::Sqrt(hn::Set(hn::Full32<float>(), totals[3])));
    job.facts[row] = {
        term, 1 / scale,
        pairs ? spread * scale * scale + std::abs(term) : std::numeric_limits<float>::infinity()};
    float* const to = job.to + row * job.row_step;
    const Floats factor = hn::Set(kFloats, scale);
    for (k = 0; k < whole; k += kLanes)
      hn::Store(hn::Mul(hn::LoadU(kFloats, from + k), factor), kFloats, to + k);
    if (rest > 0)
      hn::Store(hn::Mul(load_first(kFloats, from + whole, rest), factor), kFloats, to + whole);
  }
}

/// Keeps each sum in its register, and the operations in the order written. Left alone, GCC spills.
template <bool kSubtracts = false>
HWY_INLINE void multiply_into(Floats a, Floats b, Floats& sum) {
  if constexpr (kSubtracts) {
    asm volatile("vfnmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
}

template <size_t kPixels, size_t kVectors>
HWY_INLINE void plain_step(const float* const (&rows)[kPixels], size_t k, const float* weights,
                           Floats (&sums)[kPixels * kVectors]) {
  Floats b[kVectors];
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v)
    b[v] = in_register(hn::LoadU(kFloats, weights + v * kLanes));
  LAMINA_UNROLL
  for (size_t p = 0; p < kPixels; ++p) {
    const Floats a = hn::Set(kFloats, rows[p][k]);
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) multiply_into(a, b[v], sums[p * kVectors + v]);
  }
}

template <size_t kPixels, size_t kVectors, bool kTurned>
HWY_INLINE void triple_step(const float* const (&rows)[kPixels], size_t k, const float* weights,
                            Floats (&sums)[kPixels * kVectors]) {
  // If the registers can hold all three rows of weights, the two kinds of work mix more evenly.
  constexpr bool kMixes = kVectors == 3;
  constexpr size_t kHeld = (kMixes ? 3 : 2) * kVectors;
  Floats b[kHeld];
  LAMINA_UNROLL
  for (size_t i = 0; i < kHeld; ++i) b[i] = in_register(hn::LoadU(kFloats, weights + i * kLanes));
  const auto join = [](Floats x, Floats y)
                        LAMINA_INLINE_LAMBDA { return kTurned ? hn::Sub(x, y) : hn::Add(x, y); };
  LAMINA_UNROLL
  for (size_t p = 0; p < kPixels; ++p) {
    const Floats a0 = hn::Set(kFloats, rows[p][k]);
    const Floats a1 = hn::Set(kFloats, rows[p][k + 1]);
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      Floats& sum = sums[p * kVectors + v];
      if constexpr (kMixes)
        multiply_into(hn::Set(kFloats, rows[p][k + 2]), b[2 * kVectors + v], sum);
      multiply_into<kTurned>(join(a0, b[kVectors + v]), join(a1, b[v]), sum);
    }
  }
  if (!kMixes) plain_step<kPixels, kVectors>(rows, k + 2, weights + 2 * kVectors * kLanes, sums);
}

/// Fetches the next panel into L2, an even part with each triple of each tile.
struct PanelFetcher {
  const std::byte* next;
  size_t step;

  HWY_INLINE void fetch_line() {
    __builtin_prefetch(next, 0, 2);
    next = opaque(next + step);
  }
};

template <size_t kPixels, size_t kVectors>
HWY_NOINLINE void multiply_paired_tile(const PairedProduct& product, size_t pixel,
                                       PanelFetcher& given_fetcher) {
  constexpr size_t kRow = kVectors * kLanes;
  const PairedRow* const facts = product.facts + pixel;
  const float* rows[kPixels];
  bool pairs = true;
  LAMINA_UNROLL
  for (size_t p = 0; p < kPixels; ++p) {
    rows[p] = opaque(product.rows + (pixel + p) * product.row_step);
    pairs &= facts[p].excess <= product.allowance;
  }
  Floats sums[kPixels * kVectors];
  const float* weights = product.weights;
  const size_t depth = product.depth;
  size_t k = 0;
  if (HWY_LIKELY(pairs)) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels * kVectors; ++i) {
      sums[i] = hn::Sub(hn::Set(kFloats, -facts[i / kVectors].term),
                        hn::LoadU(kFloats, product.column_terms + i % kVectors * kLanes));
    }
    PanelFetcher fetcher = given_fetcher;
    for (; k + kPeriod <= depth; k += kPeriod, weights += kPeriod * kRow) {
      triple_step<kPixels, kVectors, false>(rows, k, weights, sums);
      fetcher.fetch_line();
      triple_step<kPixels, kVectors, true>(rows, k + 3, weights + 3 * kRow, sums);
      fetcher.fetch_line();
    }
    given_fetcher = fetcher;
  } else {
    LAMINA_UNROLL
    for (Floats& sum : sums) sum = hn::Zero(kFloats);
  }
  for (; k < depth; ++k, weights += kRow) plain_step<kPixels, kVectors>(rows, k, weights, sums);

  const TilePlace<kPixels, kVectors, WholeVectors> place{
      {},
      product.first_channel,
      pixel * product.output_step + product.first_channel,
      product.output_step,
      product.channel_count - kLanes};
  // The first slab starts from the biases, which every pixel shares.
  HWY_ALIGN static constexpr float kZeros[kRow]{};
  auto* const destination = static_cast<float*>(product.destination.data);
  const float* earlier = !product.is_first           ? destination + place.first
                         : product.biases != nullptr ? product.biases + place.channel
                                                     : kZeros;
  const size_t step = product.is_first ? 0 : place.pixel_step;
  LAMINA_UNROLL
  for (size_t i = 0; i < kPixels * kVectors; ++i) {
    sums[i] = hn::MulAdd(hn::Mul(sums[i], hn::Set(kFloats, facts[i / kVectors].unscale)),
                         hn::LoadU(kFloats, product.column_unscales + i % kVectors * kLanes),
                         hn::LoadU(kFloats, earlier + place.lanes_before(i)));
    if (i % kVectors + 1 == kVectors) earlier = opaque(earlier + step);
  }
  if (product.is_last) return finish_floats(sums, *product.epilogue, product.destination, place);
  store_tile<float>(destination, place, [&](size_t i) LAMINA_INLINE_LAMBDA { return sums[i]; });
}

/// Tiles have `kPixels` or, at the end, one fewer, which fills any count from their product on.
template <size_t kPixels, size_t kVectors>
void multiply_paired_panel(const PairedProduct& product) {
  const size_t tiles = divide_rounding_up(product.pixels, kPixels);
  const size_t triple_bytes = 3 * kVectors * kLanes * sizeof(float);
  PanelFetcher fetcher{reinterpret_cast<const std::byte*>(product.next_weights),
                       std::min<size_t>(divide_rounding_up(triple_bytes, tiles), 64)};
  const size_t full = product.pixels - tiles * (kPixels - 1);
  size_t pixel = 0;
  for (; pixel < full * kPixels; pixel += kPixels)
    multiply_paired_tile<kPixels, kVectors>(product, pixel, fetcher);
  for (; pixel < product.pixels; pixel += kPixels - 1)
    multiply_paired_tile<kPixels - 1, kVectors>(product, pixel, fetcher);
}

void multiply_paired(const PairedProduct& product) {
  static_assert(kFewestPairedPixels >= 5 * 4);
  // Sums, two rows of weights, two inputs and their two sums with weights fill the 32 registers.
  product.vectors == 4 ? multiply_paired_panel<5, 4>(product)
                       : multiply_paired_panel<6, 3>(product);
}

}  // namespace

PairedKernels paired_kernels() {
  return {scale_paired_columns, survey_panel, scale_paired_rows, multiply_paired};
}
#else
PairedKernels paired_kernels() { return {}; }
#endif

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

PairedKernels paired_kernels() {
  return LAMINA_FOR_TARGET(InstructionSet::Avx512, products::paired_kernels)();
}

}  // namespace lamina::cpu
#endif
