#pragma once

#include <mutex>
#include <vector>

#include "lamina/backend/backend.h"

namespace lamina {

/// For a backend without `AsyncExecution`: what is held while it compiles or runs anything, in any
/// model and with any options. Null for others.
std::mutex* turn_of(const Backend& backend);

std::vector<Step> compile_in_turn(const Backend& backend, const Region& region);

}  // namespace lamina
