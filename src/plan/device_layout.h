#pragma once

#include <map>
#include <utility>
#include <vector>

#include "plan/plan.h"

namespace lamina {

/// Shares each device's buffers among the tensors that are never needed there together. They stay
/// separate allocations, since a device may allow none larger than a part of its memory.
class DeviceLayout {
 public:
  explicit DeviceLayout(const Graph& graph) : graph_(graph) {}

  /// First, for all steps in order. Returns whether the tensor is new to that backend.
  bool use(TensorId tensor, uint32_t backend, size_t step);

  /// Then, again in order: the index of its device tensor, and whether that has just got its slot.
  std::pair<size_t, bool> place(TensorId tensor, uint32_t backend);
  void release_after(size_t step);

  DeviceTensor& operator[](size_t index) { return tensors_[index]; }
  std::vector<DeviceTensor> take_tensors() { return std::move(tensors_); }

 private:
  struct Use {
    size_t last_step = 0;
    std::optional<size_t> index{};
  };
  struct Slots {
    /// The largest tensor that each has had.
    std::vector<size_t> bytes;
    /// By that size.
    std::multimap<size_t, size_t> free;
  };

  const Graph& graph_;
  std::map<std::pair<TensorId, uint32_t>, Use> uses_;
  std::vector<DeviceTensor> tensors_;
  /// By the last step that needs them.
  std::multimap<size_t, size_t> live_;
  /// By backend.
  std::map<uint32_t, Slots> slots_;
};

}  // namespace lamina
