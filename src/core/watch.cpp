#include "core/watch.h"

#include <utility>

namespace lamina {
namespace {

/// A tenth of a millisecond in the fastest kernels, and a tenth of a second in the slowest.
constexpr size_t kWorkPerLook = size_t{1} << 22;

thread_local const Watch* innermost_watch = nullptr;
thread_local size_t work_since_look = 0;

}  // namespace

Watch::Watch(const void* look, void (*call)(const void*))
    : look_(look), call_(call), outer_(std::exchange(innermost_watch, this)) {}

Watch::~Watch() { innermost_watch = outer_; }

const Watch* Watch::innermost() { return innermost_watch; }

void Watch::look_now() {
  if (innermost_watch != nullptr) innermost_watch->look();
}

void checkpoint() { Watch::look_now(); }

void checkpoint(size_t work) {
  work_since_look += work;
  if (work_since_look < kWorkPerLook) return;
  work_since_look = 0;
  Watch::look_now();
}

}  // namespace lamina
