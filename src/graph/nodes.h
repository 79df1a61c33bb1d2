#pragma once

// Questions about one node of a graph.

#include <span>
#include <string>
#include <vector>

#include "lamina/graph.h"
#include "lamina/layers/control_flow.h"

namespace lamina {

/// The layer's type; for a `Deferred` or `StandIn`, the operator that it stands for.
std::string_view operator_name(const Layer& layer);
/// "layer 'conv1' (Convolution2d)".
std::string describe(const Node& node);

/// Returns `name`, counting it as one more layer for each KiB: a file can have one long name copied
/// to any number of layers and tensors.
const std::string& counted(const std::string& name);

// Absent tensors pass these two.
bool are_ranked(const Graph& graph, std::span<const TensorId> tensors);
bool are_static(const Graph& graph, std::span<const TensorId> tensors);

/// What to ask for in order to add the node again with the same output quantisation.
std::vector<Quantization> stated_quantization(const Graph& graph, const Node& node);

/// Whether nothing but the layer's own declaration says what its outputs are.
bool is_opaque(const Layer& layer);
/// The branches of an `If`, or the condition and body of a `While`.
std::vector<const Graph*> subgraphs(const Layer& layer);
/// The slots whose values decide what a control-flow layer turns into.
std::vector<int64_t> deciding_slots(const Layer& layer);
/// The inputs in those slots that are not yet constant.
std::vector<TensorId> awaited_values(const Graph& graph, const Node& node);
/// Whether it turns into other layers once shapes and values are known: `Deferred`, or an open one.
bool is_expandable(const Layer& layer);
/// Whether the node is such a layer, and has all that it waits for.
bool can_expand(const Graph& graph, const Node& node);
/// Adds those layers, and gives their outputs.
std::vector<TensorId> expand(const Layer& layer, Graph& graph, std::span<const TensorId> inputs);
/// A `Reshape`, whether or not its extents are known yet.
bool is_reshape(const Layer& layer);

}  // namespace lamina
