#pragma once

// Attention as separate layers: for a file that asks for its scores, and for a backend that has no
// kernel for the whole.

#include <cstdint>

#include "graph/value.h"
#include "lamina/layers/attention.h"

namespace lamina {

/// How many keys a query sees on each side of its own position; all of them if that is negative.
struct Band {
  int64_t before = -1;
  int64_t after = -1;
};

/// One int32 for each sample, laid along the first of `rank` axes.
Value for_each_sample(Value numbers, int64_t rank);

/// Whether a query sees a key, in a shape that broadcasts to the scores'; absent if all see all.
/// `keys` and `queries` count along their axes, and `first` is the first query's position. It and
/// the optional `lengths` broadcast to the scores.
Value visible_keys(Value keys, Value queries, Value first, Band band, Value lengths);

/// Repeats each head along `axis` until there are `heads`.
Value repeat_heads(Value x, int64_t axis, int64_t heads);

struct AttentionStages {
  Value scaled{};
  Value capped{};
  Value masked{};
  Value weights{};
  Value output{};
};

/// What the layer computes from `inputs`. The optional `sinks` broadcast to the scores of one key,
/// and join each softmax as one more score that has no value.
AttentionStages attend_in_pieces(const Attention& layer, Values inputs, Value sinks = {});

}  // namespace lamina
