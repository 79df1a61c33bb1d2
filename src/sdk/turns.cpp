#include "sdk/turns.h"

#include <chrono>
#include <map>

#include "core/forks.h"
#include "core/watch.h"

namespace lamina {
namespace {

std::timed_mutex& mutex_of(const Backend& backend) {
  struct Turns {
    std::mutex mutex;
    std::map<std::pair<unsigned, std::string>, std::timed_mutex> by_id;
  };
  static Turns& turns = *new Turns;  // Threads may still run while the process exits.
  const std::scoped_lock lock(turns.mutex);
  // The child of a fork lacks the thread that may have had the turn.
  return turns.by_id[{fork_generation(), backend.id()}];
}

}  // namespace

Turn wait_for_turn(const Backend& backend) {
  if (!backend.takes_turns()) return {};
  constexpr std::chrono::milliseconds kBetweenLooks(10);
  Turn turn(mutex_of(backend), std::defer_lock);
  // ThreadSanitizer does not know the call that waits by the steady clock.
  while (!turn.try_lock_until(std::chrono::system_clock::now() + kBetweenLooks)) Watch::look_now();
  return turn;
}

std::vector<Step> compile_in_turn(const Backend& backend, const Region& region) {
  const Turn turn = wait_for_turn(backend);
  return backend.compile(region);
}

}  // namespace lamina
