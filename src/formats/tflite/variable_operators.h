#pragma once

// Reading the operators that work on resource variables.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "tflite/model_file.h"

namespace lamina::tflite {

/// Whether the operator is VAR_HANDLE, READ_VARIABLE, ASSIGN_VARIABLE or CALL_ONCE.
bool is_variable_operator(const FileOperator& op);

/// Which variable each of a graph's handles stands for.
class VariableHandles {
 public:
  /// Takes a VAR_HANDLE.
  void add(const FileOperator& op);
  /// For a handle that passes into or out of a subgraph.
  void add(int32_t tensor, const std::string& variable) { names_[tensor] = variable; }
  /// Null if the tensor is no handle of a known variable.
  const std::string* find(int32_t tensor) const;
  /// The name of the variable in a READ_VARIABLE or ASSIGN_VARIABLE.
  const std::string& variable_of(const FileOperator& op) const;

 private:
  std::map<int32_t, std::string> names_;
};

/// The subgraph that a CALL_ONCE runs.
size_t initializer_of(const ModelFile& model, const FileOperator& call_once);

/// Whether such a subgraph does anything but assign constants. Its assignments must be sound.
bool computes_values(const FileGraph& initializer);

/// Visits each of its assignments. Throws UnsupportedModel if a value cannot be state.
void for_each_initial_value(
    const FileGraph& initializer,
    const std::function<void(const std::string& variable, const FileTensor& value)>& visit);

}  // namespace lamina::tflite
