#pragma once

#include "lamina/layer.h"

namespace lamina {

/// softmax(scale * query x transposed key + mask) x value, in floats. Query [..., H, Q, D], key
/// [..., G, K, D] and value [..., G, K, V] give [..., H, Q, V]; the axis of heads may be missing.
/// G divides H, and H / G adjacent heads of the query share one of the key and the value. The
/// optional mask broadcasts to [..., H, Q, K]. Except in float64, a masked score is rounded to
/// float32.
///
/// The optional int32 `lengths` say how many of the K keys are in use: one for all, or one for each
/// index of the first axis. One outside 0 to K fails the run. The queries belong to the last Q of
/// those keys, so query `i` stands at position `length - Q + i`. Keys that a query does not see
/// have no effect on it, whatever they hold, and a query that sees none gives zeros.
struct Attention {
  float scale = 1;
  /// Whether a query sees no key after its own position.
  bool causal = false;
  /// If not 0, a query sees no key that lies this many positions before its own, or more.
  int32_t window = 0;
  /// If not 0, each scaled score `s` becomes `softcap * tanh(s / softcap)` before the mask.
  float softcap = 0;
  /// Whether a softmax that is NaN, as where the mask hides every key, counts as weights of zero.
  bool zeroes_nan = false;
  LAMINA_LAYER(Attention, scale, causal, window, softcap, zeroes_nan)
};

/// Attention that keeps a matrix S for each head in place of its keys and values, in floats. It
/// takes a query [N, T, G H, D], a key [N, T, H, D], a value [N, T, H, V], the first S [N, H, D,
/// V], and optionally a decay [N, T, H, D or 1] and a rate [N, T, H or 1].
///
/// For each token, the decay multiplies the rows of S. Then S gains the outer product of the key
/// and u, where u is the value, or with a rate, `rate * (value - key x S)`. Each of the head's G
/// queries gives `scale * query x S`. The outputs are those results [N, T, G H, V], the last S, and
/// each token's S [N, T, H, D, V].
struct LinearAttention {
  float scale = 1;
  /// Without it, the third output has no tokens.
  bool keeps_states = false;
  LAMINA_LAYER(LinearAttention, scale, keeps_states)
};

/// Turns pairs (a, b) of the last axis to (a cos - b sin, b cos + a sin), in floats.
///
/// A row of `cos` and `sin` has a value for each pair, or for each turned element. Their other axes
/// broadcast to the input's. With the optional `positions`, which then broadcast so instead, they
/// are tables of two axes, and each position is an index of a row, as in `Gather`.
struct RotaryEmbedding {
  /// How many leading elements turn, or 0 for all. The others are copied.
  int32_t depth = 0;
  /// Whether a pair is two neighbours, not an element of each half.
  bool interleaved = false;
  LAMINA_LAYER(RotaryEmbedding, depth, interleaved)
};

/// Copies a cache, and writes an update over part of it. The two differ only in the extent of
/// `axis`. The int32 `starts` say where on that axis the update goes: one for all, or one for each
/// index of `batch_axis`. An update that does not fit fails the run.
///
/// The optional `span` is an empty tensor [0, L]. A cache that is shorter than L is first extended
/// with zeros. Since L is an extent and not a field, one layer serves a cache that grows.
struct CacheUpdate {
  int32_t axis = -2;
  int32_t batch_axis = 0;
  LAMINA_LAYER(CacheUpdate, axis, batch_axis)
};

}  // namespace lamina
