#include "lamina/backend/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "core/cpu_quota.h"
#include "core/float_mode.h"
#include "core/forks.h"
#include "core/rounding.h"
#include "core/topology.h"
#include "core/watch.h"
#include "lamina/error.h"

namespace lamina {
namespace {

/// Long enough to bridge the gaps between layers and between back-to-back runs, which a sleeping
/// thread would need some 50 microseconds to wake from.
constexpr std::chrono::microseconds kSpinTime{400};
/// Spinners yield this often, so that they cost little when other threads want their cores.
constexpr unsigned kPausesPerYield = 128;
/// The caller waits some 100 microseconds before it first yields. The worker that it waits for is
/// most likely about to finish, and whoever gets the core may keep it for milliseconds.
constexpr unsigned kCallersPatience = 4096;
/// A thread that could not start is tried again after this many jobs.
constexpr uint32_t kJobsPerHiring = 1024;

void pause(unsigned turn, unsigned patience = 0) {
  if (turn % kPausesPerYield == 0 && turn >= patience) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` does nothing on a core with one thread.
#endif
}

/// A sleeping thread looks idle to the system, which would wake it on a little core.
void keep_on(std::span<const int> processors) {
  if (processors.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

/// The workers. The caller opens a gate, works, closes it, and waits only for those who came in: a
/// worker that is asleep or descheduled delays nobody.
class ThreadPool::Crew {
 public:
  explicit Crew(size_t size)
      : shares_(size), processors_(Topology::of_this_thread().processors_for(size)) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_from_before_fork() const { return generation_ != fork_generation(); }

  void run(size_t tasks, const void* body, Call call) {
    if (job_.load(std::memory_order_relaxed) % kJobsPerHiring == 0) hire();
    body_ = body;
    call_ = call;
    mode_ = current_float_mode();
    for (size_t worker = 0; worker < shares_.size(); ++worker) {
      shares_[worker].next.store(tasks * worker / shares_.size(), std::memory_order_relaxed);
      shares_[worker].end = tasks * (worker + 1) / shares_.size();
    }
    gate_.store(kOpen, std::memory_order_release);
    announce();
    work(0);
    gate_.fetch_sub(kOpen, std::memory_order_relaxed);
    for (unsigned turn = 1; gate_.load(std::memory_order_acquire) != 0; ++turn) {
      pause(turn, kCallersPatience);
      // Only this thread can ask whether the run is still wanted.
      if (turn % kCallersPatience == 0 && !failed_) attempt(Watch::look_now);
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  struct alignas(kCacheLine) Share {
    std::atomic<size_t> next{0};
    size_t end = 0;
  };

  /// The gate's other bits count the workers inside.
  static constexpr uint32_t kOpen = 1U << 31U;

  void hire() {
    for (size_t worker = workers_.size() + 1; worker < shares_.size(); ++worker) {
      try {
        workers_.emplace_back([this, worker] { serve(worker); });
      } catch (const std::exception&) {
        return;  // The others take over the shares of threads that could not start.
      }
    }
  }

  void announce() {
    ++job_;
    if (sleepers_ != 0) job_.notify_all();
  }

  void serve(size_t worker) {
    keep_on(processors_);
    const auto give_up_with_others = [this] {
      if (failed_) throw Cancelled("another thread has failed");
    };
    const Watch watch(give_up_with_others);
    for (uint32_t seen = 0; !stopping_;) {
      seen = wait_for_job(seen);
      uint32_t gate = gate_.load(std::memory_order_relaxed);
      while (gate >= kOpen &&
             !gate_.compare_exchange_weak(gate, gate + 1, std::memory_order_acquire)) {
      }
      if (gate < kOpen) continue;
      set_float_mode(mode_);
      work(worker);
      gate_.fetch_sub(1, std::memory_order_release);
    }
  }

  uint32_t wait_for_job(uint32_t seen) {
    const auto give_up = std::chrono::steady_clock::now() + kSpinTime;
    for (unsigned turn = 1; job_ == seen; ++turn) {
      pause(turn);
      if (turn % kPausesPerYield == 0 && std::chrono::steady_clock::now() > give_up) {
        ++sleepers_;
        job_.wait(seen);
        --sleepers_;
      }
    }
    return job_;
  }

  void work(size_t worker) noexcept {
    attempt([&] {
      for (size_t offset = 0; offset < shares_.size(); ++offset) {
        Share& share = shares_[(worker + offset) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const size_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) call_(body_, task, worker);
        }
      }
    });
  }

  /// Keeps the first failure for the caller.
  template <class Action>
  void attempt(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::atomic<uint32_t> job_{0};
  std::atomic<uint32_t> gate_{0};
  std::atomic<uint32_t> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  const void* body_ = nullptr;
  Call call_ = nullptr;
  FloatMode mode_{};
  std::exception_ptr failure_;
  std::vector<Share> shares_;
  std::vector<int> processors_;
  std::vector<std::thread> workers_;
  unsigned generation_ = fork_generation();
};

ThreadPool::ThreadPool(int threads)
    : size_(static_cast<size_t>(std::max(threads, 1))), is_uneven_(team_of(size_).is_uneven()) {}

ThreadPool::ThreadPool(const Loan& loan)
    : size_(loan.size), is_uneven_(loan.is_uneven), loan_(loan) {}

ThreadPool::~ThreadPool() { abandon_crew_after_fork(); }

int ThreadPool::available_cores() {
  static const std::optional<int> kQuota = cpu_quota();
  const auto cores = static_cast<int>(allowed_processors().size());
  return std::min(cores, kQuota.value_or(cores));
}

int ThreadPool::default_size() {
  const int cores = available_cores();
  return cores == 1
             ? 1
             : std::min(cores, static_cast<int>(Topology::of_this_thread().default_threads()));
}

void ThreadPool::dispatch(size_t tasks, const void* body, Call call) {
  if (loan_.dispatch != nullptr) return loan_.dispatch(loan_.lender, tasks, body, call);
  const unsigned process = fork_generation() + 1;
  if (user_.exchange(process, std::memory_order_acquire) == process) {
    for (size_t task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  const auto release = [](std::atomic<unsigned>* user) {
    user->store(0, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<unsigned>, decltype(release)> in_use(&user_, release);
  abandon_crew_after_fork();
  // Threads beyond the cores could only take turns, and hold the others up when they lose theirs.
  if (!crew_) crew_ = std::make_unique<Crew>(std::min(size_, allowed_processors().size()));
  crew_->run(tasks, body, call);
}

void ThreadPool::abandon_crew_after_fork() {
  // Its threads do not exist in the child, so it can be neither used nor joined.
  if (crew_ && crew_->is_from_before_fork()) std::ignore = crew_.release();
}

}  // namespace lamina
