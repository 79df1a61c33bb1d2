#include "cpu/simd/attention.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/halves-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

constexpr size_t kQueryVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr size_t kBlockQueries = kQueryVectors * kLanes;
constexpr size_t kMostTileRows = 6;

/// `result[row] = factors * result[row] + sum over k of scalars(row, k) * vectors[k]`, where the
/// result and the vectors are rows of a QueryBlock. Without factors, the result starts at zero.
struct ScalarsByRows {
  const float* scalars;
  size_t row_step;
  size_t depth_step;
  size_t depth;
  const float* vectors;
  const float* factors;
  float* result;
};

template <size_t kRows, size_t kVectors>
void multiply_query_tile(const ScalarsByRows& job) {
  Floats sums[kRows * kVectors];
  const auto place = [](size_t i) { return i / kVectors * kBlockQueries + i % kVectors * kLanes; };
  LAMINA_UNROLL
  for (Floats& sum : sums) sum = hn::Zero(kF32);
  const float* rows[kRows];
  LAMINA_UNROLL
  for (size_t r = 0; r < kRows; ++r) rows[r] = opaque(job.scalars + r * job.row_step);
  const size_t step = job.depth_step;
  const float* const end = job.vectors + job.depth * kBlockQueries;
  size_t offset = 0;
  for (const float* from = job.vectors; from != end; from += kBlockQueries, offset += step) {
    Floats vectors[kVectors];
    LAMINA_UNROLL
    for (size_t r = 0; r < kRows; ++r) {
      const Floats scalar = splat(rows[r][offset]);
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        if (r == 0) vectors[v] = in_register(hn::Load(kF32, from + v * kLanes));
        sums[r * kVectors + v] = hn::MulAdd(scalar, vectors[v], sums[r * kVectors + v]);
      }
    }
  }
  float* const result = job.result;
  // The earlier chunks join last, so that a long sum is rounded at its full size only once for
  // each.
  if (const float* const factors = job.factors; factors != nullptr) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::MulAdd(hn::Load(kF32, result + place(i)),
                           hn::Load(kF32, factors + i % kVectors * kLanes), sums[i]);
    }
  }
  LAMINA_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], kF32, result + place(i));
}

template <size_t... kIndex>
constexpr auto query_tiles(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{multiply_query_tile<kIndex / kQueryVectors + 1, kIndex % kQueryVectors + 1>...};
}

void multiply_queries(ScalarsByRows job, size_t rows, size_t vectors) {
  static constexpr auto kTiles =
      query_tiles(std::make_index_sequence<kMostTileRows * kQueryVectors>());
  while (rows > 0) {
    // The last two tiles share their rows evenly.
    const size_t count = rows <= kMostTileRows ? rows : std::min((rows + 1) / 2, kMostTileRows);
    kTiles[(count - 1) * kQueryVectors + vectors - 1](job);
    job.scalars += count * job.row_step;
    job.result += count * kBlockQueries;
    rows -= count;
  }
}

HWY_INLINE Floats capped(Floats products, Scoring scoring) {
  return hn::Mul(tanh(hn::Mul(products, splat(scoring.scale / scoring.softcap))),
                 splat(scoring.softcap));
}

/// A score over the greatest so far, as a weight. That may be minus infinity, while all are masked.
HWY_INLINE Floats weight_of(Floats score, Floats greatest) {
  const Floats finite = hn::Max(greatest, splat(std::numeric_limits<float>::lowest()));
  return exp2_of_negative(hn::Mul(hn::Sub(score, finite), splat(kLog2E)));
}

/// Turns one vector of queries' products into scores, and returns the greatest.
HWY_INLINE Floats score_lanes(const QueryBlock& block, const KeyChunk& chunk, Scoring scoring,
                              size_t lane) {
  float* const scores = block.scores + lane;
  const size_t count = chunk.keys.count;
  Floats greatest[2];
  const auto update = [&](auto change) LAMINA_INLINE_LAMBDA {
    greatest[0] = greatest[1] = splat(-kInfinity);
    for (size_t k = 0; k < count; ++k) {
      const Floats score = change(k, hn::Load(kF32, scores + k * kBlockQueries));
      hn::Store(score, kF32, scores + k * kBlockQueries);
      // Two take turns, so that neither waits on its last.
      const Floats next = hn::Max(greatest[1], score);
      greatest[1] = greatest[0];
      greatest[0] = next;
    }
  };
  if (scoring.softcap > 0)
    update([&](size_t, Floats x) LAMINA_INLINE_LAMBDA { return capped(x, scoring); });
  const Floats scale = splat(scoring.softcap > 0 ? 1 : scoring.scale);
  const float* const mask = chunk.mask;
  if (mask == nullptr) {
    update([&](size_t, Floats x) LAMINA_INLINE_LAMBDA { return hn::Mul(x, scale); });
  } else if (chunk.is_mask_for_all) {
    update([&](size_t k, Floats x)
               LAMINA_INLINE_LAMBDA { return hn::MulAdd(x, scale, splat(mask[k])); });
  } else {
    update([&](size_t k, Floats x) LAMINA_INLINE_LAMBDA {
      return hn::MulAdd(x, scale, hn::Load(kF32, mask + k * kBlockQueries + lane));
    });
  }
  if (chunk.is_partly_hidden) {
    const Ints begins = hn::Load(kI32, block.begins + lane);
    const Ints ends = hn::Load(kI32, block.ends + lane);
    update([&](size_t k, Floats x) LAMINA_INLINE_LAMBDA {
      const Ints key = hn::Set(kI32, chunk.first_key + static_cast<int32_t>(k));
      return hn::IfThenElse(
          hn::RebindMask(kF32, hn::AndNot(hn::Lt(key, begins), hn::Lt(key, ends))), x,
          splat(-kInfinity));
    });
  }
  return hn::Max(greatest[0], greatest[1]);
}

void attend(const QueryBlock& block, const KeyChunk& chunk, Scoring scoring) {
  const size_t vectors = (block.queries + kLanes - 1) / kLanes;
  const size_t count = chunk.keys.count;
  multiply_queries({chunk.keys.row(0), chunk.keys.step, 1, chunk.keys.width, block.transposed,
                    nullptr, block.scores},
                   count, vectors);
  float* const totals = block.statistics;
  float* const tops = totals + kTopScoresRow * kBlockQueries;
  float* const factors = tops + kBlockQueries;
  for (size_t lane = 0; lane < block.queries; lane += kLanes) {
    const Floats before = chunk.is_first ? splat(-kInfinity) : hn::Load(kF32, tops + lane);
    const Floats top = hn::Max(before, score_lanes(block, chunk, scoring, lane));
    const Floats factor = weight_of(before, top);
    Floats total = hn::Zero(kF32);
    const float* const ahead = chunk.mask_ahead;
    const size_t step = chunk.mask_step;
    float* score = block.scores + lane;
    for (size_t k = 0; k < count; ++k, score += kBlockQueries) {
      // Into L2, since long rows of a mask would share a few of L1's sets.
      if (ahead != nullptr)
        __builtin_prefetch(ahead + (lane + k % kLanes) * step + (k / kLanes + 1) * kLanes - 1, 0,
                           2);
      const Floats weight = weight_of(hn::Load(kF32, score), top);
      hn::Store(weight, kF32, score);
      total = hn::Add(total, weight);
    }
    hn::Store(chunk.is_first ? total : hn::MulAdd(hn::Load(kF32, totals + lane), factor, total),
              kF32, totals + lane);
    hn::Store(top, kF32, tops + lane);
    hn::Store(factor, kF32, factors + lane);
  }
  multiply_queries({chunk.values.row(0), 1, chunk.values.step, count, block.scores,
                    chunk.is_first ? nullptr : factors, block.results},
                   chunk.values.width, vectors);
}

bool finish_block(const QueryBlock& block, size_t width) {
  bool is_finite = true;
  for (size_t lane = 0; lane < block.queries; lane += kLanes) {
    const Floats factor = hn::Div(splat(1), hn::Load(kF32, block.statistics + lane));
    // Only finite numbers times zero are zero.
    Floats zeros = hn::Zero(kF32);
    float* const end = block.results + width * kBlockQueries + lane;
    for (float* result = block.results + lane; result != end; result += kBlockQueries) {
      const Floats value = hn::Mul(hn::Load(kF32, result), factor);
      hn::Store(value, kF32, result);
      zeros = hn::Or(zeros, hn::Mul(value, hn::Zero(kF32)));
    }
    is_finite &=
        hn::AllFalse(kF32, hn::And(hn::IsNaN(zeros), hn::FirstN(kF32, block.queries - lane)));
  }
  return is_finite;
}

bool lies_within(const KeyRows& given, float low, float high) {
  const KeyRows rows = given;
  // In a causal mask, the first row hides most and the last row least.
  for (size_t index = 0; index < rows.count; ++index) {
    const float* const row = rows.row(index % 2 == 0 ? index / 2 : rows.count - 1 - index / 2);
    auto fits = hn::FirstN(kF32, kLanes);
    const auto check = [&](Floats x) LAMINA_INLINE_LAMBDA {
      fits = hn::And(fits, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
    };
    if (rows.width >= kLanes) {
      for_overlapping<kLanes>(
          rows.width, [&](size_t i) LAMINA_INLINE_LAMBDA { check(hn::LoadU(kF32, row + i)); });
    } else {
      const Part lanes{rows.width};
      check(lanes.or_else(lanes.load(kF32, row), splat(low)));
    }
    if (!hn::AllTrue(kF32, fits)) return false;
  }
  return true;
}

/// `T` is float, or the bits of a float16.
template <class Lanes, class T>
HWY_INLINE Floats load_cached(Lanes lanes, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return lanes.load(kF32, from);
  } else {
    return widen_halves(lanes.load(hn::Rebind<T, hn::ScalableTag<float>>(), from));
  }
}

KeyRows widen_rows(const KeyRows& given, float* room) {
  const KeyRows rows = given;
  for (size_t row = 0; row < rows.count; ++row) {
    for_vectors(rows.width, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      lanes.store(load_cached(lanes, rows.row<uint16_t>(row) + i), kF32,
                  room + row * rows.width + i);
    });
  }
  return {room, rows.width, rows.count, rows.width};
}

template <class T>
HWY_INLINE void fetch_row(const KeyRows& rows, size_t row) {
  if (row >= rows.count) return;
  constexpr size_t kLineElements = 64 / sizeof(T);
  for (size_t i = 0; i < rows.width; i += kLineElements) __builtin_prefetch(rows.row<T>(row) + i);
}

/// Adds up the vectors' 128-bit parts.
template <class D>
HWY_INLINE hn::Vec<hn::FixedTag<float, 4>> sum_of_parts(D /*d*/, hn::Vec<D> vector) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return vector;
  } else {
    const hn::Half<D> half;
    return sum_of_parts(half, hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

template <class T>
void score_keys(const float* query, const KeyRows& given, float* scores, const KeyRows& ahead) {
  const KeyRows keys = given;
  const auto paired = [](Floats a, Floats b) LAMINA_INLINE_LAMBDA {
    return hn::Add(hn::InterleaveLower(kF32, a, b), hn::InterleaveUpper(kF32, a, b));
  };
  // Four keys share the work of adding up their lanes.
  for (size_t first = 0; first < keys.count; first += 4) {
    const T* rows[4];
    Floats sums[4];
    LAMINA_UNROLL
    for (size_t k = 0; k < 4; ++k) {
      rows[k] = keys.row<T>(std::min(first + k, keys.count - 1));
      sums[k] = hn::Zero(kF32);
      fetch_row<T>(ahead, first + k);
    }
    for_vectors(keys.width, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      const Floats part = lanes.load(kF32, query + i);
      LAMINA_UNROLL
      for (size_t k = 0; k < 4; ++k)
        sums[k] = hn::MulAdd(part, load_cached(lanes, rows[k] + i), sums[k]);
    });
    const hn::FixedTag<float, 4> four;
    const auto totals =
        sum_of_parts(kF32, paired(paired(sums[0], sums[2]), paired(sums[1], sums[3])));
    if (first + 4 <= keys.count) {
      hn::StoreU(totals, four, scores + first);
    } else {
      store_first(totals, four, scores + first, keys.count - first);
    }
  }
}

/// `kVectors` vectors of each value, from `column` on.
template <class T, size_t kVectors, class Lanes>
HWY_INLINE void blend_columns(const float* weights, const KeyRows& values, size_t column,
                              Lanes lanes, float* to, const KeyRows& ahead) {
  // Odd keys have sums of their own, so that none waits on its last.
  Floats sums[2][kVectors];
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = hn::Zero(kF32);
  const auto add = [&](size_t key, Floats(&set)[kVectors]) LAMINA_INLINE_LAMBDA {
    if (column == 0) fetch_row<T>(ahead, key);
    const T* row = values.row<T>(key) + column;
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      set[v] = hn::MulAdd(splat(weights[key]), load_cached(lanes, row + v * kLanes), set[v]);
  };
  size_t key = 0;
  for (; key + 1 < values.count; key += 2) {
    add(key, sums[0]);
    add(key + 1, sums[1]);
  }
  if (key < values.count) add(key, sums[0]);
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    float* const sum = to + column + v * kLanes;
    lanes.store(hn::Add(lanes.load(kF32, sum), hn::Add(sums[0][v], sums[1][v])), kF32, sum);
  }
}

template <class T>
void blend_values(const float* weights, const KeyRows& given, float* sums, const KeyRows& ahead) {
  const KeyRows values = given;
  size_t column = 0;
  for (; column + 4 * kLanes <= values.width; column += 4 * kLanes)
    blend_columns<T, 4>(weights, values, column, Whole{}, sums, ahead);
  for_vectors(values.width - column, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    blend_columns<T, 1>(weights, values, column + i, lanes, sums, ahead);
  });
}

void weigh_scores(float* scores, size_t count, Scoring scoring, const float* mask,
                  bool is_mask_scalar) {
  const Floats tops = fold_vectors(
      count, splat(-kInfinity), Greatest{}, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
        const Floats products = lanes.load(kF32, scores + i);
        Floats score = scoring.softcap > 0 ? capped(products, scoring)
                                           : hn::Mul(products, splat(scoring.scale));
        if (mask != nullptr)
          score = hn::Add(score, is_mask_scalar ? splat(*mask) : lanes.load(kF32, mask + i));
        lanes.store(score, kF32, scores + i);
        return score;
      });
  const Floats top = hn::MaxOfLanes(kF32, tops);
  const Floats totals =
      fold_vectors(count, hn::Zero(kF32), Plus{}, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
        const Floats weight = weight_of(lanes.load(kF32, scores + i), top);
        lanes.store(weight, kF32, scores + i);
        return weight;
      });
  const Floats factor = hn::Div(splat(1), hn::SumOfLanes(kF32, totals));
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(hn::Mul(lanes.load(kF32, scores + i), factor), kF32, scores + i);
  });
}

template <class T>
constexpr AttentionKernels kAttentionKernels{kBlockQueries,
                                             attend,
                                             finish_block,
                                             lies_within,
                                             std::is_same_v<T, float> ? nullptr : widen_rows,
                                             score_keys<T>,
                                             blend_values<T>,
                                             weigh_scores};

}  // namespace

const AttentionKernels& attention_kernels(bool reads_halves) {
  return reads_halves ? kAttentionKernels<uint16_t> : kAttentionKernels<float>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const AttentionKernels& attention_kernels(InstructionSet set, bool reads_halves) {
  return LAMINA_FOR_TARGET(set, simd::attention_kernels)(reads_halves);
}

}  // namespace lamina::cpu
#endif
