// What the backends' kernels for attention and its cache share.
#pragma once

#include <algorithm>

#include "lamina/backend/workload.h"
#include "lamina/layers/attention.h"
#include "lamina/operation.h"

namespace lamina {

/// The element of a tensor of shape `from` that lands at `index` when it is broadcast to `to`.
size_t broadcast_source(size_t index, const Shape& from, const Shape& to);

/// The keys from `begin` to before `end`.
struct KeyRange {
  size_t begin;
  size_t end;
};

/// Which keys each query of an `Attention` layer sees.
class Visibility {
 public:
  /// `lengths` is how many lengths the layer is given; 0 if that input is absent.
  Visibility(const Attention& layer, const Shape& query, const Shape& key, size_t lengths);

  /// The keys in use for a head, counted over all leading axes. Throws RunError if there are not
  /// so many.
  size_t length(const RunContext& run, size_t head) const;

  KeyRange keys(size_t length, size_t query) const {
    const auto whole = static_cast<int64_t>(length);
    const int64_t next = whole - queries_ + static_cast<int64_t>(query) + 1;
    const int64_t end = causal_ ? std::max<int64_t>(next, 0) : whole;
    const int64_t begin = window_ > 0 ? std::max<int64_t>(next - window_, 0) : 0;
    return {static_cast<size_t>(begin), static_cast<size_t>(end)};
  }

 private:
  bool causal_;
  int64_t window_;
  int64_t queries_;
  int64_t keys_;
  size_t heads_per_length_;
};

/// The extents of a `LinearAttention` layer. A *row* is one head of one token.
struct LinearAttentionSizes {
  explicit LinearAttentionSizes(const Operation& operation);

  /// `head` counts over all samples.
  size_t row(size_t head, size_t token) const {
    return ((((head / heads) * tokens) + token) * heads) + (head % heads);
  }

  size_t samples;
  size_t tokens;
  size_t heads;
  /// Of each head.
  size_t queries;
  size_t depth;
  size_t width;
  /// For each row; 0 if there are none.
  size_t decays;
  /// How many rows share a rate; 0 if there are none.
  size_t rows_per_rate;
};

/// The workload of a `CacheUpdate`. It only moves bytes.
std::unique_ptr<Workload> make_cache_update(const Operation& operation);

}  // namespace lamina
