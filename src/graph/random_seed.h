#pragma once

#include <string_view>

namespace lamina {

/// The name of a uint64 scalar among a graph's state variables that seeds its random numbers. While
/// it is zero, a session gives each run a number from the system in its place. So nothing that a
/// fork or a copy of the state hands on makes two sessions draw alike, unless a caller has set it.
inline constexpr std::string_view kRandomSeedState = "lamina.random_seed";

}  // namespace lamina
