#include "api/builtin_backends.h"

#include <utility>

#include "api/plugins.h"
#include "core/checked.h"
#include "cpu/cpu_backend.h"
#include "opencl/opencl_backend.h"
#include "reference/reference_backend.h"

namespace lamina {

Registry& registry() {
  // Never destroyed, so that other threads and static objects can use it while the process exits.
  static Registry* const instance = [] {
    auto* made = new Registry;
    made->add(cpu_backend_factory());
    made->add(reference::factory());
    made->add(opencl::factory());
    return made;
  }();
  // A plug-in may come back here while it loads, and must not wait for itself.
  thread_local bool has_asked = false;
  static std::once_flag searched;
  if (!std::exchange(has_asked, true)) std::call_once(searched, load_backend_path, *instance);
  return *instance;
}

ListedBackend start_backend(const std::string& id, std::span<const Setting> options) {
  try {
    return {id, registry().create(id, options)};
  } catch (const BackendError& error) {
    return {id, nullptr, fmt::format("{} is not available: {}", id, error.what())};
  }
}

void register_backend(BackendFactory factory) { registry().add(std::move(factory)); }

std::shared_ptr<const Backend> create_backend(std::string_view id,
                                              std::span<const Setting> options) {
  return registry().create(id, options);
}

void unregister_backend(std::string_view id) { registry().remove(id); }

}  // namespace lamina
