#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "conformance/bounds/bound.h"
#include "lamina/graph.h"

namespace lamina::conformance {

/// One output as CpuRef computes it, and how far from it a backend may be.
struct Expectation {
  Tensor value;
  /// For each element, in real units. Empty if the result must be exact.
  Reals tolerance{};
};

/// Runs `graph` a layer at a time, carrying each layer's error bound through the later ones.
std::vector<Expectation> expect(const Graph& graph, std::span<const Tensor> inputs,
                                bool has_qdq_groups, bool may_be_adapted = false);

/// Describes the first element of `found` that is wrong, if there is one.
std::optional<std::string> mismatch(const Expectation& expected, const Tensor& found);

}  // namespace lamina::conformance
