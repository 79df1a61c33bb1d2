#pragma once

#include <vector>

#include "core/topology.h"

namespace lamina::test {

/// Some cores of one design, with the files in which Linux describes them.
struct Cluster {
  int cores;
  int hardware_threads = 1;
  int capacity = 0;   ///< 0 for no file.
  int kilohertz = 0;  ///< Likewise.
  bool is_atom = false;
};

/// Processors are numbered through the clusters in order, with a core's own side by side.
Topology mocked_machine(const std::vector<Cluster>& clusters);

/// Four Cortex-A55, and then four Cortex-A76.
inline Topology rk3588() { return mocked_machine({{4, 1, 414}, {4, 1, 1024}}); }

}  // namespace lamina::test
