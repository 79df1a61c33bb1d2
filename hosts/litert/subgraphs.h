#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "host_graph.h"

namespace lamina::litert {

/// A subgraph that a loop, a branch or another such node calls.
struct Callee {
  HostGraph graph;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

/// The other subgraphs of a model. The host shows their nodes, but not their inputs and outputs.
/// Those come from the model's file, if it can be found and agrees with the host.
class Subgraphs {
 public:
  explicit Subgraphs(abi::Context& caller) : caller_(caller) {}

  /// Null if it cannot be read.
  const Callee* find(int32_t index);

 private:
  std::optional<Callee> read(int32_t index);

  abi::Context& caller_;
  const schema::Model* file_ = nullptr;
  std::map<int32_t, std::optional<Callee>> known_;
};

}  // namespace lamina::litert
