#include "cpu/simd/linear_attention.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/linear_attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// `kVectors` vectors of columns, from `first` on.
template <size_t kVectors, class Lanes>
class StateColumns {
 public:
  HWY_INLINE StateColumns(const LinearToken& token, size_t first, Lanes lanes)
      : token_(token), first_(first), lanes_(lanes) {}

  HWY_INLINE void advance() {
    Floats updates[kVectors];
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) updates[v] = load(token_.value, v);
    if (token_.rate != nullptr) {
      sum_rows(token_.from, token_.from_step, [&](size_t d) { return token_.key[d] * decay(d); });
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v)
        updates[v] = hn::Mul(splat(*token_.rate), hn::Sub(updates[v], sums_[v]));
    }
    update(updates);
    for (size_t index = 0; index < token_.query_count; ++index) {
      const float* const query = token_.queries + index * token_.depth;
      if (index > 0) sum_rows(token_.to, token_.to_step, [&](size_t d) { return query[d]; });
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v)
        store(hn::Mul(sums_[v], splat(token_.scale)), token_.results + index * token_.result_step,
              v);
    }
  }

 private:
  HWY_INLINE Floats load(const float* row, size_t v) const {
    return lanes_.load(kF32, row + first_ + v * kLanes);
  }
  HWY_INLINE void store(Floats vector, float* row, size_t v) const {
    lanes_.store(vector, kF32, row + first_ + v * kLanes);
  }
  HWY_INLINE float decay(size_t d) const { return token_.decays[d * token_.decay_step]; }

  template <class Weight>
  HWY_INLINE void sum_rows(const float* row, size_t step, const Weight& weight_of_row) {
    LAMINA_UNROLL
    for (Floats& sum : sums_) sum = hn::Zero(kF32);
    for (size_t d = 0; d < token_.depth; ++d, row += step) {
      const Floats weight = splat(weight_of_row(d));
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums_[v] = hn::MulAdd(weight, load(row, v), sums_[v]);
    }
  }

  /// Sums the new rows for the first query while they are in registers.
  HWY_INLINE void update(const Floats (&updates)[kVectors]) {
    LAMINA_UNROLL
    for (Floats& sum : sums_) sum = hn::Zero(kF32);
    const float* const query = token_.query_count > 0 ? token_.queries : token_.key;
    const float* from = token_.from;
    float* to = token_.to;
    for (size_t d = 0; d < token_.depth; ++d, from += token_.from_step, to += token_.to_step) {
      const Floats kept = splat(decay(d));
      const Floats key = splat(token_.key[d]);
      const Floats weight = splat(query[d]);
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const Floats next = hn::MulAdd(key, updates[v], hn::Mul(kept, load(from, v)));
        store(next, to, v);
        sums_[v] = hn::MulAdd(weight, next, sums_[v]);
      }
    }
  }

  LinearToken token_;
  size_t first_;
  Lanes lanes_;
  Floats sums_[kVectors];
};

}  // namespace

void attend_linearly(const LinearToken& token) {
  size_t first = 0;
  for (; first + 4 * kLanes <= token.columns; first += 4 * kLanes)
    StateColumns<4, Whole>(token, first, {}).advance();
  if (first + 2 * kLanes <= token.columns) {
    StateColumns<2, Whole>(token, first, {}).advance();
    first += 2 * kLanes;
  }
  for_vectors(token.columns - first, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    StateColumns<1, decltype(lanes)>(token, first + i, lanes).advance();
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

LinearAttentionKernel linear_attention_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::attend_linearly);
}

}  // namespace lamina::cpu
#endif
