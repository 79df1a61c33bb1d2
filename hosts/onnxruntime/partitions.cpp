#include "partitions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "lamina/shape.h"
#include "lamina/text.h"

namespace lamina::ort {
namespace {

/// A node's turn. In each, the host runs its nodes and then Lamina runs one partition.
using Turns = std::vector<size_t>;

std::vector<size_t> readers_of(const HostNode& node) {
  std::vector<size_t> readers;
  for (const HostValue* output : node.outputs) {
    if (output != nullptr)
      readers.insert(readers.end(), output->readers.begin(), output->readers.end());
  }
  return readers;
}

/// The nodes that only make an operand ready: they dequantise it, or work on constants alone.
std::vector<bool> find_preparers(const HostGraph& graph) {
  std::vector<bool> on_constants;
  std::vector<bool> prepares;
  for (const HostNode& node : graph.nodes) {
    on_constants.push_back(std::ranges::all_of(node.reads, [&](const HostValue* read) {
      return read->is_constant || (read->producer && on_constants[*read->producer]);
    }));
    prepares.push_back(on_constants.back() || node.op_type == "DequantizeLinear");
  }
  return prepares;
}

class Partitioner {
 public:
  Partitioner(const HostGraph& graph, Reasons& reasons)
      : graph_(graph), reasons_(reasons), prepares_(find_preparers(graph)) {}

  std::vector<Partition> run() {
    do {
      has_changed_ = false;
      keep_groups_whole();
      assign_turns();
      clear_borders();
    } while (has_changed_);
    std::map<size_t, std::vector<size_t>> by_turn;
    for (const size_t index : indices()) {
      if (is_ours(index)) by_turn[turns_[index]].push_back(index);
    }
    std::vector<Partition> partitions;
    for (auto& [turn, nodes] : by_turn)
      partitions.push_back(partition_of(graph_, std::move(nodes)));
    return partitions;
  }

 private:
  std::ranges::iota_view<size_t, size_t> indices() const {
    return std::views::iota(size_t{0}, graph_.nodes.size());
  }
  bool is_ours(size_t node) const { return reasons_[node].empty(); }
  bool are_together(size_t node, size_t other) const {
    return is_ours(other) && turns_[other] == turns_[node];
  }

  void leave(size_t node, std::string reason) {
    if (!is_ours(node)) return;
    reasons_[node] = std::move(reason);
    has_changed_ = true;
  }

  bool reads_dequantized(const HostNode& node) const {
    return std::ranges::any_of(node.reads, [&](const HostValue* read) {
      return read->producer && graph_.nodes[*read->producer].op_type == "DequantizeLinear";
    });
  }

  /// The host fuses a node with the dequantising before it and the quantising after it, and packs
  /// weights only if they are its own constants.
  void keep_groups_whole() {
    for (const size_t index : indices() | std::views::reverse) {
      const HostNode& node = graph_.nodes[index];
      for (const size_t reader : readers_of(node)) {
        const HostNode& next = graph_.nodes[reader];
        if (prepares_[index] && !is_ours(reader))
          leave(index, fmt::format("it prepares an input of the host's {}", quote(next.name)));
        if (next.op_type == "QuantizeLinear" && !is_ours(index) && reads_dequantized(node))
          leave(reader, fmt::format("it quantises the result of the host's {}", quote(node.name)));
      }
    }
  }

  /// Each node goes as early as it can, except that a preparer waits for its first reader.
  void assign_turns() {
    turns_.assign(graph_.nodes.size(), 0);
    for (const size_t index : indices()) {
      for (const size_t reader : readers_of(graph_.nodes[index])) {
        const size_t wait = is_ours(index) && !is_ours(reader) ? 1 : 0;
        turns_[reader] = std::max(turns_[reader], turns_[index] + wait);
      }
    }
    for (const size_t index : indices() | std::views::reverse) {
      const std::vector<size_t> readers = readers_of(graph_.nodes[index]);
      const auto is_taken = [&](size_t reader) { return is_ours(reader); };
      if (!prepares_[index] || readers.empty() || !std::ranges::all_of(readers, is_taken)) continue;
      turns_[index] = turns_[std::ranges::min(readers, {}, [&](size_t at) { return turns_[at]; })];
    }
  }

  void clear_borders() {
    for (const size_t index : indices()) {
      for (const HostValue* read : graph_.nodes[index].reads) {
        if (read->is_constant || (read->producer && are_together(index, *read->producer))) continue;
        if (read->is_hidden) {
          leave(index, fmt::format("the host does not show its constant {}", quote(read->name)));
        } else if (!is_plain_tensor(*read)) {
          leave(index, fmt::format("Lamina cannot be handed its input {}, which is no plain tensor",
                                   quote(read->name)));
        } else if (!read->extents) {
          leave(index, fmt::format("the rank of its input {} is unknown", quote(read->name)));
        }
      }
    }
    for (const size_t index : indices() | std::views::reverse) {
      for (const HostValue* output : graph_.nodes[index].outputs) {
        if (output == nullptr || is_plain_tensor(*output)) continue;
        const auto is_near = [&](size_t reader) { return are_together(index, reader); };
        if (!output->is_graph_output && std::ranges::all_of(output->readers, is_near)) continue;
        leave(index, fmt::format("Lamina cannot hand over its output {}, which is no plain tensor",
                                 quote(output->name)));
      }
    }
  }

  const HostGraph& graph_;
  Reasons& reasons_;
  std::vector<bool> prepares_;
  Turns turns_;
  bool has_changed_ = false;
};

}  // namespace

bool is_plain_tensor(const HostValue& value) {
  // The types after uint64 are complex or narrower than Lamina's, but for one.
  const bool is_plain = (value.type >= Element::Float32 && value.type <= Element::UInt64 &&
                         value.type != Element::String) ||
                        value.type == Element::BFloat16;
  return value.kind == abi::ValueKind::Tensor && is_plain &&
         (!value.extents || value.extents->size() <= Shape::kMaxRank);
}

Partition partition_of(const HostGraph& graph, std::vector<size_t> nodes) {
  Partition partition{std::move(nodes)};
  const auto is_inside = [&](size_t node) {
    return std::ranges::binary_search(partition.nodes, node);
  };
  std::unordered_set<const HostValue*> seen;
  for (const size_t index : partition.nodes) {
    const HostNode& node = graph.nodes[index];
    for (const HostValue* read : node.reads) {
      if ((read->producer && is_inside(*read->producer)) || !seen.insert(read).second) continue;
      (read->is_constant ? partition.constants : partition.inputs).push_back(read);
    }
    for (const HostValue* output : node.outputs) {
      if (output != nullptr &&
          (output->is_graph_output || !std::ranges::all_of(output->readers, is_inside)))
        partition.outputs.push_back(output);
    }
  }
  return partition;
}

std::vector<Partition> find_partitions(const HostGraph& graph, Reasons& reasons) {
  return Partitioner(graph, reasons).run();
}

}  // namespace lamina::ort
