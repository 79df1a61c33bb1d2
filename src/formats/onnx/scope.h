#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "lamina/layers/structural.h"
#include "onnx/operator.h"
#include "onnx/random_inputs.h"

namespace lamina::onnx {

/// What all of a model's scopes share.
struct ModelContext {
  const Options& options;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FileFunction*>
      functions{};
  /// Nodes so far, counting a function's once for each call.
  size_t nodes = 0;
};

/// What a name stands for.
struct Binding {
  /// Absent for a function's input that was left out, and for a constant that Lamina cannot hold.
  TensorId tensor = kAbsent;
  /// As in `StoredTensor`.
  std::string_view foreign{};
  /// If there is any, the tensor is a sequence's handle.
  Wrapping wrapping{};
};

/// The names of one graph, subgraph or function call, and the graph that its nodes are added to.
class Scope {
 public:
  Scope(ModelContext& model, Graph& graph, RandomInputs& random, int64_t opset)
      : model_(model), graph_(graph), random_(random), opset_(opset) {}

  /// An empty scope for a subgraph of one of this scope's nodes.
  Scope nested(Graph& graph, RandomInputs& random) const;

  Graph& graph() const { return graph_; }
  RandomInputs& random() const { return random_; }
  int64_t opset() const { return opset_; }
  const Options& options() const { return model_.options; }

  bool defines(std::string_view name) const { return names_.contains(name); }
  /// These throw InvalidModel on a name that is already defined, or not yet.
  void define(std::string_view name, Binding binding);
  Binding lookup(std::string_view name) const;
  /// What can be an output of a subgraph, and of the model.
  Binding result(std::string_view name) const;
  Value tensor_result(std::string_view name) const;

  void add_initializers(const FileGraph& source);
  void add_nodes(const FileGraph& source);

 private:
  void add_nodes(std::span<const FileNode> nodes);
  void add_node(const FileNode& node);
  std::vector<Attribute> resolve_attributes(const FileNode& node) const;
  std::vector<Binding> translate(const FileNode& node, const std::string& name);
  ResolvedNode resolve(const FileNode& node, std::string_view name) const;
  std::vector<Binding> add_operator(const FileNode& node, ResolvedNode resolved, StandIn stand_in,
                                    std::span<const Binding> inputs, const std::string& name);
  std::vector<Binding> add_stand_in(const FileNode& node, StandIn stand_in,
                                    std::span<const Binding> inputs, const std::string& name);
  std::vector<Binding> call_function(const FileFunction& function, const FileNode& node,
                                     const std::string& name) const;
  std::vector<TensorInfo> declared_outputs(const FileNode& node) const;

  ModelContext& model_;
  Graph& graph_;
  RandomInputs& random_;
  int64_t opset_;
  size_t depth_ = 0;
  /// Within a function: what its layers' names start with, and the call's attributes.
  std::string prefix_;
  std::span<const Attribute> call_attributes_;
  std::unordered_map<std::string_view, Binding> names_;
  std::unordered_map<std::string_view, const Declaration*> declarations_;
};

/// What can be relied on of a declared type and shape. Extents follow from the inputs', so they do
/// not hold once those are replaced.
TensorInfo trusted(const Declaration& declared, const Options& options);

/// `output`, described by `info` until the operator that gives it has its shapes. That is all that
/// is known of it before planning, or if it never runs.
Value as_declared(Value output, const TensorInfo& info, const Declaration& declared);

}  // namespace lamina::onnx
