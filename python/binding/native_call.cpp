#include "native_call.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "lamina/error.h"

namespace lamina::python {
namespace {

namespace nb = nanobind;

constexpr int64_t kSignalIntervalMs = 100;

// The GIL guards these. A mutex or condition variable could itself be held at the fork.
int calls = 0;
int waiting_forks = 0;
/// Not zero when Python code runs inside a call: an observer, or a signal handler.
thread_local int own_calls = 0;

int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

void restore_thread(PyThreadState* thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // An exiting interpreter ends daemon threads by unwinding them, which would abort in a
    // destructor. Park the thread instead, as Python 3.14 does.
    while (true) pause();
  }
}

void let_others_run() {
  PyThreadState* thread = PyEval_SaveThread();
  usleep(500);
  restore_thread(thread);
}

}  // namespace

NativeCall::NativeCall() : last_check_ms_(coarse_milliseconds()) {
  while (waiting_forks > 0 && own_calls == 0) let_others_run();
  ++calls;
  ++own_calls;
  thread_ = PyEval_SaveThread();
}

NativeCall::~NativeCall() {
  if (thread_ != nullptr) take_gil();
  --calls;
  --own_calls;
}

void NativeCall::check_signals() {
  const int64_t now = coarse_milliseconds();
  if (now - last_check_ms_ < kSignalIntervalMs) return;
  last_check_ms_ = now;
  if (syscall(SYS_gettid) == getpid()) call_python(PyErr_CheckSignals);
}

void NativeCall::take_gil() { restore_thread(std::exchange(thread_, nullptr)); }

void NativeCall::resume() {
  const bool raised = PyErr_Occurred() != nullptr;
  thread_ = PyEval_SaveThread();
  if (raised) throw Cancelled("Python raised an exception");
}

void register_fork_handlers() {
  // The thread that forks counts as being inside a call, so other handlers may still use Lamina.
  const auto before = [] {
    ++waiting_forks;
    while (calls > own_calls) let_others_run();
    ++own_calls;
  };
  const auto in_parent = [] {
    --own_calls;
    --waiting_forks;
  };
  const auto in_child = [] {
    --own_calls;
    waiting_forks = 0;
  };
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(before),
      nb::arg("after_in_parent") = nb::cpp_function(in_parent),
      nb::arg("after_in_child") = nb::cpp_function(in_child));
}

}  // namespace lamina::python
