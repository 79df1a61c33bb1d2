#pragma once

#include <memory>

#include "lamina/tensor.h"

namespace lamina {

/// Makes a run's result for one output. Once the caller has let go of one, the next of the same
/// size takes its memory, and so allocates nothing. Results may outlive this, on any thread.
class OutputSlot {
 public:
  Tensor make(const TensorInfo& info);

 private:
  struct Block;
  template <class T>
  struct Loan;

  std::shared_ptr<Block> block_;
};

}  // namespace lamina
