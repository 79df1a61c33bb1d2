#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>

#include "core/forks.h"
#include "lamina/error.h"

namespace lamina {

/// Seeds from the system. Asking for one takes as long as a small model's run, so they are fetched
/// in batches. A forked process drops those that it has inherited.
class SeedSupply {
 public:
  /// It lasts until the next call.
  const uint64_t& next() {
    if (left_ == 0 || generation_ != fork_generation()) {
      if (getentropy(seeds_.data(), sizeof seeds_) != 0)
        throw RunError("the system gave no seed for the model's random numbers");
      left_ = seeds_.size();
      generation_ = fork_generation();
    }
    return seeds_[--left_];
  }

 private:
  /// The most that one call gives.
  std::array<uint64_t, 32> seeds_{};
  size_t left_ = 0;
  unsigned generation_ = 0;
};

}  // namespace lamina
