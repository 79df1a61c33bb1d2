#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lamina/tensor.h"

namespace lamina::cli {

/// An output that may hold a score for each class, for each item of a batch.
struct Scores {
  Tensor tensor;
  size_t items;
  size_t classes;
};

/// Those of one item come first. Throws InvalidArgument, saying what the outputs are instead, if
/// there are none.
std::vector<Scores> find_scores(std::span<const Tensor> outputs);

}  // namespace lamina::cli
