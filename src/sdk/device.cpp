#include "lamina/backend/device.h"

#include "lamina/error.h"

namespace lamina {
namespace {

[[noreturn]] void lacks_memory() {
  throw RunError("a workload uses device memory, but its backend's DeviceContext has none");
}

}  // namespace

DeviceBuffer::~DeviceBuffer() = default;

DeviceContext::~DeviceContext() = default;

std::unique_ptr<DeviceBuffer> DeviceContext::allocate(size_t /*bytes*/) { lacks_memory(); }

void DeviceContext::upload(DeviceBuffer& /*to*/, const void* /*from*/, size_t /*bytes*/) {
  lacks_memory();
}

void DeviceContext::download(void* /*to*/, const DeviceBuffer& /*from*/, size_t /*bytes*/) {
  lacks_memory();
}

std::unique_ptr<DeviceBuffer> DeviceContext::import(const SharedMemory& /*memory*/) {
  return nullptr;
}

void DeviceContext::abandon() noexcept {
  try {
    wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first failure is the one to report.
  }
}

}  // namespace lamina
