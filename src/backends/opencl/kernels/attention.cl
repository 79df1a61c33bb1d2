// Attention whose scores never reach global memory. A work-group takes four queries of one head, as
// the lanes of a vector, and goes through the keys in runs. For each run, its members first score a
// key each, and then sum a share of the values' columns each, rescaled to the highest score so far.

#include "common.cl"

#define EACH_COLUMN(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)

float4 read_lanes(global const Element* data, int4 at) {
  return (float4)(READ(data, at.s0), READ(data, at.s1), READ(data, at.s2), READ(data, at.s3));
}

float4 score_of(local const float4* queries, global const Element* key,
                const struct AttentionArguments* p) {
  float4 sum = 0;
  int d = 0;
  for (; d + 4 <= p->depth; d += 4) {
    const float4 k = READ_N(4, key, d);
    local const float4* const q = queries + d;
    sum += q[0] * k.s0 + q[1] * k.s1 + q[2] * k.s2 + q[3] * k.s3;
  }
  for (; d < p->depth; ++d) sum += queries[d] * READ(key, d);
  sum *= p->scale;
  return p->softcap > 0 ? p->softcap * tanh(sum / p->softcap) : sum;
}

/// What weights of zero make of a column of values, which is NaN if one of those is not finite.
/// Some compilers would take a product with zero to be zero.
float weightless_sum(global const Element* column, int width, int begin, int end) {
  float sum = 0;
  for (int k = begin; k < end; ++k) sum = isfinite(READ(column, k * width)) ? sum : NAN;
  return sum;
}

/// `mask` may be null.
kernel __attribute__((reqd_work_group_size(kAttentionGroup, 1, 1))) void attention(
    int items, struct AttentionArguments p, global Element* restrict output,
    global const Element* query, global const Element* key, global const Element* value,
    global const Element* mask) {
  local float4 queries[kLargestHead];
  local float4 scores[kAttentionGroup];
  local float4 weights[kAttentionGroup];
  const int block = group_index();
  if (block >= items / kAttentionGroup) return;
  const int member = (int)get_local_id(0);
  const int blocks = divide_rounding_up(p.queries, kAttentionQueries);
  const int head = block / blocks;
  const int first = block % blocks * kAttentionQueries;
  const int4 rows = min(first + (int4)(0, 1, 2, 3), (int4)(p.queries - 1));
  const int4 next = p.keys - p.queries + rows + 1;
  const int4 begin = p.window > 0 ? max(next - p.window, (int4)0) : (int4)0;
  const int4 end = p.causal ? next : (int4)p.keys;
  const int4 mask_rows = offsets_at(&p.mask_heads, head).x + rows * p.mask_query_stride;
  key += head / p.sharing * p.keys * p.depth;
  value += head / p.sharing * p.keys * p.width;

  for (int d = member; d < p.depth; d += kAttentionGroup)
    queries[d] = read_lanes(query, (head * p.queries + rows) * p.depth + d);
  barrier(CLK_LOCAL_MEM_FENCE);

  float4 peak = -INFINITY;
  float4 total = 0;
  float4 sums[kLargestHead / kAttentionGroup] = {0};
  for (int run = begin.s0; run < end.s3; run += kAttentionGroup) {
    const int count = min(end.s3 - run, (int)kAttentionGroup);
    const int own = run + member;
    float4 score = -INFINITY;
    if (member < count) {
      score = score_of(queries, key + own * p.depth, &p);
      if (mask) score += read_lanes(mask, mask_rows + own * p.mask_key_stride);
      score = own >= begin && own < end ? score : -INFINITY;
    }
    scores[member] = score;
    barrier(CLK_LOCAL_MEM_FENCE);

    const float4 old_peak = peak;
    for (int i = 0; i < count; ++i) peak = scores[i] > peak ? scores[i] : peak;
    // While the mask has hidden every key, the weights are zero and not NaN.
    const float4 base = peak == -INFINITY ? 0.0f : peak;
    weights[member] = exp(score - base);
    barrier(CLK_LOCAL_MEM_FENCE);

    const float4 decay = exp(old_peak - base);
    total *= decay;
#define DECAY(j) sums[j] *= decay;
    EACH_COLUMN(DECAY)
    for (int i = 0; i < count; ++i) {
      const int4 sees = run + i >= begin && run + i < end;
      const int at = (run + i) * p.width + member;
      total += weights[i];
#define ADD_VALUE(j)                          \
  if (member + j * kAttentionGroup < p.width) \
    sums[j] = sees ? sums[j] + weights[i] * READ(value, at + j * kAttentionGroup) : sums[j];
      EACH_COLUMN(ADD_VALUE)
    }
  }

  output += (head * p.queries + first) * p.width;
  // PoCL 3.1 miscompiles these loops unless all members take the same turns.
  for (int start = 0; start < p.width; start += kAttentionGroup) {
    const int column = min(start + member, p.width - 1);
    float4 v = sums[0] / total;
    int4 weightless = p.zeroes_nan ? !(total > 0.0f) : end <= begin;
    int4 from = begin;
    int4 to = end;
    for (int i = 0; i < min(p.queries - first, (int)kAttentionQueries); ++i) {
      if (weightless.s0) v.s0 = weightless_sum(value + column, p.width, from.s0, to.s0);
      if (column == start + member) WRITE(output, i * p.width + column, v.s0);
      v = v.s1230, weightless = weightless.s1230, from = from.s1230, to = to.s1230;
    }
    // Indexing the sums instead would move them from registers to memory.
#define MOVE_UP(j) sums[j] = sums[j < 7 ? j + 1 : j];
    EACH_COLUMN(MOVE_UP)
  }
}
