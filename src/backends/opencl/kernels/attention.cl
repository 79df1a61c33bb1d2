// Attention whose scores never reach global memory. A team of work-items takes four queries of one
// head, as the lanes of a vector, and goes through the keys in runs. For each run, its members
// first score four keys each, and then sum four of the values' columns each, rescaled to the
// highest score so far. They do the latter SPANS times, for wide values. A work-group has TEAMS
// teams, which share the keys through local memory.

#include "common.cl"

#define GROUP_SIZE (TEAMS * kAttentionTeam)
/// The keys of a run, and the columns of a span.
#define RUN (4 * kAttentionTeam)
/// The fours of a key's depth that are staged at a time.
#define STAGED_FOURS 8
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

/// Four elements of a row from `column` on, with zeros beyond its `length`.
float4 read_four(global const Element* row, int column, int length) {
  if (column >= length) return 0;
#if ALIGNED_4
  return READ_N(4, row, column);
#else
  const int last = length - 1;
  const float4 four = (float4)(READ(row, column), READ(row, min(column + 1, last)),
                               READ(row, min(column + 2, last)), READ(row, min(column + 3, last)));
  return column + (int4)(0, 1, 2, 3) < length ? four : 0;
#endif
}

float4 read_lanes(global const Element* data, int4 at) {
  return (float4)(READ(data, at.s0), READ(data, at.s1), READ(data, at.s2), READ(data, at.s3));
}

float add_products(float sum, float4 a, float4 b) {
  return sum + a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3;
}

/// Unlike GREATER, it passes over NaN, which shows in the weights instead.
float4 higher(float4 peak, float4 score) { return score > peak ? score : peak; }

/// What weights of zero make of a column of values, which is NaN if one of those is not finite.
/// Some compilers would take a product with zero to be zero.
float weightless_sum(global const Element* column, int width, int begin, int end) {
  float sum = 0;
  for (int k = begin; k < end; ++k) sum = isfinite(READ(column, k * width)) ? sum : NAN;
  return sum;
}

/// The keys that queries see.
struct Sight {
  int4 begin;
  int4 end;
};

struct Sight sight_of(int4 rows, const struct AttentionArguments* p) {
  const int4 next = p->keys - p->queries + min(rows, (int4)(p->queries - 1)) + 1;
  const struct Sight sight = {p->window > 0 ? max(next - p->window, (int4)0) : (int4)0,
                              p->causal ? next : (int4)p->keys};
  return sight;
}

/// `mask` may be null.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void attention(
    int items, struct AttentionArguments p, global Element* restrict output,
    global const Element* query, global const Element* key, global const Element* value,
    global const Element* mask) {
  // The longer rows keep neighbours in different banks.
  local float4 staged[RUN][STAGED_FOURS + 1];
  local float4 weights[TEAMS][RUN + 1];
  local float4 pooled[TEAMS][kAttentionTeam + 1];
  const int block = group_index();
  if (block >= items / GROUP_SIZE) return;
  const int place = (int)get_local_id(0);
  const int team = place / kAttentionTeam;
  const int member = place % kAttentionTeam;
  const int blocks = divide_rounding_up(p.queries, TEAMS * kAttentionQueries);
  const int head = block / blocks;
  const int top = block % blocks * TEAMS * kAttentionQueries;
  const int first = top + team * kAttentionQueries;
  const int4 rows = min(first + (int4)(0, 1, 2, 3), (int4)(p.queries - 1));
  const struct Sight sight = sight_of(rows, &p);
  const int first_key = sight_of(top, &p).begin.s0;
  const int last_key = sight_of(top + TEAMS * kAttentionQueries - 1, &p).end.s0 - 1;
  const int4 mask_rows = offsets_at(&p.mask_heads, head).x + rows * p.mask_query_stride;
  const int4 query_rows = (head * p.queries + rows) * p.depth;
  key += head / p.sharing * p.keys * p.depth;
  value += head / p.sharing * p.keys * p.width;

  float4 peak = -INFINITY;
  // Of this member's keys alone.
  float4 total = 0;
  float4 sums[4 * SPANS] = {0};
  for (int run = first_key; run <= last_key; run += RUN) {
    float4 scores[4] = {0};
    for (int start = 0; start < p.depth; start += 4 * STAGED_FOURS) {
      barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
      for (int i = 0; i < RUN * STAGED_FOURS / GROUP_SIZE; ++i) {
        const int row = (i * GROUP_SIZE + place) / STAGED_FOURS;
        const int four = place % STAGED_FOURS;
        staged[row][four] =
            read_four(key + min(run + row, last_key) * p.depth, start + 4 * four, p.depth);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 2
      for (int four = 0; four < STAGED_FOURS; ++four) {
#define QUERY(lane) read_four(query + query_rows.s##lane, start + 4 * four, p.depth)
        const float4 q[4] = {QUERY(0), QUERY(1), QUERY(2), QUERY(3)};
        UNROLLED(i, 4) {
          const float4 k = staged[member + i * kAttentionTeam][four];
#define SCORE(lane) add_products(scores[i].s##lane, q[lane], k)
          scores[i] = (float4)(SCORE(0), SCORE(1), SCORE(2), SCORE(3));
        }
      }
    }

    float4 own_peak = -INFINITY;
    UNROLLED(i, 4) {
      const int own = run + member + i * kAttentionTeam;
      float4 score = scores[i] * p.scale;
      if (p.softcap > 0) score = p.softcap * tanh(score / p.softcap);
      if (mask) score += read_lanes(mask, mask_rows + min(own, last_key) * p.mask_key_stride);
      scores[i] = own >= sight.begin && own < sight.end ? score : -INFINITY;
      own_peak = higher(own_peak, scores[i]);
    }
    pooled[team][member] = own_peak;
    barrier(CLK_LOCAL_MEM_FENCE);

    const float4 old_peak = peak;
    for (int i = 0; i < kAttentionTeam; ++i) peak = higher(peak, pooled[team][i]);
    // While the mask has hidden every key, the weights are zero and not NaN.
    const float4 base = peak == -INFINITY ? 0.0f : peak;
    const float4 decay = exp(old_peak - base);
    total *= decay;
    UNROLLED(i, 4 * SPANS) sums[i] *= decay;
    UNROLLED(i, 4) {
      const float4 weight = exp(scores[i] - base);
      total += weight;
      weights[team][member + i * kAttentionTeam] = weight;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // A value that a query does not see takes no part, even if it is infinite.
#define ADD_VALUES(sees)                                                                  \
  UNROLLED(span, SPANS) {                                                                 \
    const float4 v =                                                                      \
        read_four(value + k * p.width, min(span * RUN + 4 * member, last_four), p.width); \
    const float4 weight = weights[team][k - run];                                         \
    float4* const sum = sums + 4 * span;                                                  \
    sum[0] = sees ? sum[0] + weight * v.s0 : sum[0];                                      \
    sum[1] = sees ? sum[1] + weight * v.s1 : sum[1];                                      \
    sum[2] = sees ? sum[2] + weight * v.s2 : sum[2];                                      \
    sum[3] = sees ? sum[3] + weight * v.s3 : sum[3];                                      \
  }
    const int last_four = (p.width - 1) / 4 * 4;
    const int stop = min(run + RUN, sight.end.s3);
    int k = run;
    if (run >= sight.begin.s3) {
#pragma unroll 4
      for (; k < min(stop, sight.end.s0); ++k) ADD_VALUES(true)
    }
    for (; k < stop; ++k) ADD_VALUES(k >= sight.begin && k < sight.end)
  }

  pooled[team][member] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = 0;
  for (int i = 0; i < kAttentionTeam; ++i) total += pooled[team][i];
  output += head * p.queries * p.width;
  for (int i = 0; i < 4 * SPANS; ++i) {
    const int column = i / 4 * RUN + 4 * member + i % 4;
    float4 v = sums[0] / total;
    int4 weightless = p.zeroes_nan ? !(total > 0.0f) : sight.end <= sight.begin;
    int4 from = sight.begin;
    int4 to = sight.end;
    for (int row = 0; row < kAttentionQueries; ++row) {
      if (column < p.width && first + row < p.queries) {
        if (weightless.s0) v.s0 = weightless_sum(value + column, p.width, from.s0, to.s0);
        WRITE(output, (first + row) * p.width + column, v.s0);
      }
      v = v.s1230, weightless = weightless.s1230, from = from.s1230, to = to.s1230;
    }
    // Indexing the sums instead would move them from registers to memory.
    UNROLLED(j, 4 * SPANS - 1) sums[j] = sums[j + 1];
  }
  leave_together();
}
