#pragma once

#include <new>
#include <stdexcept>

#include "core/float_mode.h"
#include "core/out_of_memory.h"
#include "core/watch.h"

namespace lamina {

/// Does the work of a public function in the standard float mode, whatever the caller's is, and
/// reports a failed allocation as OutOfMemory. `activity` completes "out of memory while ...".
template <class Work>
auto api_call(const char* activity, const Work& work) {
  const ScopedFloatMode mode;
  const Watch unwatched;  // A call from a run's callback is no part of that run.
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(activity);
  } catch (const std::length_error&) {
    throw_out_of_memory(activity);
  }
}

}  // namespace lamina
