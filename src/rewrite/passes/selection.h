// Which elements of its inputs a layer needs, if only some of its output's are wanted.
#pragma once

#include <optional>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// Evenly spaced indices of one axis. Where the extent is known, all but a whole axis have a count
/// and begin at 0 or more. Where it is not, a range is the last index, or begins at 0.
struct IndexRange {
  static constexpr int64_t kToEnd = -1;

  int64_t begin = 0;
  int64_t step = 1;
  int64_t count = kToEnd;

  bool is_whole() const { return *this == IndexRange(); }
  bool operator==(const IndexRange&) const = default;
};

/// A range for each axis; or none, for the whole tensor.
using Selection = std::vector<IndexRange>;

/// The share of the elements that it keeps. An unknown extent is taken to be long.
double kept_share(const Selection& selection, const Shape& shape);

/// A layer that reads only a part of its first input.
struct Discarder {
  Selection selection;
  /// What is left to do with that part: this layer if there is one, and then dropping these axes.
  std::optional<Layer> rest{};
  std::vector<int64_t> dropped_axes{};
};

/// For slices, a gather of one index, and windows of one cell with a stride.
std::optional<Discarder> discarder_of(const Graph& graph, const Node& node);

/// A layer that gives a part of another's output, from these parts of the same inputs.
struct PartialLayer {
  Layer layer;
  std::vector<Selection> inputs;
};

std::optional<PartialLayer> partial_layer(Graph& graph, const Node& node, const Selection& wanted);

}  // namespace lamina
