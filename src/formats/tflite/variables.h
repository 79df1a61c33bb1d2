#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lamina/graph.h"
#include "tflite/model_file.h"
#include "tflite/state_layout.h"
#include "tflite/variable_operators.h"

namespace lamina::tflite {

/// The file's variables, as an entry point's graph sees them. Operators run in order, so a resource
/// variable is just the tensor last assigned to it.
class Variables {
 public:
  using InputOf = std::function<TensorId(int32_t tensor)>;

  /// Gives `graph` a state variable for each slot of the layout.
  Variables(const ModelFile& model, const StateLayout& layout, Graph& graph);

  TensorId state(size_t slot) const { return states_[slot]; }
  /// Carries out a variable operator, and returns its output if it has one. Throws UnsupportedModel
  /// to refuse.
  TensorId apply(const FileOperator& op, const InputOf& input_of);

 private:
  void initialize(const FileOperator& call_once);
  TensorId read(const std::string& name);
  void assign(const std::string& name, TensorId value);
  void require_fit(const std::string& name, TensorId state, const TensorInfo& given) const;

  const ModelFile& model_;
  const StateLayout& layout_;
  Graph& graph_;
  std::vector<TensorId> states_;
  VariableHandles handles_;
  /// Of the resource variables that the graph has met so far.
  std::map<std::string, TensorId> values_;
  /// The initialisers that it has called.
  std::set<size_t> called_;
};

}  // namespace lamina::tflite
