#include "cpu/fusion/epilogues.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace lamina::cpu {
namespace {

Unit start_unit(const Region& region, const Node& node, InstructionSet set) {
  const Operation operation = region.graph.operation(node);
  const Method* method = method_for(operation, set);
  if (method == nullptr || operation.input(0).elements() == 0 ||
      operation.output().elements() == 0) {
    return {{&node}};
  }
  const TensorInfo& output = operation.output();
  return {{&node},
          method,
          Filter::of(operation).has_value(),
          method->has_tail ? Tail(operation) : Tail(),
          describe(*method, operation, set,
                   output.is_quantized() ? Format::CentredInt16 : Format::Float),
          node.inputs[0],
          method == &kQuantizedAdd ? node.inputs[1] : kAbsent,
          input_format(*method, operation, set)};
}

}  // namespace

std::vector<Unit> find_units(const Region& region, InstructionSet set) {
  std::vector<Unit> units;
  std::unordered_map<TensorId, size_t> open;  // Results that a tail could carry further.
  for (const Node& node : region.nodes) {
    Unit unit;
    // Prefer the input that was computed last: the other is then ready to be its residual.
    std::vector<size_t> candidates;
    for (const TensorId input : node.inputs) {
      if (const auto found = open.find(input); found != open.end())
        candidates.push_back(found->second);
    }
    std::ranges::sort(candidates, std::greater<>());
    for (const size_t index : candidates) {
      Unit& earlier = units[index];
      if (!earlier.tail.absorb(region.graph, node, earlier.output())) continue;
      // The unit moves to this node's place, by which time all of its inputs exist.
      unit = std::exchange(earlier, {});
      unit.nodes.push_back(&node);
      if (unit.tail.residual() != kAbsent) unit.second = unit.tail.residual();
      break;
    }
    if (unit.nodes.empty()) unit = start_unit(region, node, set);
    if (unit.method != nullptr && unit.method->has_tail && region.readers(unit.output()) == 1) {
      open[unit.output()] = units.size();
    }
    units.push_back(std::move(unit));
  }
  std::erase_if(units, [](const Unit& unit) { return unit.nodes.empty(); });
  return units;
}

}  // namespace lamina::cpu
