#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/scope.h"

namespace lamina::onnx {

/// The inputs and attributes of If, Loop, Scan or SequenceMap; null for any other operator. These
/// translators have no expansion, because their subgraphs are imported at once and see the names
/// around them.
const Translator* find_control_flow(std::string_view name);

/// Gives all of the node's outputs.
std::vector<Binding> add_control_flow(const Scope& scope, const ResolvedNode& resolved,
                                      std::span<const Binding> inputs, const std::string& name);

}  // namespace lamina::onnx
