#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/dims.h"
#include "plan/bind.h"
#include "sdk/device_link.h"

namespace lamina {

/// One input of a block in a run. Both are null if it lies on a branch that is not taken.
struct Argument {
  const TensorInfo* info = nullptr;
  const void* address = nullptr;
  /// If not null, the values may lie on a device, and not yet at `address`.
  Residence* residence = nullptr;

  const void* data() const {
    if (residence != nullptr) residence->fetch();
    return address;
  }
  Tensor tensor() const { return Tensor::borrow(*info, data()); }
};

using Arguments = std::span<const Argument>;

/// A set of shapes for a block's inputs: each extent is a number or a name.
class InputPattern {
 public:
  /// As narrow as it can be and still take in `arguments` and `expected`. That may be shorter, and
  /// is ignored where it has nothing or another rank.
  InputPattern(Arguments arguments, std::span<const std::optional<Dims>> expected);

  /// It allocates nothing.
  bool admits(Arguments arguments) const;
  /// Whether they have its types and ranks.
  bool is_akin(Arguments arguments) const;
  /// The narrowest pattern that admits all that this does, and these arguments too.
  InputPattern widened(Arguments arguments) const;

  bool is_static() const;
  std::span<const BoundInput> inputs() const { return inputs_; }

 private:
  /// Two axes with one name.
  struct Tie {
    size_t input;
    size_t axis;
    size_t first_input;
    size_t first_axis;
  };

  std::vector<BoundInput> inputs_;
  std::vector<Tie> ties_;
};

}  // namespace lamina
