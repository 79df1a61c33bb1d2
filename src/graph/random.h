#pragma once

// Random numbers as expressions, for both importers.

#include <cstdint>

#include "graph/value.h"
#include "lamina/layers/random.h"

namespace lamina {

/// The inputs of a `RandomNumbers` layer: integers of 64 bits, one in each.
struct RandomSource {
  Value key;
  Value position;
  Value stream;

  Value draw(RandomNumbers layer) const;
  /// For each row of `logits`, `count` indices, drawn with the probabilities of its softmax.
  Value draw_classes(Value logits, int64_t count, DataType type) const;
};

/// An int64 scalar. Unlike `scalar`, it keeps every bit.
Value exact_word(Graph& graph, uint64_t value);
/// The same bits as an int64, whose arithmetic wraps too.
Value signed_word(Value x);

}  // namespace lamina
