// A one-dimensional convolution works on an image of one row. The layers between two of them can
// too, and a backend then sees them side by side with no reshape between, and may fuse them.

#include <algorithm>
#include <utility>

#include "lamina/layers/convolution.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool is_column(const Dims& dims) { return dims.size() == 4 && dims[1] != 1 && dims[2] == 1; }

/// The row [N, 1, W, C] that holds a line [N, W, C] or a column [N, W, 1, C].
Dims as_row(Dims dims) {
  if (dims.size() == 4) dims.erase(dims.begin() + 2);
  dims.insert(dims.begin() + 1, 1);
  return dims;
}

/// The row that `tensor` is a reshape of; or `kAbsent`.
TensorId row_behind(const Rewriter& graph, TensorId tensor) {
  const Node* reshape = graph.reshaped_by(tensor);
  if (reshape == nullptr || (graph.rank(tensor) != 3 && !is_column(graph.dims(tensor))))
    return kAbsent;
  return graph.dims(reshape->inputs[0]) == as_row(graph.dims(tensor)) ? reshape->inputs[0]
                                                                      : kAbsent;
}

template <class Convolution>
Replacement turn_column_into_row(Rewriter& graph, const Node& node) {
  const auto* found = node.layer.get_if<Convolution>();
  if (found == nullptr || found->layout != Layout::ChannelsLast ||
      !graph.is_float32(node.inputs[0]) || !is_column(graph.dims(node.inputs[0])) ||
      !is_column(graph.dims(node.outputs[0])) || !is_column(graph.dims(node.inputs[1])) ||
      !graph.is_constant(node.inputs[1]))
    return std::nullopt;
  Convolution layer = *found;
  for (Size2* size : {&layer.strides, &layer.dilations, &layer.pad_before, &layer.pad_after})
    std::swap((*size)[0], (*size)[1]);
  std::vector<TensorId> inputs = node.inputs;
  for (const size_t slot : {0, 1})
    inputs[slot] = reshape_as(graph[inputs[slot]], as_row(graph.dims(inputs[slot]))).id();
  const Value row = graph[graph.rebuild(node, layer, std::move(inputs))[0]];
  return replaced_by(reshape_as(row, graph.dims(node.outputs[0])));
}

}  // namespace

Replacement convolve_along_rows(Rewriter& graph, const Node& node) {
  if (Replacement turned = turn_column_into_row<Convolution2d>(graph, node)) return turned;
  return turn_column_into_row<DepthwiseConvolution2d>(graph, node);
}

Replacement keep_line_as_image(Rewriter& graph, const Node& node) {
  if (!node.layer.type().is_elementwise || node.layer.type().converts_type ||
      node.outputs.size() != 1 || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const size_t rank = graph.rank(node.outputs[0]);
  if (rank != 3 && (rank != 4 || !is_column(graph.dims(node.outputs[0])))) return std::nullopt;
  const auto has_row = [&](TensorId input) {
    return graph.rank(input) == rank && row_behind(graph, input) != kAbsent;
  };
  if (std::ranges::none_of(node.inputs, has_row)) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (has_row(input)) {
      input = row_behind(graph, input);
    } else if (graph.rank(input) >= 3) {
      Dims dims = graph.dims(input);
      dims.insert(dims.begin(), rank - dims.size(), 1);
      input = reshape_as(graph[input], as_row(dims)).id();
    }
  }
  const Value image = graph[graph.rebuild(node, node.layer, std::move(inputs))[0]];
  return replaced_by(reshape_as(image, graph.dims(node.outputs[0])));
}

}  // namespace lamina
