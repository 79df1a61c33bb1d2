#pragma once

#include <span>
#include <vector>

#include <unordered_map>
#include "lamina/backend/backend.h"
#include "runtime/buffer.h"

namespace lamina {

/// A graph's run-time tensors that have been computed and are still needed.
using Values = std::unordered_map<TensorId, Tensor>;

/// Runs a graph one workload or one layer at a time, on inputs of the caller's choosing.
class Stepper {
 public:
  Stepper(const Graph& graph, size_t threads);

  /// A null `workload` is a view, or has only empty outputs.
  std::vector<Tensor> run(const Workload* workload, std::span<const TensorId> inputs,
                          std::span<const TensorId> outputs, const Values& values);
  /// Compiles one layer with nothing to fuse it with, and returns its outputs.
  std::vector<Tensor> run_alone(const Backend& backend, const Node& node, const Values& values);

 private:
  const Graph& graph_;
  std::vector<uint32_t> readers_;
  size_t thread_count_;
  ThreadPool threads_;
  Buffer scratch_;
};

void store(Values& values, std::span<const TensorId> ids, std::span<const Tensor> tensors);

}  // namespace lamina
