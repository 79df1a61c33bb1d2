#pragma once

// Values of a `NarrowType` in a graph. They count as foreign, so only the operators that are known
// here can read them.

#include <cstddef>
#include <span>
#include <string_view>

#include "onnx/reader/narrow_types.h"
#include "onnx/scope.h"

namespace lamina::onnx {

/// Whether the operator can take `input`, which is foreign, in `slot`.
bool takes_foreign(std::string_view op_type, size_t slot, const Binding& input, const Graph& graph);

/// Fits a node and its inputs' tensors to any narrow types. Returns that of its output, or null.
const NarrowType* adapt_to_narrow_types(ResolvedNode& resolved, std::span<const Binding> inputs,
                                        Graph& graph, std::span<TensorId> tensors);

/// The nearest value of a narrow float type, in its carrier. One that is too large becomes the
/// largest if `saturates`, and else an infinity or NaN.
Value round_to_narrow_float(Value x, const NarrowType& type, bool saturates);

}  // namespace lamina::onnx
