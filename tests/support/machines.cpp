#include "support/machines.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace lamina::test {

Topology mocked_machine(const std::vector<Cluster>& clusters) {
  const std::filesystem::path root =
      fmt::format("{}lamina-machine-{}", testing::TempDir(), getpid());
  const auto write = [&](const std::string& name, const auto& value) {
    const std::filesystem::path path = root / "sys/devices" / name;
    create_directories(path.parent_path());
    std::ofstream(path) << value << '\n';
  };
  int processor = 0;
  for (const Cluster& cluster : clusters) {
    const int end = processor + cluster.cores * cluster.hardware_threads;
    if (cluster.is_atom) write("cpu_atom/cpus", fmt::format("{}-{}", processor, end - 1));
    for (; processor < end; ++processor) {
      const std::string own = fmt::format("system/cpu/cpu{}/", processor);
      const int last =
          end - 1 - (end - 1 - processor) / cluster.hardware_threads * cluster.hardware_threads;
      write(own + "topology/thread_siblings_list", cluster.hardware_threads == 1
                                                       ? std::to_string(last)
                                                       : fmt::format("{},{}", last - 1, last));
      if (cluster.capacity > 0) write(own + "cpu_capacity", cluster.capacity);
      if (cluster.kilohertz > 0) write(own + "cpufreq/cpuinfo_max_freq", cluster.kilohertz);
    }
  }
  write("system/cpu/online", fmt::format("0-{}", processor - 1));
  Topology machine = Topology::read(root);
  remove_all(root);
  return machine;
}

}  // namespace lamina::test
