#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "conformance/bounds/bound.h"
#include "lamina/backend/rounding.h"
#include "lamina/graph.h"

namespace lamina::conformance {

/// One output as CpuRef computes it, and how far from it a backend may be.
struct Expectation {
  Tensor value;
  /// For each element, in real units. Empty if the result must be exact.
  Reals tolerance{};
};

/// What a backend may do, beyond what every one may.
struct Latitude {
  /// Whether it is offered a layer that it refuses in another form.
  bool may_be_adapted = false;
  /// Whether it may multiply float16 data in half precision, and float32 data too.
  bool halves_float16 = false;
  bool halves_float32 = false;
  /// Only for a single layer.
  Rounding rounding = Rounding::Lamina;
};

/// Runs `graph` a layer at a time, carrying each layer's error bound through the later ones.
std::vector<Expectation> expect(const Graph& graph, std::span<const Tensor> inputs,
                                bool has_qdq_groups, Latitude latitude = {});

/// Describes the first element of `found` that is wrong, if there is one.
std::optional<std::string> mismatch(const Expectation& expected, const Tensor& found);

}  // namespace lamina::conformance
