#include "api/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "api/builtin_backends.h"
#include "core/checked.h"
#include "core/strings.h"
#include "sdk/table/lamina_side.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(void* library) const { dlclose(library); }
};
using Library = std::unique_ptr<void, Close>;

std::string cannot_load(const std::string& path, std::string_view cause) {
  return fmt::format("cannot load the plug-in '{}': {}", printable(path), printable(cause));
}

/// Absolute, since `dlopen` would look for a bare name among the system's libraries.
std::string locate(const std::string& path) {
  if (path.find('\0') != std::string::npos) {
    throw FileError(cannot_load(path, "the path holds a null byte"));
  }
  std::error_code error;
  const fs::path file = fs::canonical(path, error);
  if (error) throw FileError(cannot_load(path, error.message()));
  if (!fs::is_regular_file(file, error)) throw FileError(cannot_load(path, "it is not a file"));
  return file;
}

BackendFactory read_factory(void* library) {
  const auto entry_point =
      reinterpret_cast<const lamina_table* (*)()>(dlsym(library, "lamina_plugin"));
  if (entry_point == nullptr) {
    throw InvalidArgument("it lacks the symbol lamina_plugin, which LAMINA_PLUGIN defines");
  }
  const lamina_table* plugin = entry_point();
  if (plugin == nullptr) throw InvalidArgument("lamina_plugin returned null");
  if (plugin->version != LAMINA_TABLE_VERSION) {
    throw InvalidArgument(
        fmt::format("it was built for API version {}, but Lamina {} has version {}; rebuild it",
                    plugin->version, version(), int{LAMINA_TABLE_VERSION}));
  }
  return table::factory_behind(*plugin);
}

std::string load_into(Registry& registry, const std::string& path) {
  const std::string file = locate(path);
  Library library(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library) throw FileError(cannot_load(path, dlerror()));
  try {
    BackendFactory factory = read_factory(library.get());
    std::string id = factory.id;
    registry.add(std::move(factory), file);
    // Never closed: models and exceptions that hold its code may outlive the backend's entry.
    static_cast<void>(library.release());
    return id;
  } catch (const std::exception& error) {
    throw InvalidArgument(cannot_load(path, error.what()));
  }
}

/// The entry itself, or a folder's `.so` files in order of name.
std::vector<std::string> files_of(const std::string& entry) {
  if (!entry.starts_with('/')) {
    throw InvalidArgument(cannot_load(entry, "LAMINA_BACKEND_PATH takes only absolute paths"));
  }
  std::error_code error;
  if (!fs::is_directory(entry, error)) return {entry};
  std::vector<std::string> files;
  for (fs::directory_iterator it(entry, error), end; !error && it != end; it.increment(error)) {
    if (it->path().extension() == ".so") files.push_back(it->path());
  }
  if (error) throw FileError(cannot_load(entry, error.message()));
  std::ranges::sort(files);
  return files;
}

}  // namespace

void load_backend_path(Registry& registry) {
  const auto attempt = [&](const std::string& path, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      registry.add_failure({path, error.what()});
    }
  };
  const char* const variable = secure_getenv("LAMINA_BACKEND_PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string entry(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    std::vector<std::string> files;
    if (!entry.empty()) attempt(entry, [&] { files = files_of(entry); });
    for (const std::string& file : files) attempt(file, [&] { load_into(registry, file); });
  }
}

std::string load_plugin(const std::string& path) { return load_into(registry(), path); }

std::string plugin_file(std::string_view backend) { return registry().plugin_file(backend); }

std::vector<PluginFailure> plugin_failures() { return registry().failures(); }

}  // namespace lamina
