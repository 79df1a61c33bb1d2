// Winograd's inner product takes two terms of a sum with one multiplication:
//
//   a0 b0 + a1 b1  =  (a0 + b1)(a1 + b0)  -  a0 a1  -  b0 b1
//
// The last two terms depend on only the row or only the column, so they are summed once for each.
// It takes two more additions, which a processor with adders beside its multipliers has to spare.
//
// The depth is taken in triples of a pair and an ordinary step, which keep both kinds of unit
// equally busy. Every other pair has its signs turned, so that the unwanted terms do not pile up.
#pragma once

#include <cstddef>

#include "cpu/products/epilogue.h"

namespace lamina::cpu {

/// The kernels exist for AVX-512 alone.
inline constexpr size_t kPairLanes = 16;
inline constexpr size_t kFewestPairedVectors = 3;
inline constexpr size_t kFewestPairedPixels = 20;

/// A row's part in one slab of the depth.
struct PairedRow {
  float term;     ///< The signed sum of its own pairs' products, once it is scaled.
  float unscale;  ///< The inverse of the power of two by which it was scaled.
  float excess;   ///< About how large a sum of those products gets. Infinite if it may not pair.
};

/// Copies rows, and scales each to the size of the weights.
struct RowScaling {
  const float* const* from;
  size_t rows;
  size_t depth;
  /// How large the weights are at each step in depth, where their columns' means are 1.
  const float* profile;
  /// What the sum of a row's magnitudes times the profile should become.
  float target;
  float* to;  ///< Aligned rows, which may be where they come from.
  size_t row_step;
  PairedRow* facts;
};

/// Scales each column of a packed panel by a power of two, so that its magnitudes sum to between a
/// quarter and a half. No finite input can then overflow it.
struct ColumnScaling {
  float* weights;
  size_t vectors;
  size_t depth;
  float* unscales;  ///< The inverse of each column's factor; zero if it has no normal weight.
};

/// What pairing needs to know of a slab of one packed panel.
struct PanelSurvey {
  const float* weights;
  size_t vectors;
  size_t depth;
  const float* unscales;
  float* profile;  ///< For each step in depth.
  // For each column.
  float* terms;
  float* excesses;
  float* means;  ///< Of its magnitudes; zero if too many are far below the profile.
};

/// Scaled rows times a slab of one panel.
struct PairedProduct {
  const float* rows;
  size_t row_step;
  const PairedRow* facts;
  size_t pixels;
  size_t depth;

  const float* weights;
  size_t vectors;
  const float* column_terms;
  const float* column_unscales;
  /// A tile that has a row with more excess than this takes ordinary steps.
  float allowance;
  const float* next_weights;

  /// Each slab but the last leaves its sums in the destination.
  bool is_first;
  bool is_last;
  const float* biases;
  size_t first_channel;
  size_t channel_count;
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;
};

struct PairedKernels {
  void (*scale_columns)(const ColumnScaling& panel);
  void (*survey)(const PanelSurvey& panel);
  void (*scale_rows)(const RowScaling& job);
  void (*multiply)(const PairedProduct& product);
};

/// Null in a build without AVX-512.
PairedKernels paired_kernels();

}  // namespace lamina::cpu
