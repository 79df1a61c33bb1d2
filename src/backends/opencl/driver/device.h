#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "lamina/backend/device.h"
#include "opencl/driver/api.h"
#include "opencl/driver/budget.h"
#include "opencl/driver/traits.h"

namespace lamina::opencl {

struct Buffer {
  Budget::Claim claim;
  Handle<cl_mem> memory;
  size_t bytes = 0;

  /// The caller's own memory costs the device nothing, and has no slack.
  bool is_imported() const { return !claim; }
};

/// One OpenCL device and a context on it. Safe to use from any thread.
class Device {
 public:
  /// `choice` is a device's number or part of its name, or empty for any. Of those that it matches,
  /// this opens the first usable GPU, or else the first usable device. Throws BackendError if none
  /// is usable, and InvalidArgument if the choice matches none.
  static Device open(const std::string& choice);

  cl_device_id id() const { return id_; }
  cl_context context() const { return context_.get(); }
  const DeviceTraits& traits() const { return traits_; }
  Budget& budget() const { return *budget_; }

  /// For a session and for a constant. Both add slack, and throw OutOfMemory if there is no room.
  Buffer allocate(size_t bytes) const;
  Buffer upload(std::span<const std::byte> bytes) const;
  /// Nothing if the device cannot use the memory where it lies.
  std::optional<Buffer> import(const SharedMemory& shared) const;

 private:
  explicit Device(cl_device_id id);

  cl_device_id id_;
  DeviceTraits traits_;
  Budget* budget_;
  Handle<cl_context> context_;
};

}  // namespace lamina::opencl
