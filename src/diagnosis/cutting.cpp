#include "diagnosis/cutting.h"

#include <algorithm>

#include "core/watch.h"

namespace lamina {

std::optional<size_t> first_wrong_layer(Stepper& stepper, const Graph& graph,
                                        const StepRecord& step, const Values& inputs,
                                        std::span<const Tensor> whole, const Standard& standard) {
  const std::span<const size_t> nodes = step.nodes;
  std::unordered_map<TensorId, size_t> last_readers;
  std::unordered_map<TensorId, size_t> producers;
  for (size_t cut = 0; cut < nodes.size(); ++cut) {
    for (const TensorId input : graph.nodes()[nodes[cut]].inputs) last_readers[input] = cut;
    for (const TensorId output : graph.nodes()[nodes[cut]].outputs) producers[output] = nodes[cut];
  }
  for (const TensorId output : step.outputs) last_readers[output] = nodes.size();

  Values own = inputs;
  Values right;
  std::vector<TensorId> crossing;
  for (size_t cut = 0; cut < nodes.size(); ++cut) {
    Watch::look_now();
    const Node& node = graph.nodes()[nodes[cut]];
    store(right, node.outputs, standard.reference(nodes[cut], own));
    std::erase_if(crossing, [&](TensorId tensor) {
      return last_readers[tensor] <= cut && right.erase(tensor) + own.erase(tensor) > 0;
    });
    crossing.insert(crossing.end(), node.outputs.begin(), node.outputs.end());

    std::vector<Tensor> found(whole.begin(), whole.end());
    if (cut + 1 == nodes.size()) {
      crossing = step.outputs;
    } else {
      try {
        found = stepper.run_alone(*step.backend, nodes.first(cut + 1), crossing, inputs);
      } catch (const HandBack&) {
        // The backend does not end a region here, so the next cut judges this layer too.
        for (const TensorId output : node.outputs) own[output] = right[output];
        continue;
      }
    }
    for (size_t index = 0; index < crossing.size(); ++index) {
      if (!standard.allows(producers.at(crossing[index]), found[index], right.at(crossing[index])))
        return nodes[cut];
    }
    store(own, crossing, found);
  }
  return std::nullopt;
}

}  // namespace lamina
