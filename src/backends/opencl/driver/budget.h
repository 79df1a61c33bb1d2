#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "opencl/driver/api.h"

namespace lamina::opencl {

/// Counts what the process holds of one device's memory. Drivers allocate lazily, so they would
/// tell of a shortage only at some later launch. Safe to use from any thread.
class Budget {
 public:
  enum class Use : uint8_t {
    /// Must leave room for the largest promise. Sessions do not count, since they can make room.
    Constant,
    /// What a planned region will need in order to run. Only the largest counts, since a session's
    /// regions share their buffers.
    Promise,
    /// A session's buffer.
    Session
  };

  struct Refund {
    Use use;
    size_t bytes;
    void operator()(Budget* budget) const;
  };
  using Claim = std::unique_ptr<Budget, Refund>;

  /// It lasts as long as the process.
  static Budget& of(cl_device_id device, size_t memory_bytes);
  explicit Budget(size_t limit) : limit_(limit) {}

  /// Throws OutOfMemory if there is no room.
  Claim claim(Use use, size_t bytes);

 private:
  size_t limit_;
  std::mutex mutex_;
  size_t constant_bytes_ = 0;
  size_t session_bytes_ = 0;
  std::multiset<size_t> promises_{0};
};

}  // namespace lamina::opencl
