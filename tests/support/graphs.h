#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/session.h"

namespace lamina::test {

Tensor floats(const Shape& shape, const std::vector<float>& values);
/// Seeded values in [-1, 1).
Tensor random_floats(const Shape& shape, unsigned seed);

Options on(std::vector<std::string> backends);

/// The real values of the graph's first output.
std::vector<double> run(const Graph& graph, const std::vector<Tensor>& inputs,
                        const Options& options = {});

/// The type of each layer in the plan, in order.
std::vector<std::string> layer_types(const Report& report);

/// Registered while it lives. Its kernels are CpuRef's, behind rules of the test's choosing.
class MockBackend {
 public:
  struct Row {
    const LayerType& layer;
    std::vector<Rule> rules{};
    /// Called whenever the row builds a workload.
    std::function<void(KernelContext&)> on_build{};
    /// Called after each run of such a workload.
    std::function<void(const RunContext&)> after_run{};
  };

  MockBackend(std::string id, const std::vector<Row>& rows,
              const StandardCapabilities& capabilities = {.non_const_weights = true},
              const Costs& costs = {});
  MockBackend(const MockBackend&) = delete;
  MockBackend& operator=(const MockBackend&) = delete;
  ~MockBackend();

 private:
  std::string id_;
};

}  // namespace lamina::test
