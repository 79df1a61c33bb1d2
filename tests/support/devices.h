#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "lamina/backend/backend.h"

namespace lamina::test {

/// A backend that takes what CpuRef does and `takes` allows. It is registered while it lives.
class ChoosyBackend {
 public:
  using Choice = std::function<bool(const Operation&)>;
  /// Replaces CpuRef's steps for a region.
  using Compile = std::function<std::vector<Step>(const Region&, const Backend& reference)>;
  using Open = std::function<std::unique_ptr<DeviceContext>()>;

  ChoosyBackend(std::string id, Choice takes, Compile compile = {}, Open open = {},
                const StandardCapabilities& capabilities = {.non_const_weights = true},
                const Costs& costs = {});
  ChoosyBackend(const ChoosyBackend&) = delete;
  ChoosyBackend& operator=(const ChoosyBackend&) = delete;
  ~ChoosyBackend();

 private:
  std::string id_;
};

/// One workload that runs the region's layers, and shows each result to `spoil` first.
Step as_one_program(const Region& region, const Backend& reference,
                    std::function<void(size_t layer, Tensor& result)> spoil = {});

struct DeviceLog {
  std::atomic<int> opened = 0;
  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  std::atomic<int> waits = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> imports = 0;
  std::atomic<size_t> bytes_in_use = 0;
  size_t capacity = SIZE_MAX;
  /// Called before each piece of queued work.
  std::function<void()> before_work;
};

/// Has memory of its own and a step for each layer, and does nothing until it is waited for.
class MockDevice : public ChoosyBackend {
 public:
  MockDevice(const std::string& id, DeviceLog& log, Choice takes,
             const StandardCapabilities& capabilities = {.non_const_weights = true});
};

}  // namespace lamina::test
