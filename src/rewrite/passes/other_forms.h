// Other ways to hold a product's weights, for a backend that refuses the first.
#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// `FullyConnected` with constant weights [O, I] in place of [I, O].
Replacement transpose_weights(Rewriter& graph, const Node& node);

/// A float16 `FullyConnected` as float32 between conversions, but for its large constant weights.
Replacement widen_around_weights(Rewriter& graph, const Node& node);

/// A layer of layers/compressed.h as plain float layers. Inputs that were to be quantised by block,
/// and an LSTM's, stay floats.
Replacement expand_compressed(Rewriter& graph, const Node& node);

}  // namespace lamina
