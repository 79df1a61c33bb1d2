#include "sdk/turns.h"

#include <map>

#include "core/forks.h"

namespace lamina {

std::mutex* turn_of(const Backend& backend) {
  if (!backend.takes_turns()) return nullptr;
  struct Turns {
    std::mutex mutex;
    std::map<std::pair<unsigned, std::string>, std::mutex> by_id;
  };
  static Turns& turns = *new Turns;  // Threads may still run while the process exits.
  const std::scoped_lock lock(turns.mutex);
  // The child of a fork lacks the thread that may have had the turn.
  return &turns.by_id[{fork_generation(), backend.id()}];
}

std::vector<Step> compile_in_turn(const Backend& backend, const Region& region) {
  std::mutex* const turn = turn_of(backend);
  const auto own_turn = turn != nullptr ? std::unique_lock(*turn) : std::unique_lock<std::mutex>();
  return backend.compile(region);
}

}  // namespace lamina
