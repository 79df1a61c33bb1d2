#pragma once

// Backends in shared libraries. See docs/writing-a-backend.md.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/export.h"
#include "lamina/text.h"

namespace lamina {

/// Loads a plug-in for the rest of the process, registers its backend and returns the id. A path
/// without a folder is a file in the working directory. Loading the same file again does nothing.
/// Throws FileError if the library cannot be loaded, and InvalidArgument if it is not a plug-in for
/// this Lamina or its id is taken.
LAMINA_API std::string load_plugin(const std::string& path);

/// The absolute path of the plug-in that a backend came from; empty if there is none.
LAMINA_API std::string plugin_file(std::string_view backend);

struct PluginFailure {
  std::string path;
  /// A sentence that names the path and the cause.
  std::string message;
};

/// What could not be loaded from LAMINA_BACKEND_PATH, which is read once, on the first use of any
/// backend.
LAMINA_API std::vector<PluginFailure> plugin_failures();

/// Raised with every release that changes the layout or meaning of anything in the headers.
inline constexpr uint32_t kPluginApiVersion = 2;

/// What a plug-in's entry point, `lamina_plugin`, returns.
struct Plugin {
  /// Comes first in every version. Nothing else is read unless it matches.
  uint32_t api_version;
  /// `version` of the Lamina that the plug-in is linked to, which must be the very one loading it.
  std::string_view (*library_version)();
  BackendFactory (*factory)();
};

}  // namespace lamina

/// Defines a plug-in's entry point. `factory` is a function that returns a `BackendFactory`.
#define LAMINA_PLUGIN(factory)                                                                     \
  extern "C" LAMINA_API const ::lamina::Plugin* lamina_plugin() {                                  \
    static const ::lamina::Plugin plugin{::lamina::kPluginApiVersion, ::lamina::version, factory}; \
    return &plugin;                                                                                \
  }
