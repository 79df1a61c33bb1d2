#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "lamina/graph.h"
#include "tflite/model_file.h"
#include "tflite/state_layout.h"

namespace lamina::tflite {

/// A variable tensor of a subgraph, by their indices. As in LiteRT, it starts afresh each time the
/// operator that calls the subgraph runs.
using LocalVariable = std::pair<size_t, int32_t>;
/// A slot of the `StateLayout`, the name of a resource variable, or such a one.
using Variable = std::variant<size_t, std::string, LocalVariable>;

/// The file's variables, as one graph sees them. Operators run in order, so a variable is just the
/// tensor last assigned to it. These functions throw UnsupportedModel to refuse.
class Variables {
 public:
  /// Adds the layers of a subgraph that has no arguments, and gives what it assigns.
  using Inliner = std::function<std::map<Variable, TensorId>(size_t subgraph)>;

  virtual ~Variables() = default;

  /// `expected` is what the file says of the value at this place.
  virtual TensorId read(const Variable& variable, const TensorInfo& expected) = 0;
  virtual void assign(const Variable& variable, TensorId value) = 0;
  /// Carries out a CALL_ONCE.
  virtual void initialize(const FileOperator& call_once, const Inliner& add_subgraph) = 0;
};

/// An entry point keeps them as the session's state.
class StateVariables final : public Variables {
 public:
  /// Gives `graph` a state variable for each slot of the layout.
  StateVariables(const ModelFile& model, const StateLayout& layout, Graph& graph);

  TensorId read(const Variable& variable, const TensorInfo& expected) override;
  void assign(const Variable& variable, TensorId value) override;
  void initialize(const FileOperator& call_once, const Inliner& add_subgraph) override;

 private:
  void require_fit(const std::string& name, TensorId state, const TensorInfo& given) const;

  const ModelFile& model_;
  const StateLayout& layout_;
  Graph& graph_;
  std::vector<TensorId> states_;
  /// Of the variables that the graph has met so far.
  std::map<Variable, TensorId> values_;
  /// The initialisers that it has called.
  std::set<size_t> called_;
};

/// A subgraph takes each variable that it uses as a further input, and gives it back as a further
/// output.
class PassedVariables final : public Variables {
 public:
  explicit PassedVariables(Graph& graph) : graph_(graph) {}

  TensorId read(const Variable& variable, const TensorInfo& expected) override;
  void assign(const Variable& variable, TensorId value) override;
  void initialize(const FileOperator& call_once, const Inliner& add_subgraph) override;

  /// Adds the further outputs, and lists their variables.
  std::vector<Variable> add_outputs();
  const std::set<Variable>& assigned() const { return assigned_; }

 private:
  Graph& graph_;
  std::vector<Variable> order_;
  std::map<Variable, TensorId> values_;
  std::set<Variable> assigned_;
};

/// A subgraph that takes and gives `own`, made to take and give `all` instead.
Graph with_variables(const Graph& subgraph, const std::vector<Variable>& own,
                     const std::map<Variable, TensorInfo>& all);

/// What a subgraph may assume of an argument.
TensorInfo with_rank_only(const TensorInfo& info);

}  // namespace lamina::tflite
