#include "cpu/fusion/epilogues.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "cpu/fusion/rectified.h"

namespace lamina::cpu {
namespace {

/// Winograd's weights could double a large model's memory, and its deepest layers gain the least.
bool is_large_model(const Graph& graph) {
  constexpr size_t kLargeBytes = size_t{80} << 20U;
  size_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (node.inputs.size() > 1 && node.inputs[1] != kAbsent && graph.info(node.inputs[1]).constant)
      bytes += graph.info(node.inputs[1]).bytes();
  }
  return bytes >= kLargeBytes;
}

const Method* method_in(const Region& region, const Node& node, const Operation& operation,
                        InstructionSet set, HalfPrecision halves) {
  // Only deep layers are worth the look at the whole graph.
  constexpr size_t kDeepBytes = size_t{1} << 20U;
  const Method* method = method_for(operation, set);
  const auto skips = [&] {
    return kRectifiedGemm.suits(operation, set) && reads_rectified(region.graph, node);
  };
  if (method == &kWinograd && operation.input(1).bytes() >= kDeepBytes &&
      is_large_model(region.graph)) {
    // On so small an image, two thirds of the data are zeros, and the lean tiles save less.
    constexpr int64_t kFewPixels = 256;
    const bool is_small = operation.output().shape.elements(0, 3) <= kFewPixels;
    method =
        kLeanWinograd.suits(operation, set) && !(is_small && skips()) ? &kLeanWinograd : &kGemm;
  }
  if ((method == &kGemm || method == &kCompressed) && halves.allows(node) &&
      kHalfGemm.suits(operation, set))
    return &kHalfGemm;
  if (method == &kGemm && skips()) return &kRectifiedGemm;
  return method;
}

FusedLayer start_layer(const Region& region, const Node& node, InstructionSet set,
                       HalfPrecision halves) {
  const Operation operation = region.graph.operation(node);
  const Method* method = method_in(region, node, operation, set, halves);
  if (method == nullptr || operation.input(0).elements() == 0 ||
      operation.output().elements() == 0) {
    return {{&node}};
  }
  const TensorInfo& output = operation.output();
  FusedLayer layer{{&node},
                   method,
                   Filter::of(operation).has_value(),
                   method->has_epilogue ? FusedEpilogue(operation) : FusedEpilogue(),
                   describe(*method, operation, set, format_of(output)),
                   node.inputs[0],
                   method == &kQuantizedAdd ? node.inputs[1] : kAbsent,
                   input_format(*method, operation, set)};
  if (method != &kArithmetic) return layer;
  if (region.graph.constant(layer.input)) layer.input = node.inputs[1];
  if (!layer.epilogue.absorb(region.graph, node, layer.input)) return {{&node}};
  layer.second = layer.epilogue.residual();
  return layer;
}

}  // namespace

std::vector<FusedLayer> fuse_epilogues(const Region& region, InstructionSet set,
                                       HalfPrecision halves) {
  std::vector<FusedLayer> layers;
  std::unordered_map<TensorId, size_t> open;  // Results that an epilogue could carry further.
  for (const Node& node : region.nodes) {
    FusedLayer layer;
    // Prefer the input that was computed last: the other is then ready to be its residual.
    std::vector<size_t> candidates;
    for (const TensorId input : node.inputs) {
      if (const auto found = open.find(input); found != open.end())
        candidates.push_back(found->second);
    }
    std::ranges::sort(candidates, std::greater<>());
    for (const size_t index : candidates) {
      FusedLayer& earlier = layers[index];
      if (!earlier.epilogue.absorb(region.graph, node, earlier.output())) continue;
      // The layer moves to this node's place, by which time all of its inputs exist.
      layer = std::exchange(earlier, {});
      layer.nodes.push_back(&node);
      if (layer.epilogue.residual() != kAbsent) layer.second = layer.epilogue.residual();
      break;
    }
    if (layer.nodes.empty()) layer = start_layer(region, node, set, halves);
    if (layer.method != nullptr && layer.method->has_epilogue &&
        region.readers(layer.output()) == 1) {
      open[layer.output()] = layers.size();
    }
    layers.push_back(std::move(layer));
  }
  std::erase_if(layers, [](const FusedLayer& layer) { return layer.nodes.empty(); });
  return layers;
}

}  // namespace lamina::cpu
