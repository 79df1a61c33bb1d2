#pragma once

#include <optional>
#include <string>

namespace lamina {

/// How many cores' worth of time, rounded up, the process's control groups allow it, as
/// `docker run --cpus` sets; nothing if they set no limit. `root` stands before the system's paths.
std::optional<int> cpu_quota(const std::string& root = {});

}  // namespace lamina
