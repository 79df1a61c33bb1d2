// The same layer on data of another type, for a backend that refuses the first.
#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// A float16 layer as float32, between conversions.
Replacement widen(Rewriter& graph, const Node& node);
bool is_half_conversion(const Graph& graph, const Node& node);

/// A quantised layer with all its bytes of one signedness. Moving both the stored values and the
/// zero point by 128 changes no result.
Replacement as_signed(Rewriter& graph, const Node& node);
Replacement as_unsigned(Rewriter& graph, const Node& node);
/// Whether the node makes just that move.
bool is_sign_change(const Graph& graph, const Node& node);

}  // namespace lamina
