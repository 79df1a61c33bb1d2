#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "conformance/cases/values.h"
#include "lamina/graph.h"

namespace lamina::conformance {

/// A graph with static shapes, and the way to make inputs for it.
struct Case {
  /// What CpuRef works out, a layer at a time.
  Graph graph{};
  /// What the backend is given instead, if that is another way to say the same: with control flow.
  std::optional<Graph> restated{};
  /// For each input.
  std::vector<Values> values{};
  Style style = Style::Ordinary;
  /// Whether float layers between `Dequantize` and `Quantize` may be run as quantised ones, which
  /// moves a result by up to a step.
  bool has_qdq_groups = false;
  bool is_large = false;
  /// The source of the inputs, and of the checker's own choices.
  Random random{0};

  const Graph& tested() const { return restated ? *restated : graph; }
  std::vector<Shape> shapes() const;
  /// Each round has other values.
  Tensor draw_input(size_t index, const Shape& shape, uint64_t round) const;
  std::vector<Tensor> draw_inputs(std::span<const Shape> shapes, uint64_t round) const;
  /// The elements of all its tensors.
  size_t size() const;
};

/// A line for each layer.
std::string to_string(const Case& sample);

/// `graph` with other shapes for its inputs. Throws InvalidModel if its layers cannot take them.
Graph with_shapes(const Graph& graph, std::span<const Shape> shapes);

/// Other input shapes that the case's layers and constants take, if any are found.
std::optional<std::vector<Shape>> grown_shapes(const Case& sample, Random& random);

}  // namespace lamina::conformance
