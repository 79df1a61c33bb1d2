#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>

#include "rewrite/constant_folder.h"

namespace lamina {

/// A set of ways in which a layer has been changed.
using Changes = uint32_t;

/// Those that need no conversion between two layers that both have them: signedness and layout.
Changes shareable(Changes changes);
/// Whether a backend that takes the layer either way has no reason to mind this change.
bool is_indifferent(const Layer& layer, Changes change);

/// A layer in an equal form, as a graph whose inputs are the layer's run-time inputs.
struct Adaptation {
  Graph graph;
  Changes changes = 0;

  /// "as int8, with channels first".
  std::string text() const;
};

/// Searches the equal forms of a layer for one that a backend takes. Queries and the planner both
/// ask it, and so agree. The backend need not take the conversions, unless it is `AllOrNothing`.
class Adapter {
 public:
  Adapter(ConstantFolder& folder, const Limits& limits) : folder_(folder), limits_(limits) {}

  /// One with the fewest changes, among them all that are `wanted`. The node's inputs have ranks.
  std::optional<Adaptation> find(const Backend& backend, const Graph& graph, const Node& node,
                                 Changes wanted = 0);
  /// For a layer whose constants have no values.
  std::optional<Adaptation> find(const Backend& backend, const Operation& operation);

 private:
  std::optional<Adaptation> search(const Backend& backend, Graph alone, Changes wanted);
  bool apply(const Backend& backend, Graph& trial, size_t way, bool to_all);

  ConstantFolder& folder_;
  const Limits& limits_;
  /// Searches that have failed. A model repeats its layers.
  std::unordered_set<std::string> hopeless_;
};

}  // namespace lamina
