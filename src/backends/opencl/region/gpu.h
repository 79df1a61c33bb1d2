#pragma once

#include <string>

#include "opencl/driver/device.h"
#include "opencl/driver/programs.h"
#include "opencl/region/tuner.h"

namespace lamina::opencl {

/// What a backend's workloads and sessions share, and keep alive.
struct Gpu {
  Gpu(const std::string& device_choice, const std::string& cache_directory, bool tunes)
      : device(Device::open(device_choice)),
        programs(device, cache_directory),
        tuner(device, programs, cache_directory, tunes) {}

  const Device device;
  Programs programs;
  Tuner tuner;
};

}  // namespace lamina::opencl
