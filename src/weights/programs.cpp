#include "weights/programs.h"

#include <mutex>
#include <unordered_map>

#include "core/forks.h"

namespace lamina {
namespace {

struct ProgramEntry {
  std::mutex making;
  Tensor bytes;
};

std::shared_ptr<ProgramEntry> program_entry(const std::string& key) {
  struct Table {
    std::mutex mutex;
    std::unordered_map<std::string, std::weak_ptr<ProgramEntry>> entries;
  };
  static Table& table = *new Table;  // Threads may still plan while the process exits.
  const std::scoped_lock lock(table.mutex);
  std::erase_if(table.entries, [](const auto& entry) { return entry.second.expired(); });
  // The child of a fork lacks the thread that may have been making an entry.
  std::weak_ptr<ProgramEntry>& known = table.entries[std::to_string(fork_generation()) + ' ' + key];
  std::shared_ptr<ProgramEntry> entry = known.lock();
  if (!entry) known = entry = std::make_shared<ProgramEntry>();
  return entry;
}

}  // namespace

std::shared_ptr<const Tensor> shared_program(const std::string& key,
                                             const std::function<Tensor()>& make) {
  const std::shared_ptr<ProgramEntry> entry = program_entry(key);
  const std::scoped_lock lock(entry->making);
  if (!entry->bytes) entry->bytes = make();
  return {entry, &entry->bytes};
}

}  // namespace lamina
