#pragma once

// A graph of ONNX Runtime's as plain values. They last only for the call that offered it.

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host.h"

namespace lamina::ort {

/// The numbers of `TensorProto.DataType` that the provider itself has to know.
enum class Element : int32_t {
  Unknown = -1,
  Float32 = 1,
  String = 8,
  Float16 = 10,
  Float64 = 11,
  UInt64 = 13,
  BFloat16 = 16
};

/// Refers to the host's memory.
struct HostTensor {
  Element type{};
  std::span<const int64_t> extents;
  /// Strings have none.
  std::span<const std::byte> bytes;
  /// Keeps an attribute's bytes.
  std::shared_ptr<abi::Value> owner;
};

HostTensor view_tensor(const Host& host, const abi::Value* value);

struct HostValue {
  std::string name;
  abi::ValueKind kind{};
  Element type{};
  /// Nothing if the rank is unknown. A free extent is negative.
  std::optional<std::vector<int64_t>> extents{};
  std::vector<std::string> axis_names{};
  std::optional<HostTensor> initializer{};
  /// An initializer that is not constant is the default of an input.
  bool is_constant = false;
  /// Whether it is an initializer that the host could not show.
  bool is_hidden = false;

  // As indices of the graph's nodes:
  std::optional<size_t> producer{};
  std::vector<size_t> readers{};
  bool is_graph_output = false;
};

struct HostGraph;

struct HostAttribute {
  std::string name;
  abi::AttributeKind kind{};
  /// A single value is a list of one.
  std::vector<int64_t> integers{};
  std::vector<float> reals{};
  std::vector<std::string> texts{};
  HostTensor tensor{};
  std::shared_ptr<const HostGraph> graph{};
};

struct HostNode {
  const abi::Node* handle = nullptr;
  /// Its name, or else its first output's.
  std::string name{};
  /// Empty for ONNX's own operators.
  std::string domain{};
  std::string op_type{};
  /// Null where one is left out.
  std::vector<const HostValue*> inputs{};
  std::vector<const HostValue*> outputs{};
  /// Its inputs, and what its subgraphs take from around them.
  std::vector<const HostValue*> reads{};
  std::vector<HostAttribute> attributes{};
  /// The provider that has taken it already, if any.
  std::string provider{};
  /// Why the host cannot hand it over; usually empty.
  std::string obstacle{};

  /// `qualified` has the domain, unless that is ONNX's own: "Conv", "com.microsoft.QGemm".
  std::string qualified() const { return domain.empty() ? op_type : domain + "." + op_type; }
  const HostValue* input(size_t slot) const {
    return slot < inputs.size() ? inputs[slot] : nullptr;
  }
  const HostAttribute* attribute(std::string_view wanted) const;
  int64_t integer(std::string_view wanted, int64_t fallback) const;
  std::string_view text(std::string_view wanted) const;
};

struct HostGraph {
  HostGraph() = default;
  HostGraph(const HostGraph&) = delete;
  HostGraph& operator=(const HostGraph&) = delete;

  /// The version of ONNX's own operators.
  int64_t opset = 0;
  std::deque<HostValue> values;
  /// In an order in which they can run.
  std::vector<HostNode> nodes;
  std::vector<const HostValue*> inputs;
  std::vector<const HostValue*> outputs;
};

std::shared_ptr<const HostGraph> read_host_graph(const Host& host, const abi::Graph* graph);
/// A graph of just the branch or loop that holds the subgraph.
std::shared_ptr<const HostGraph> read_parent_node(const Host& host, const abi::Graph* subgraph);

}  // namespace lamina::ort
