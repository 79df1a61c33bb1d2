#include "common/node_log.h"

#include <fmt/core.h>

#include <cstdio>
#include <set>

#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina::hosts {

void NodeLog::taken(std::string type, std::string name, size_t partition) {
  entries_.push_back({std::move(type), std::move(name), partition, {}});
}

void NodeLog::left(std::string type, std::string name, std::string reason) {
  entries_.push_back({std::move(type), std::move(name), std::nullopt, std::move(reason)});
}

std::string NodeLog::Entry::text() const {
  const std::string node = fmt::format("{} {}", printable(type), quote(name));
  return partition ? fmt::format("{} runs in partition {}", node, *partition)
                   : fmt::format("{} stays with the host: {}", node, printable(reason));
}

std::string NodeLog::text() const {
  std::string lines;
  std::set<size_t> partitions;
  size_t count = 0;
  for (const Entry& entry : entries_) {
    lines += fmt::format("lamina:   {}\n", entry.text());
    if (!entry.partition) continue;
    partitions.insert(*entry.partition);
    ++count;
  }
  return fmt::format("lamina: took {} of {} nodes, in {} partition{}\n{}", count, entries_.size(),
                     partitions.size(), partitions.size() == 1 ? "" : "s", lines);
}

void NodeLog::conclude(const HostOptions& options) const {
  if (options.explain) std::fputs(text().c_str(), stderr);
  if (options.fallback) return;
  for (const Entry& entry : entries_) {
    if (!entry.partition) throw UnsupportedModel("fallback is off, but " + entry.text());
  }
}

}  // namespace lamina::hosts
