#pragma once

// What nodes depend on. ONNX asks for nodes in that order, but converters append theirs at the end.

#include <functional>
#include <set>
#include <span>
#include <string_view>

#include "onnx/reader/file_model.h"

namespace lamina::onnx {

/// The names that a subgraph reads and does not define. Its own subgraphs must have theirs.
std::set<std::string_view> find_free_names(const FileGraph& graph);

/// Calls `add` on each node, in the file's order except that a node waits for the names that it or
/// its subgraphs read. Throws InvalidModel if one never comes; `prefix` starts the layer's name.
void add_in_dependency_order(std::span<const FileNode> nodes, std::string_view prefix,
                             const std::function<bool(std::string_view)>& is_defined,
                             const std::function<void(const FileNode&)>& add);

}  // namespace lamina::onnx
