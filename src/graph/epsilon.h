#pragma once

// A model guards a logarithm or a quotient with an epsilon, which may be as small as 1e-45. Such a
// constant must never be flushed to zero. Trained weights fade to denormals too, and those may be.

#include "lamina/graph.h"

namespace lamina {

/// Whether this is a float32 constant that is denormal throughout, as nothing trained is.
bool is_epsilon(const ConstantData& constant);

/// Whether the node's bias, operand or bound is an epsilon.
bool has_epsilon(const Graph& graph, const Node& node);

}  // namespace lamina
