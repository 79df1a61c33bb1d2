#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <type_traits>

namespace lamina::conformance {

/// Zeroed memory that a process shares with the children it forks afterwards.
std::shared_ptr<void> shared_memory(size_t bytes);

template <class T>
class SharedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit SharedArray(size_t count)
      : memory_(shared_memory(count * sizeof(T))), items_(static_cast<T*>(memory_.get()), count) {}

  T& operator[](size_t index) const { return items_[index]; }

 private:
  std::shared_ptr<void> memory_;
  std::span<T> items_;
};

/// How a child ended, if not by finishing its work.
struct Death {
  bool timed_out;
  /// "Segmentation fault", "exit status 3".
  std::string cause;
};

/// Runs `work(job)` in a child for each job at once. Where one dies, calls `mourn` and starts the
/// job again if that returns true.
void run_in_children(size_t jobs, const std::function<void(size_t job)>& work,
                     const std::function<bool(size_t job, const Death&)>& mourn);

/// For a child: dies, timed out, unless this is called again within `seconds`.
void set_deadline(double seconds);

}  // namespace lamina::conformance
