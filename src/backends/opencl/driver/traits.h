#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "opencl/driver/api.h"
#include "opencl/kernels/arguments.h"

namespace lamina::opencl {

/// What a buffer has after its bytes, so that a kernel may load a vector from the last element.
inline constexpr size_t kSlackBytes = kTileChannels * sizeof(float);

struct DeviceTraits {
  std::string name;
  /// Whatever a compiled program depends on: the device, its driver and their versions.
  std::string identity;
  /// The most work-items along the first axis of a work-group.
  size_t largest_group;
  /// The most elements in a tensor.
  int64_t most_elements;
  size_t memory_bytes;
  size_t local_bytes;
  /// If not, local memory is ordinary memory, as on a CPU or a Mali, and staging in it is a loss.
  bool has_local_memory;
  int64_t compute_units;
  /// What the host's memory must be aligned to for use where it lies; 0 if it cannot be used.
  size_t import_alignment;
  bool has_halves;
  bool has_dot_product;

  /// About as many work-items as it takes to keep the device busy while some wait for memory.
  int64_t resident_items() const { return compute_units * 1024; }
};

std::string name_of(cl_device_id device);
/// Throws BackendError, with what is missing, if the device cannot run the kernels.
DeviceTraits traits_of(cl_device_id device);

}  // namespace lamina::opencl
