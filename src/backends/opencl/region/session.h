#pragma once

#include <memory>

#include "lamina/backend/workload.h"
#include "opencl/region/gpu.h"
#include "opencl/region/recipe.h"

namespace lamina::opencl {

/// One session's queue, and the scratch buffers that all its regions share.
std::unique_ptr<DeviceContext> open_session(std::shared_ptr<Gpu> gpu);

/// A workload that queues the recipe in such a session. Builds its programs, or throws
/// BackendError. Throws OutOfMemory if a run could not fit beside the constants on the device.
std::unique_ptr<Workload> make_region_workload(std::shared_ptr<Gpu> gpu, Recipe recipe);

}  // namespace lamina::opencl
