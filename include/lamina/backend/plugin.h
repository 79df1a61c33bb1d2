#pragma once

// Backends in shared libraries. See docs/writing-a-backend.md.

#include <string>
#include <string_view>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/backend/table.h"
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

/// The C functions through which Lamina uses the backend that `factory` describes.
LAMINA_API lamina_table plugin_table(BackendFactory (*factory)());

}  // namespace lamina

/// Defines a plug-in's entry point. `factory` is a function that returns a `BackendFactory`.
#define LAMINA_PLUGIN(factory)                                         \
  extern "C" LAMINA_API const lamina_table* lamina_plugin() {          \
    static const lamina_table table = ::lamina::plugin_table(factory); \
    return &table;                                                     \
  }
