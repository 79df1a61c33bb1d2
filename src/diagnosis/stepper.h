#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/buffer.h"
#include "sdk/device_link.h"

namespace lamina {

/// A graph's run-time tensors that have been computed and are still needed.
using Values = std::unordered_map<TensorId, Tensor>;

/// Runs a graph a workload or a few layers at a time, on inputs of the caller's choosing.
class Stepper {
 public:
  Stepper(const Graph& graph, size_t threads);

  /// A null `workload` is a view, or has only empty outputs.
  std::vector<Tensor> run(const Backend& backend, const Workload* workload,
                          std::span<const TensorId> inputs, std::span<const TensorId> outputs,
                          const Values& values);
  /// Compiles these layers as if there were no others, and returns the `outputs` among their
  /// results.
  std::vector<Tensor> run_alone(const Backend& backend, std::span<const size_t> nodes,
                                std::span<const TensorId> outputs, const Values& values);

 private:
  std::vector<Tensor> run(const Graph& graph, const Backend& backend, const Workload* workload,
                          std::span<const TensorId> inputs, std::span<const TensorId> outputs,
                          const Values& values);
  void run_on_device(DeviceLink& link, const Workload& workload, std::span<const Tensor> inputs,
                     std::span<Tensor> outputs);

  const Graph& graph_;
  ThreadPool threads_;
  Buffer scratch_;
  WeightCache weights_;
  /// Keeps their packed weights for the next layers, which may be nearly the same.
  std::vector<Step> last_steps_;
  std::unordered_map<const Backend*, std::shared_ptr<DeviceLink>> links_;
};

void store(Values& values, std::span<const TensorId> ids, std::span<const Tensor> tensors);

}  // namespace lamina
