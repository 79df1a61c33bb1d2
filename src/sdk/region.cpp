#include "lamina/backend/region.h"

#include <unordered_map>
#include <unordered_set>

#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/hash.h"
#include "lamina/layers/structural.h"
#include "layers/fields.h"

namespace lamina {
namespace {

/// What the layers read and do not compute: either the constants or the rest.
std::vector<TensorId> read_from_outside(const Region& region, bool constants) {
  std::vector<TensorId> tensors;
  std::unordered_set<TensorId> seen{kAbsent};
  for (const Node& node : region.nodes) {
    for (const TensorId input : node.inputs) {
      if (seen.insert(input).second && region.graph.info(input).constant == constants)
        tensors.push_back(input);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  return tensors;
}

/// What a custom operator holds besides its fields.
void append_parameters(std::string& key, const StandIn& layer) {
  append_key(key, layer.options);
  append_key(key, layer.attributes.size());
  for (const auto& [name, value] : layer.attributes) {
    append_key(key, name);
    append_key(key, value.index());
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_arithmetic_v<T>) {
            append_key(key, held);
          } else {
            append_key(key, held.size());
            for (const auto& item : held) append_key(key, item);
          }
        },
        value);
  }
}

}  // namespace

std::vector<TensorId> Region::inputs() const { return read_from_outside(*this, false); }

std::vector<TensorId> Region::constants() const { return read_from_outside(*this, true); }

std::vector<TensorId> Region::outputs() const {
  std::unordered_map<TensorId, uint32_t> readers_here;
  for (const Node& node : nodes) {
    for (const TensorId input : node.inputs) ++readers_here[input];
  }
  std::vector<TensorId> tensors;
  for (const Node& node : nodes) {
    for (const TensorId output : node.outputs) {
      if (readers(output) > readers_here[output]) tensors.push_back(output);
    }
  }
  return tensors;
}

Region Region::part(size_t first, size_t count) const {
  if (first > nodes.size() || count > nodes.size() - first) {
    throw InvalidArgument(fmt::format("a region of {} layers has no {} from layer {} on",
                                      nodes.size(), count, first));
  }
  return {graph, nodes.subspan(first, count), reader_counts, threads, weights};
}

std::string Region::key() const {
  std::string content;
  std::unordered_map<TensorId, size_t> numbers{{kAbsent, 0}};
  const auto append_tensors = [&](std::span<const TensorId> tensors) {
    append_key(content, tensors.size());
    for (const TensorId tensor : tensors) {
      const auto [entry, is_new] = numbers.try_emplace(tensor, numbers.size());
      append_key(content, entry->second);
      if (!is_new) continue;
      append_key(content, graph.info(tensor));
      const ConstantData& constant = graph.constant(tensor);
      append_key(content, constant ? constant.fingerprint() : std::string_view());
    }
  };
  for (const Node& node : nodes) {
    append_key(content, node.layer);
    if (const auto* custom = node.layer.get_if<StandIn>()) append_parameters(content, *custom);
    append_key(content, node.was_float16);
    append_tensors(node.inputs);
    append_tensors(node.outputs);
  }
  append_tensors(outputs());
  return to_hex(hash_of(content));
}

std::shared_ptr<const Tensor> Region::program(std::string_view format,
                                              const WeightCache::Compile& compile) const {
  return weights.get_program(key().append(format), compile);
}

Step Region::step(std::unique_ptr<Workload> workload, std::string kernel) const {
  Step whole{std::move(workload), inputs(), outputs(), {}, std::move(kernel), true};
  for (const Node& node : nodes) whole.layers.push_back(&node);
  return whole;
}

KernelContext::KernelContext(const Region& region, const Node& node)
    : region_(region),
      node_(node),
      operation_(region.graph.operation(node)),
      run_time_inputs_(node.inputs) {}

ConstantData KernelContext::constant(size_t slot) const {
  return operation_.has_input(slot) ? region_.graph.constant(node_.inputs[slot]) : ConstantData();
}

Step KernelContext::step(std::unique_ptr<Workload> workload, std::string kernel) const {
  return {std::move(workload), run_time_inputs_, node_.outputs, {&node_}, std::move(kernel)};
}

std::vector<ConstantData> KernelContext::consume(std::span<const size_t> slots) {
  std::vector<ConstantData> constants;
  constants.reserve(slots.size());
  for (const size_t slot : slots) {
    if (constants.emplace_back(constant(slot))) {
      run_time_inputs_[slot] = kAbsent;
    } else if (operation_.has_input(slot)) {
      throw BackendError(fmt::format("input {} is not constant, so cannot be packed", slot));
    }
  }
  return constants;
}

}  // namespace lamina
