#include "conformance/child_processes.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <vector>

#include "core/poison.h"
#include "lamina/error.h"

namespace lamina::conformance {
namespace {

/// Not 0, so that a kernel which calls `exit(0)` does not pass for a finished job.
constexpr int kFinished = 77;
constexpr useconds_t kPollMicroseconds = 2000;

[[noreturn]] void throw_system_error(std::string_view call) {
  throw Error(fmt::format("{} failed: {}", call, std::strerror(errno)));
}

/// A fault must end the child at once and quietly, whatever the host program has set up.
void make_mortal() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT}) {
    std::signal(number, SIG_DFL);
  }
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/// An exception must not unwind into the child's copy of the caller.
[[noreturn]] void live(const std::function<void(size_t)>& work, size_t job) noexcept {
  make_mortal();
  work(job);
  check_for_leaks();
  _exit(kFinished);
}

pid_t start(const std::function<void(size_t)>& work, size_t job) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw_system_error("fork");
  if (child == 0) live(work, job);
  return child;
}

Death death_from(int status) {
  if (WIFEXITED(status)) return {false, fmt::format("exit status {}", WEXITSTATUS(status))};
  return {WTERMSIG(status) == SIGALRM, strsignal(WTERMSIG(status))};
}

}  // namespace

std::shared_ptr<void> shared_memory(size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw_system_error("mmap");
  return {block, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

void run_in_children(size_t jobs, const std::function<void(size_t)>& work,
                     const std::function<bool(size_t, const Death&)>& mourn) {
  std::vector<pid_t> children(jobs);
  for (size_t job = 0; job < jobs; ++job) children[job] = start(work, job);
  // Waiting for any child at all would take the host program's children from it.
  while (std::ranges::any_of(children, [](pid_t child) { return child != 0; })) {
    usleep(kPollMicroseconds);
    for (size_t job = 0; job < jobs; ++job) {
      int status = 0;
      const pid_t ended = children[job] != 0 ? waitpid(children[job], &status, WNOHANG) : 0;
      if (ended < 0) throw_system_error("waitpid");
      if (ended == 0) continue;
      const bool finished = WIFEXITED(status) && WEXITSTATUS(status) == kFinished;
      children[job] = !finished && mourn(job, death_from(status)) ? start(work, job) : 0;
    }
  }
}

void set_deadline(double seconds) {
  const auto microseconds = static_cast<int64_t>(seconds * 1e6);
  const itimerval once{{}, {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &once, nullptr);
}

}  // namespace lamina::conformance
