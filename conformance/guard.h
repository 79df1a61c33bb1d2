#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "conformance/guarded_buffer.h"
#include "lamina/backend/backend.h"

namespace lamina::conformance {

/// What the checker and a guarded backend's workloads share. For one session at a time.
struct Guard {
  /// Without one, workloads run in the planner's own memory, which checks the planner.
  std::optional<GuardedEnd> end{};
  /// The planner answers a failed compilation by trying the next backend, which would hide it.
  std::string compile_error{};
  bool was_handed_back = false;
  std::deque<GuardedBuffer> buffers{};
};

/// `backend` under the same id, with each workload run on guarded copies of its tensors, poisoned
/// outputs and poisoned scratch space. One that changes anything else throws RunError or crashes.
std::shared_ptr<const Backend> guarded(std::shared_ptr<const Backend> backend,
                                       std::shared_ptr<Guard> guard);

}  // namespace lamina::conformance
