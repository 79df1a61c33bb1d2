#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace lamina {

/// How fast some threads can be expected to run, where the fastest core alone has a speed of 1.
struct Team {
  size_t threads = 1;
  double mean = 1;
  double slowest = 1;

  /// Cores of one design differ by a few percent, which is not worth planning for.
  static constexpr double kNearlyEqual = 0.9;

  bool is_uneven() const { return slowest < kNearlyEqual * mean; }
};

/// The cores that some of the system's logical processors belong to.
class Topology {
 public:
  /// `root` stands before the system's paths.
  static Topology read(const std::string& root);
  /// The part that has these processors, of which there is at least one.
  Topology within(std::span<const int> processors) const;
  /// Of the processors that this thread may run on.
  static Topology of_this_thread();

  /// One for each core, however many hardware threads it has, unless it is under half as fast as
  /// the fastest. Such a core adds little, and the others would often wait for it.
  size_t default_threads() const;

  /// The fastest cores each take a thread, and only then a second one.
  Team team(size_t threads) const;
  /// The processors to keep those threads on. Empty if any will do.
  std::vector<int> processors_for(size_t threads) const;

 private:
  struct Core {
    std::vector<int> processors;
    double speed;
  };

  void rank_cores();

  std::vector<Core> cores_;  // The fastest first.
};

/// The processors that this thread may run on, and so the threads that it starts.
std::vector<int> allowed_processors();

/// For planning: the team that a pool of so many threads is on this machine.
Team team_of(size_t threads);

}  // namespace lamina
