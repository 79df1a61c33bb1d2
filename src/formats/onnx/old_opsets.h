#pragma once

// Operators as they were before opset 9, where that differs from today.

#include <cstdint>
#include <string_view>

#include "onnx/operator.h"

namespace lamina::onnx {

/// Null unless the operator had another form in `opset`, or has since been withdrawn.
const Translator* find_old_translator(std::string_view name, int64_t opset);

/// Whether the attribute is one that `opset` put on many operators, and that changes no result.
bool is_old_hint(std::string_view attribute, int64_t opset);

}  // namespace lamina::onnx
