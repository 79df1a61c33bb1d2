#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "lamina/export.h"

namespace lamina {

/// The threads of a session, or of several. They start when first needed, spin briefly between jobs
/// and then sleep.
class LAMINA_API ThreadPool {
 public:
  /// `threads` counts the caller's.
  explicit ThreadPool(int threads);

  using Call = void (*)(const void* body, size_t task, size_t worker);
  /// Somebody else's threads.
  struct Loan {
    size_t size = 1;
    bool is_uneven = false;
    /// Does what `parallel_for` promises.
    void (*dispatch)(const void* lender, size_t tasks, const void* body, Call call) = nullptr;
    const void* lender = nullptr;
  };
  explicit ThreadPool(const Loan& loan);

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// The cores that this process may use.
  static int available_cores();
  /// One thread for each of those, but for a core's other hardware threads and for little cores.
  static int default_size();

  size_t size() const { return size_; }
  /// Whether its threads differ in speed. Several tasks for each then let the fast ones take more.
  bool is_uneven() const { return is_uneven_; }

  /// Calls `body(task, worker)` for every task below `tasks`, with `worker` below `size()`, and
  /// rethrows what a call throws. Worker `w` starts on the `w`th share of the tasks, so that
  /// successive layers find their rows in its cache, and then helps the others. All work in the
  /// caller's float mode. Does not nest. A caller that finds the pool busy does its own tasks.
  template <class Body>
  void parallel_for(size_t tasks, const Body& body) {
    if (size_ == 1 || tasks <= 1) {
      for (size_t task = 0; task < tasks; ++task) body(task, size_t{0});
      return;
    }
    dispatch(tasks, &body, [](const void* erased, size_t task, size_t worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

 private:
  class Crew;

  void dispatch(size_t tasks, const void* body, Call call);
  void abandon_crew_after_fork();

  size_t size_;
  std::unique_ptr<Crew> crew_;
  bool is_uneven_;
  Loan loan_;
  /// 0 while nobody uses the crew. Otherwise it tells the process, so that a fork frees the crew.
  std::atomic<unsigned> user_{0};
};

}  // namespace lamina
