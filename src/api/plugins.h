#pragma once

#include "sdk/registry.h"

namespace lamina {

/// Loads the plug-ins that LAMINA_BACKEND_PATH names. One that fails is noted in the registry.
void load_backend_path(Registry& registry);

}  // namespace lamina
