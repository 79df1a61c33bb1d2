#include "plan/device_layout.h"

#include <algorithm>

namespace lamina {

bool DeviceLayout::use(TensorId tensor, uint32_t backend, size_t step) {
  return uses_.insert_or_assign({tensor, backend}, Use{step}).second;
}

std::pair<size_t, bool> DeviceLayout::place(TensorId tensor, uint32_t backend) {
  Use& use = uses_.at({tensor, backend});
  if (use.index) return {*use.index, false};
  Slots& slots = slots_[backend];
  const size_t bytes = graph_.info(tensor).bytes();
  size_t slot = slots.bytes.size();
  if (slots.free.empty()) {
    slots.bytes.push_back(0);
  } else {
    // The smallest that it fits, or else the one that has to grow least.
    auto best = slots.free.lower_bound(bytes);
    if (best == slots.free.end()) --best;
    slot = slots.free.extract(best).mapped();
  }
  slots.bytes[slot] = std::max(slots.bytes[slot], bytes);
  use.index = tensors_.size();
  live_.emplace(use.last_step, tensors_.size());
  tensors_.push_back({tensor, backend, slot});
  return {*use.index, true};
}

void DeviceLayout::release_after(size_t step) {
  while (!live_.empty() && live_.begin()->first <= step) {
    const DeviceTensor& done = tensors_[live_.extract(live_.begin()).mapped()];
    Slots& slots = slots_[done.backend];
    slots.free.emplace(slots.bytes[done.slot], done.slot);
  }
}

}  // namespace lamina
