#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "api/objects.h"
#include "lamina/backend/backend.h"
#include "lamina/options.h"
#include "lamina/support.h"
#include "lamina/text.h"

struct ANeuralNetworksDevice {
  std::string backend;
  std::string name;
  std::string version;
  int32_t type;
  /// By the backend's own estimate.
  double seconds_per_operation;
};

namespace lamina::nnapi {
namespace {

int32_t type_of(const std::string& backend) {
  if (backend.starts_with("Cpu")) return ANEURALNETWORKS_DEVICE_CPU;
  return backend.starts_with("Gpu") ? ANEURALNETWORKS_DEVICE_GPU : ANEURALNETWORKS_DEVICE_OTHER;
}

std::vector<ANeuralNetworksDevice> find_devices() {
  std::vector<ANeuralNetworksDevice> found;
  for (const std::string& id : backend_ids()) {
    if (const LayerSupport backend(id); backend.is_available()) {
      found.push_back({id, "lamina-" + id, std::string(version()), type_of(id),
                       create_backend(id)->costs().seconds_per_operation});
    } else {
      log(backend.reason());
    }
  }
  return found;
}

/// Backends start only once a program asks for the list, which lasts as long as the process.
std::vector<ANeuralNetworksDevice>& all_devices() {
  static auto* const devices = new std::vector(find_devices());
  return *devices;
}

std::vector<std::string> registered(std::vector<std::string> backends) {
  const std::vector<std::string> known = backend_ids();
  std::erase_if(backends, [&](const std::string& id) {
    const bool is_missing = std::ranges::count(known, id) == 0;
    if (is_missing) log(fmt::format("backend {} is not registered", id));
    return is_missing;
  });
  return backends;
}

}  // namespace

std::vector<std::string> backends_of(const ANeuralNetworksDevice* const* devices, uint32_t count) {
  require_data(count > 0, "the list of devices is empty");
  const auto listed = require_entries(devices, count);
  // The list is a set, from which Android gives each operation to the fastest.
  std::vector fastest_first(listed.begin(), listed.end());
  std::ranges::sort(fastest_first, {}, [](const ANeuralNetworksDevice* device) {
    return std::tie(device->seconds_per_operation, device->backend);
  });
  std::vector<std::string> backends;
  for (const ANeuralNetworksDevice* device : fastest_first) {
    require_data(std::ranges::count(backends, device->backend) == 0, "a device is listed twice");
    backends.push_back(device->backend);
  }
  return registered(std::move(backends));
}

std::vector<std::string> default_backends() {
  const char* setting = secure_getenv("LAMINA_NNAPI_BACKENDS");
  if (setting == nullptr || *setting == '\0') return registered(Options().backends);
  std::vector<std::string> backends(1);
  for (const char letter : std::string_view(setting)) {
    letter == ',' ? void(backends.emplace_back()) : backends.back().push_back(letter);
  }
  return registered(std::move(backends));
}

}  // namespace lamina::nnapi

using namespace lamina::nnapi;

int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  return guarded([&] {
    require_pointers(count);
    *count = static_cast<uint32_t>(all_devices().size());
  });
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device) {
  return guarded([&] {
    require_pointers(device);
    *device = &at(all_devices(), index, "device");
  });
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return guarded([&] {
    require_pointers(device, name);
    *name = device->name.c_str();
  });
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return guarded([&] {
    require_pointers(device, version);
    *version = device->version.c_str();
  });
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return guarded([&] {
    require_pointers(device, type);
    *type = device->type;
  });
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  return guarded([&] {
    require_pointers(device, level);
    *level = ANEURALNETWORKS_FEATURE_LEVEL_4;
  });
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  return guarded([&] { require_pointers(device); });
}
