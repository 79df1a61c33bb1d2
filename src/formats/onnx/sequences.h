#pragma once

// Sequences and optionals. An optional is a sequence of one item or none, and the item of an
// optional sequence is that sequence's handle.

#include <span>
#include <string_view>

#include "graph/sequence.h"
#include "onnx/scope.h"

namespace lamina::onnx {

/// Null for any other operator. These translators have no expansion, since they need to know what
/// their inputs are wrapped in, and nothing of their shapes.
const Translator* find_sequence_operator(std::string_view name);

/// Gives the node's one output. `type` is a hint of its type, if it is a tensor. Throws
/// Untranslatable if an input is wrapped otherwise than the operator expects.
Binding add_sequence_operator(const ResolvedNode& resolved, Graph& graph,
                              std::span<const Binding> inputs, DataType type);

/// `value` put into an optional or taken out of one, as `wanted` says.
Binding rewrapped(Graph& graph, const Binding& value, Wrapping wanted);

/// "a tensor", "an optional sequence".
std::string_view describe_wrapping(Wrapping wrapping);

}  // namespace lamina::onnx
