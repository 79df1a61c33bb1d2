// The loops of attention. They read keys and values where they lie, and pack neither.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Consecutive keys, or their values. The step is in elements.
struct KeyRows {
  template <class T = float>
  const T* row(size_t index) const {
    return static_cast<const T*>(data) + index * step;
  }

  const void* data;
  size_t step;
  size_t count;
  size_t width;
};

/// What turns a product of a query and a key into a score.
struct Scoring {
  float scale;
  float softcap;
};

/// Many queries, one in each lane, which meet the keys a chunk at a time. Each array has rows of
/// `AttentionKernels::block_queries` floats.
struct QueryBlock {
  size_t queries;
  const float* transposed;  ///< A row for each element of a query.
  float* scores;            ///< A row for each key of the chunk.
  float* results;           ///< A row for each element of a value.
  float* statistics;        ///< `kStatisticsRows` rows of the kernels' own.
  /// The first key that each query sees, and the one after its last.
  const int32_t* begins;
  const int32_t* ends;
};

inline constexpr size_t kStatisticsRows = 3;
/// The one that holds each query's greatest score so far.
inline constexpr size_t kTopScoresRow = 1;

struct KeyChunk {
  KeyRows keys;
  KeyRows values;
  int32_t first_key;
  bool is_first;
  /// Whether some query does not see all of these keys.
  bool is_partly_hidden;
  /// Null, or laid out as the scores are, or else with one value for each key.
  const float* mask;
  bool is_mask_for_all;
  /// Null, or the next chunk's mask with a row for each query, to fetch meanwhile.
  const float* mask_ahead = nullptr;
  size_t mask_step = 0;
};

struct AttentionKernels {
  size_t block_queries;
  /// Adds a chunk to the block's results, and scales down what they held if a score is larger now.
  void (*attend)(const QueryBlock& block, const KeyChunk& chunk, Scoring scoring);
  /// After the last chunk. Returns false if a result is not finite.
  bool (*finish)(const QueryBlock& block, size_t width);
  /// False if an element is NaN.
  bool (*lies_within)(const KeyRows& rows, float low, float high);

  /// Null, unless the keys and values are float16. All of the above take them as this leaves them.
  KeyRows (*widen)(const KeyRows& rows, float* room);

  // For few queries, one at a time. These two read keys and values as they are stored, and fetch
  // `ahead` meanwhile.
  void (*score)(const float* query, const KeyRows& keys, float* scores, const KeyRows& ahead);
  /// Adds the values, times their weights, to `sums`.
  void (*blend)(const float* weights, const KeyRows& values, float* sums, const KeyRows& ahead);
  /// Turns products into weights. The mask may be null, or have one value for all.
  void (*weigh)(float* scores, size_t count, Scoring scoring, const float* mask,
                bool is_mask_scalar);
};

const AttentionKernels& attention_kernels(InstructionSet set, bool reads_halves);

}  // namespace lamina::cpu
