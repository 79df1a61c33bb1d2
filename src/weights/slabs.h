#pragma once

#include <cstddef>
#include <mutex>

#include "core/budget.h"
#include "core/system.h"
#include "lamina/tensor.h"

namespace lamina {

/// Memory for packed weights. They lie side by side, so that even those that are smaller than a
/// huge page fault in quickly and spare the TLB. Each owns its ordinary pages, and returns them to
/// the system when it is released. Safe to use from any thread.
class Slabs {
 public:
  /// Bytes that are not cleared, charged to the open `MemoryScope`.
  Tensor allocate(size_t bytes);

 private:
  /// Null if the heap suits them better.
  Mapping take_pages(size_t bytes);

  std::mutex mutex_;
  size_t total_ = 0;
  Mapping unused_;
};

/// A vector of `bytes` at the start of `pages`, which it keeps along with `charge`.
Tensor tensor_in(Mapping pages, size_t bytes, MemoryBudget::Charge charge);

}  // namespace lamina
