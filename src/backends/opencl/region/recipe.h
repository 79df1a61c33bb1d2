#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "opencl/driver/queue.h"

namespace lamina::opencl {

/// Names a block of device memory within one recipe.
using ValueId = uint32_t;
/// Reaches a kernel as a null pointer.
inline constexpr ValueId kNoValue = UINT32_MAX;

/// Its home is one of `constant`, `port` and `scratch`, or none if nothing uses it.
struct Value {
  size_t bytes;
  /// All sessions and plans share it.
  std::shared_ptr<const Buffer> constant{};
  /// One of the step's tensors, counting the inputs and then the outputs.
  std::optional<size_t> port{};
  /// One of the session's buffers.
  std::optional<size_t> scratch{};
  /// Whether a kernel loads a vector that hangs over its end.
  bool needs_slack = false;
};

/// One way to carry out a launch.
struct Variant {
  ProgramId program;
  size_t items;
  /// The size of work-group that the kernel is written for; 0 if any will do.
  size_t group = 0;
};

struct Launch {
  std::vector<Variant> variants;
  /// The bytes of the kernel's structure from arguments.h.
  std::string arguments;
  std::vector<ValueId> operands;
  /// For messages.
  std::string layer;
  /// The tuner's choice.
  Dispatch dispatch{};
};

/// All that a region does on the device.
struct Recipe {
  std::vector<Value> values;
  std::vector<Launch> launches;
  /// In the order of the step's tensors.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Largest first.
  std::vector<size_t> scratch_bytes;

  /// What a run needs on the device besides the constants.
  size_t working_bytes() const;
};

/// Shares scratch buffers among values whose lifetimes do not overlap. They stay separate
/// allocations, since a device may allow none larger than a quarter of its memory.
void assign_homes(Recipe& recipe);

}  // namespace lamina::opencl
