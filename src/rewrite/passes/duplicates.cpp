// Each layer of a decoder works out the same positions and masks, and each branch of a network may
// transpose the same tensor.

#include <string>

#include "graph/open_layers.h"
#include "lamina/layers/control_flow.h"
#include "layers/fields.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

void append_number(std::string& key, auto number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void append_numbers(std::string& key, std::span<const int64_t> numbers) {
  append_number(key, numbers.size());
  for (const int64_t number : numbers) append_number(key, number);
}

/// Returns false if it cannot tell what the layer does from all others.
bool append_layer(std::string& key, const Layer& layer) {
  append_number(key, reinterpret_cast<uintptr_t>(&layer.type()));
  if (const auto* open = layer.get_if<OpenReshape>()) {
    append_numbers(key, open->shape.numbers);
    append_numbers(key, open->shape.sources);
    return true;
  }
  if (const auto* deferred = layer.get_if<Deferred>()) {
    const auto* const function =
        deferred->expand.target<std::vector<TensorId> (*)(Graph&, std::span<const TensorId>)>();
    if (function != nullptr) append_number(key, *function);
    return function != nullptr;
  }
  if (layer.type().is_pure) append_key(key, layer);
  return layer.type().is_pure;
}

}  // namespace

Replacement merge_duplicate(Rewriter& graph, const Node& node) {
  std::string key;
  if (node.outputs.empty() || !append_layer(key, node.layer)) return std::nullopt;
  for (const TensorId input : node.inputs) {
    const bool is_constant = graph.is_constant(input);
    append_number(key, is_constant);
    if (!is_constant) {
      append_number(key, input);
      continue;
    }
    const std::string& value = graph.graph().constant(input).key();
    append_number(key, value.size());
    key += value;
  }
  TensorId& first = graph.first_results.try_emplace(std::move(key), kAbsent).first->second;
  if (Replacement shared = graph.share(node, first)) return shared;
  first = node.outputs[0];
  return std::nullopt;
}

}  // namespace lamina
