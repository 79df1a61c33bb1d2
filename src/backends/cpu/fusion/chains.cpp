#include "cpu/fusion/chains.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "cpu/chain/assembler.h"
#include "cpu/chain/tiling.h"
#include "graph/epsilon.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/matrix.h"

namespace lamina::cpu {
namespace {

/// Bounds the search, which is quadratic in it. Longer chains have little left to gain.
constexpr size_t kLongestChain = 16;
/// A projection that runs early keeps its result alive meanwhile, so it does not move far.
constexpr ptrdiff_t kFarthestSibling = 24;

/// A short list from tensors to what a chain calls them.
class Names {
 public:
  void add(TensorId tensor, size_t name) { names_.emplace_back(tensor, name); }
  /// `introduce()` names a tensor that comes from outside the chain.
  template <class Introduce>
  size_t find(TensorId tensor, const Introduce& introduce) {
    for (const auto& [known, name] : names_) {
      if (known == tensor) return name;
    }
    add(tensor, introduce());
    return names_.back().second;
  }

 private:
  std::vector<std::pair<TensorId, size_t>> names_;
};

/// Tall tiles would be cut at the bands of a longer chain, and have arithmetic enough to run alone.
/// A dynamic product cannot start before it has seen all of its input.
bool can_join(const FusedLayer& layer) {
  return layer.method != nullptr && layer.method != &kDynamic && layer.tensor.row_multiple == 1;
}

bool can_follow(const FusedLayer& layer) {
  return can_join(layer) && layer.method != &kChannelsLast;
}

/// Whether they agree on what a row is.
bool have_one_view(FusedLayers chain) {
  const auto is_line = [](const FusedLayer& layer) { return layer.tensor.is_line; };
  return std::ranges::none_of(chain, is_line) ||
         std::ranges::all_of(chain, [&](const FusedLayer& layer) {
           return is_line(layer) || layer.tensor.is_pointwise;
         });
}

/// Whether the later layers of a chain are the only readers of its first layer's result.
bool hides_first_result(const Region& region, FusedLayers chain) {
  uint32_t readers = 0;
  for (const FusedLayer& layer : chain.subspan(1)) {
    readers +=
        (layer.input == chain[0].output() ? 1 : 0) + (layer.second == chain[0].output() ? 1 : 0);
  }
  return readers > 0 && readers == region.readers(chain[0].output());
}

/// How the rest of a chain reads its first layer's result. Any format can be made from the stored
/// one, so that settles a disagreement.
Format wanted_format(const Region& region, FusedLayers chain) {
  const TensorId result = chain[0].output();
  const Format stored = format_of(region.graph.info(result));
  std::optional<Format> wanted;
  for (const FusedLayer& layer : chain.subspan(1)) {
    if (layer.input != result && layer.second != result) continue;
    wanted = wanted.value_or(layer.reads) == layer.reads ? layer.reads : stored;
  }
  return wanted.value_or(stored);
}

double estimate_cycles(const Region& region, FusedLayers chain) {
  std::vector<ChainTensor> tensors;
  Names names;
  const auto tensor_of = [&](TensorId tensor) {
    return names.find(tensor, [&] {
      const TensorInfo& info = region.graph.info(tensor);
      // An input that must be converted passes through the cache twice.
      const size_t converted = chain[0].reads == format_of(info) ? 0 : size_of(chain[0].reads);
      tensors.push_back({ImageShape::of(info), size_of(info.type) + converted});
      return tensors.size() - 1;
    });
  };
  for (size_t i = 0; i < chain.size(); ++i) {
    const FusedLayer& layer = chain[i];
    ChainTensor tensor = layer.tensor;
    tensor.input = tensor_of(layer.input);
    if (layer.method == &kChannelsLast) tensors[tensor.input].shape = tensor.shape;
    if (layer.second != kAbsent) tensor.second = tensor_of(layer.second);
    const Format wanted = wanted_format(region, chain.subspan(i));
    if (can_requantize_to(wanted)) tensor.element_bytes = size_of(wanted);
    names.add(layer.output(), tensors.size());
    tensors.push_back(tensor);
  }
  share_line_view(tensors);
  return choose_tiling(tensors, batch_of(region.graph.info(chain.back().output())),
                       team_of(region.threads))
      .cycles;
}

/// A product with a matrix, as for a transformer's queries, keys and values.
bool is_projection(const Region& region, const FusedLayer& layer) {
  const Node& node = *layer.nodes[0];
  const TensorInfo& output = region.graph.info(layer.output());
  return layer.is_filter && layer.second == kAbsent && !output.is_quantized() &&
         output.elements() > 0 &&
         (node.layer.is<FullyConnected>() || node.layer.is<CompressedFullyConnected>()) &&
         layer.tensor.is_pointwise &&
         std::ranges::all_of(std::span(node.inputs).subspan(1), [&](TensorId input) {
           return input == kAbsent || region.graph.constant(input);
         });
}

/// Together, they quantise their input once, and threads meet once.
bool are_siblings(const Region& region, const FusedLayer& a, const FusedLayer& b) {
  const auto rows_of = [&](const FusedLayer& layer) {
    const Shape& shape = region.graph.info(layer.output()).shape;
    return shape.extents().first(shape.rank() - 1);
  };
  return a.input == b.input && a.method == b.method && a.reads == b.reads &&
         is_projection(region, a) && is_projection(region, b) &&
         std::ranges::equal(rows_of(a), rows_of(b));
}

size_t count_siblings(const Region& region, FusedLayers layers) {
  size_t count = 1;
  while (count < layers.size() && are_siblings(region, layers[0], layers[count])) ++count;
  return count;
}

bool is_chain(const Region& region, FusedLayers layers) {
  for (size_t first = 0; first + 1 < layers.size(); ++first) {
    if (!hides_first_result(region, layers.subspan(first))) return false;
  }
  return layers.size() <= kLongestChain && can_join(layers[0]) && have_one_view(layers) &&
         std::ranges::all_of(layers.subspan(1), can_follow) &&
         std::ranges::any_of(layers, &FusedLayer::is_filter);
}

/// For each count of leading layers, where the last chain of their cheapest division begins.
std::vector<size_t> divide(const Region& region, FusedLayers layers) {
  std::vector<size_t> starts(layers.size() + 1);
  std::vector<double> cycles(layers.size() + 1);
  for (size_t end = 1; end <= layers.size(); ++end) {
    starts[end] = end - 1;
    cycles[end] = cycles[end - 1];
    if (layers[end - 1].method == nullptr) continue;
    cycles[end] += estimate_cycles(region, layers.subspan(end - 1, 1));
    for (size_t length = 2; length <= std::min(end, kLongestChain); ++length) {
      const FusedLayers chain = layers.subspan(end - length, length);
      if (!can_join(chain.front()) || !can_follow(chain[1]) || !have_one_view(chain) ||
          !hides_first_result(region, chain))
        break;
      if (std::ranges::none_of(chain, &FusedLayer::is_filter)) continue;
      const double total = cycles[end - length] + estimate_cycles(region, chain);
      if (total < cycles[end]) {
        cycles[end] = total;
        starts[end] = end - length;
      }
    }
  }
  return starts;
}

void add_chains(const Region& region, FusedLayers layers, std::vector<FusedLayers>& chains) {
  const std::vector<size_t> starts = divide(region, layers);
  const auto before = std::ssize(chains);
  for (size_t end = layers.size(); end > 0; end = starts[end]) {
    chains.push_back(layers.subspan(starts[end], end - starts[end]));
  }
  std::reverse(chains.begin() + before, chains.end());
}

}  // namespace

void gather_siblings(const Region& region, std::span<FusedLayer> layers) {
  for (auto first = layers.begin(); first != layers.end();) {
    const auto last = first + std::min(layers.end() - first, kFarthestSibling);
    auto end = first + 1;
    for (auto other = end; other != last; ++other) {
      if (are_siblings(region, *first, *other)) std::rotate(end++, other, other + 1);
    }
    first = end;
  }
}

std::vector<FusedLayers> divide_into_chains(const Region& region, FusedLayers layers) {
  if (layers.size() == 1 || (region.was_one_step && is_chain(region, layers))) return {layers};
  std::vector<FusedLayers> chains;
  size_t divided = 0;
  for (size_t first = 0, count = 0; first < layers.size(); first += count) {
    count = count_siblings(region, layers.subspan(first));
    if (count == 1) continue;
    add_chains(region, layers.subspan(divided, first - divided), chains);
    chains.push_back(layers.subspan(first, count));
    divided = first + count;
  }
  add_chains(region, layers.subspan(divided), chains);
  return chains;
}

Step build_chain(const Region& region, FusedLayers chain, InstructionSet set) {
  Step step;
  Assembler assembler(set);
  Names names;
  const auto value_of = [&](TensorId tensor) {
    if (tensor == kAbsent) return Assembler::kNoValue;
    return names.find(tensor, [&] {
      step.inputs.push_back(tensor);
      return assembler.add_input(region.graph.info(tensor), step.inputs.size() - 1);
    });
  };
  for (size_t i = 0; i < chain.size(); ++i) {
    const FusedLayer& layer = chain[i];
    const Assembler::Value input = value_of(layer.input);
    const Assembler::Value second = value_of(layer.second);
    KernelContext context(region, *layer.nodes[0]);
    const Assembler::Value output =
        assembler.add_layer({*layer.method, context, step.inputs.size(), layer.epilogue, input,
                             second, wanted_format(region, chain.subspan(i))});
    names.add(layer.output(), output);
    if (layer.is_filter) {
      // What remains are the weights and biases that arrive at run time.
      std::vector<TensorId> slots = context.step(nullptr, {}).inputs;
      slots[0] = kAbsent;
      step.inputs.insert(step.inputs.end(), slots.begin(), slots.end());
    }
    step.layers.insert(step.layers.end(), layer.nodes.begin(), layer.nodes.end());
    const std::string_view shortcut = assembler.shortcut(output);
    step.kernel.append(i == 0 ? "" : " + ").append(shortcut).append(shortcut.empty() ? "" : " ");
    step.kernel.append(layer.method->name);
  }
  for (const FusedLayer& layer :
       count_siblings(region, chain) == chain.size() ? chain : chain.last(1))
    step.outputs.push_back(layer.output());
  const auto guards = [&](const Node* node) { return has_epsilon(region.graph, *node); };
  step.workload = assembler.finish(step.outputs.size(), region.threads,
                                   std::ranges::any_of(step.layers, guards));
  return step;
}

}  // namespace lamina::cpu
