#pragma once

#include <mutex>
#include <vector>

#include "lamina/backend/backend.h"

namespace lamina {

using Turn = std::unique_lock<std::timed_mutex>;

/// For a backend without `AsyncExecution`: what is held while it compiles or runs anything, in any
/// model and with any options. Empty for others. A timeout or an interrupt ends the wait for it.
[[nodiscard]] Turn wait_for_turn(const Backend& backend);

std::vector<Step> compile_in_turn(const Backend& backend, const Region& region);

}  // namespace lamina
