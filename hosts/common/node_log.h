#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "common/host_options.h"

namespace lamina::hosts {

/// Who got each node of one of a host's graphs, and why.
class NodeLog {
 public:
  /// `type` is the host's name for the operator. Partitions count from 0.
  void taken(std::string type, std::string name, size_t partition);
  void left(std::string type, std::string name, std::string reason);

  /// A summary, and a line for each node in the order in which they were added.
  std::string text() const;
  /// Prints that to the standard error if `explain` is set. Then, if a node was left although
  /// `fallback` is off, throws UnsupportedModel.
  void conclude(const HostOptions& options) const;

 private:
  struct Entry {
    std::string type;
    std::string name;
    std::optional<size_t> partition;
    std::string reason;

    std::string text() const;
  };

  std::vector<Entry> entries_;
};

}  // namespace lamina::hosts
