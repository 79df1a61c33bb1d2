#pragma once

#include <span>
#include <string>

#include "plan/context.h"
#include "sdk/registry.h"

namespace lamina {

/// The process's one registry. The built-in backends are named here rather than registering
/// themselves, so that static linking keeps them.
Registry& registry();

/// Starts a registered backend, or records why it cannot start.
ListedBackend start_backend(const std::string& id, std::span<const Setting> options);

}  // namespace lamina
