#include "core/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

namespace lamina {
namespace {

constexpr int64_t kNoLimit = INT_MAX;

/// For one group alone. Without a limit, version 2 says "max" and version 1 says -1.
int64_t cores_allowed(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream both(folder + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ((quota - 1) / period) + 1 : kNoLimit;
}

/// A group is bound by those above it too. In a container, only the topmost may be there.
int64_t cores_allowed(const std::string& mount, std::string group) {
  int64_t cores = cores_allowed(mount);
  for (; group.size() > 1 && group.starts_with('/'); group.erase(group.rfind('/'))) {
    cores = std::min(cores, cores_allowed(mount + group));
  }
  return cores;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::ifstream groups(root + "/proc/self/cgroup");
  int64_t cores = kNoLimit;
  std::string controllers;
  std::string group;
  // Each line is "number:controllers:group". Version 2 names no controllers.
  while (groups.ignore(INT_MAX, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty() || ("," + controllers + ",").find(",cpu,") != std::string::npos) {
      const char* mount = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
      cores = std::min(cores, cores_allowed(root + mount, group));
    }
  }
  return cores < kNoLimit ? std::optional(static_cast<int>(cores)) : std::nullopt;
}

}  // namespace lamina
