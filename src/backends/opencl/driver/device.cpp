#include "opencl/driver/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/strings.h"
#include "lamina/error.h"

namespace lamina::opencl {
namespace {

/// Calls a `clGet...IDs` function. Its way of saying that there are none is to fail.
template <class Id, class Function, class... Arguments>
std::vector<Id> list(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  check(function(arguments..., count, ids.data(), nullptr), "listing the devices");
  return ids;
}

std::vector<cl_device_id> all_devices() {
  const Api& api = cl();
  // Drivers start here, and some cannot do so on two threads at once.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : list<cl_platform_id>(api.GetPlatformIDs)) {
    const auto own = list<cl_device_id>(api.GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
    devices.insert(devices.end(), own.begin(), own.end());
  }
  if (devices.empty()) throw BackendError("no OpenCL driver has a device");
  return devices;
}

bool is_gpu(cl_device_id device) {
  const auto type = query<cl_device_type>(cl().GetDeviceInfo, device, CL_DEVICE_TYPE);
  return (type & CL_DEVICE_TYPE_GPU) != 0;
}

/// GPUs come first.
std::vector<cl_device_id> matching_devices(const std::string& choice) {
  // A single digit is in most names, so it never counts as part of one.
  const bool is_number = choice.size() == 1 && choice[0] >= '0' && choice[0] <= '9';
  std::vector<cl_device_id> matches;
  std::vector<std::string> known;
  for (cl_device_id device : all_devices()) {
    const std::string name = name_of(device);
    if (is_number ? choice == std::to_string(known.size()) : name.find(choice) != std::string::npos)
      matches.push_back(device);
    known.push_back(fmt::format("{} ({})", known.size(), name));
  }
  if (matches.empty()) {
    throw InvalidArgument(
        fmt::format("GpuAcc's Device is {}; the devices are {}", quote(choice), join(known)));
  }
  std::ranges::stable_partition(matches, is_gpu);
  return matches;
}

}  // namespace

Device Device::open(const std::string& choice) {
  std::vector<std::string> reasons;
  for (cl_device_id device : matching_devices(choice)) {
    try {
      return Device(device);
    } catch (const BackendError& error) {
      reasons.emplace_back(error.what());
    }
  }
  throw BackendError(join(reasons));
}

Device::Device(cl_device_id id)
    : id_(id),
      traits_(traits_of(id)),
      budget_(&Budget::of(id, traits_.memory_bytes)),
      context_(create("opening device " + quote(traits_.name), cl().CreateContext, nullptr, 1U,
                      &id_, nullptr, nullptr)) {}

Buffer Device::allocate(size_t bytes) const {
  Budget::Claim claim = budget_->claim(Budget::Use::Session, bytes + kSlackBytes);
  return {std::move(claim),
          create(fmt::format("allocating {} bytes on the device", bytes), cl().CreateBuffer,
                 context(), CL_MEM_READ_WRITE, bytes + kSlackBytes, nullptr),
          bytes};
}

Buffer Device::upload(std::span<const std::byte> bytes) const {
  Budget::Claim claim = budget_->claim(Budget::Use::Constant, bytes.size() + kSlackBytes);
  std::vector<std::byte> padded(bytes.size() + kSlackBytes);
  std::ranges::copy(bytes, padded.begin());
  return {std::move(claim),
          create(fmt::format("uploading {} bytes to the device", bytes.size()), cl().CreateBuffer,
                 context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, padded.size(), padded.data()),
          bytes.size()};
}

std::optional<Buffer> Device::import(const SharedMemory& shared) const {
  const size_t alignment = traits_.import_alignment;
  if (alignment == 0 || reinterpret_cast<uintptr_t>(shared.address) % alignment != 0)
    return std::nullopt;
  Handle<cl_mem> memory(cl().CreateBuffer(context(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                          shared.bytes, shared.address, nullptr));
  if (!memory) return std::nullopt;
  return Buffer{{}, std::move(memory), shared.bytes};
}

}  // namespace lamina::opencl
