#pragma once

#include <span>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/graph.h"

namespace lamina::conformance {

/// CpuRef, as it was registered at the first call.
const Backend& reference(Rounding rounding);

/// Runs one layer's CpuRef kernel, with none of the planner that the kit also checks. An input that
/// holds no tensor is absent. Throws BackendError if CpuRef refuses the layer.
std::vector<Tensor> evaluate(const Layer& layer, std::span<const Tensor> inputs,
                             std::span<const Quantization> quantization = {},
                             Rounding rounding = Rounding::Lamina);

/// The values of `tensors`, given those of the graph's computed tensors and inputs, by id.
std::vector<Tensor> gather(const Graph& graph, std::span<const TensorId> tensors,
                           std::span<const Tensor> known);

/// Adds the outputs of `node` to `known`.
void evaluate(const Graph& graph, const Node& node, std::span<Tensor> known,
              Rounding rounding = Rounding::Lamina);

}  // namespace lamina::conformance
