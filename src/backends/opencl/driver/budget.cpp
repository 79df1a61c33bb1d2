#include "opencl/driver/budget.h"

#include <fmt/core.h>

#include <map>

#include "lamina/error.h"

namespace lamina::opencl {

Budget& Budget::of(cl_device_id device, size_t memory_bytes) {
  static std::mutex mutex;
  // Never destroyed, since a model may outlive any static object.
  static auto& budgets = *new std::map<std::pair<cl_device_id, size_t>, Budget>;
  const std::scoped_lock lock(mutex);
  // An eighth is left for the driver's programs and queues.
  return budgets.try_emplace({device, memory_bytes}, memory_bytes / 8 * 7).first->second;
}

Budget::Claim Budget::claim(Use use, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const size_t taken = constant_bytes_ + (use == Use::Constant  ? *promises_.rbegin()
                                          : use == Use::Session ? session_bytes_
                                                                : 0);
  if (taken + bytes > limit_) {
    throw OutOfMemory(fmt::format(
        "the device has no room for {} bytes of {}: {} of the {} that GpuAcc may use are taken",
        bytes, use == Use::Constant ? "constants" : "tensors", taken, limit_));
  }
  if (use == Use::Promise) {
    promises_.insert(bytes);
  } else {
    (use == Use::Constant ? constant_bytes_ : session_bytes_) += bytes;
  }
  return {this, Refund{use, bytes}};
}

void Budget::Refund::operator()(Budget* budget) const {
  const std::scoped_lock lock(budget->mutex_);
  if (use == Use::Promise) {
    budget->promises_.erase(budget->promises_.find(bytes));
  } else {
    (use == Use::Constant ? budget->constant_bytes_ : budget->session_bytes_) -= bytes;
  }
}

}  // namespace lamina::opencl
