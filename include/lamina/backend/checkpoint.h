#pragma once

#include <cstddef>

#include "lamina/export.h"

namespace lamina {

/// Lets a timeout or Ctrl-C end a long workload, by throwing Cancelled. Call it from a loop, on any
/// of the pool's threads, with the number of elements or multiply-adds since the last call. It
/// takes a few nanoseconds.
LAMINA_API void checkpoint(size_t work);
/// The same for a loop that waits for a device: it looks at once.
LAMINA_API void checkpoint();

}  // namespace lamina
