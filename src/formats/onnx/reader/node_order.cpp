#include "onnx/reader/node_order.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"

namespace lamina::onnx {
namespace {

void for_each_read(const FileNode& node, const auto& read) {
  for (const std::string_view input : node.inputs) {
    if (!input.empty()) read(input);
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) std::ranges::for_each(attribute.graph->free_names, read);
  }
}

struct WaitingNode {
  const FileNode* node;
  /// How many of its reads are of names that are not defined yet.
  size_t missing;
};

/// Follows what the first node waits for, to a name that nothing gives or round a cycle.
[[noreturn]] void report_stuck(const std::deque<WaitingNode>& waiting, std::string_view prefix,
                               const std::function<bool(std::string_view)>& is_defined) {
  std::unordered_map<std::string_view, const FileNode*> producers;
  const FileNode* node = nullptr;
  for (const WaitingNode& stuck : waiting) {
    if (stuck.missing == 0) continue;
    if (node == nullptr) node = stuck.node;
    for (const std::string_view output : stuck.node->outputs) producers.emplace(output, stuck.node);
  }
  for (std::unordered_set<const FileNode*> seen;;) {
    std::string_view wanted;
    for_each_read(*node, [&](std::string_view name) {
      if (wanted.empty() && !is_defined(name)) wanted = name;
    });
    const auto layer = [&] {
      return describe_layer(std::string(prefix).append(node->label()), node->op_type);
    };
    const auto producer = producers.find(wanted);
    if (producer == producers.end())
      invalid("{}: nothing defines its input {}", layer(), quote(wanted));
    if (!seen.insert(node).second)
      invalid("{}: its input {} depends on its own output, in a cycle", layer(), quote(wanted));
    node = producer->second;
  }
}

}  // namespace

std::set<std::string_view> find_free_names(const FileGraph& graph) {
  std::unordered_set<std::string_view> defined{""};
  for (const Declaration& input : graph.inputs) defined.insert(input.name);
  for (const Initializer& initializer : graph.initializers) defined.insert(initializer.name);
  for (const FileNode& node : graph.nodes) defined.insert(node.outputs.begin(), node.outputs.end());
  std::set<std::string_view> free;
  const auto read = [&](std::string_view name) {
    if (!defined.contains(name)) free.insert(name);
  };
  for (const FileNode& node : graph.nodes) for_each_read(node, read);
  for (const Declaration& output : graph.outputs) read(output.name);
  return free;
}

void add_in_dependency_order(std::span<const FileNode> nodes, std::string_view prefix,
                             const std::function<bool(std::string_view)>& is_defined,
                             const std::function<void(const FileNode&)>& add) {
  std::deque<WaitingNode> waiting;
  std::unordered_map<std::string_view, std::vector<WaitingNode*>> readers;
  std::vector<const FileNode*> ready;
  for (const FileNode& node : nodes) {
    ready.assign(1, &node);
    for_each_read(node, [&](std::string_view name) {
      if (is_defined(name)) return;
      if (!ready.empty()) waiting.push_back({&node, 0});
      ready.clear();
      ++waiting.back().missing;
      readers[name].push_back(&waiting.back());
    });
    for (size_t next = 0; next < ready.size(); ++next) {
      add(*ready[next]);
      if (readers.empty()) continue;
      for (const std::string_view output : ready[next]->outputs) {
        const auto woken = readers.extract(output);
        if (woken.empty()) continue;
        for (WaitingNode* reader : woken.mapped()) {
          if (--reader->missing == 0) ready.push_back(reader->node);
        }
      }
    }
  }
  if (!readers.empty()) report_stuck(waiting, prefix, is_defined);
}

}  // namespace lamina::onnx
