#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "abi.h"
#include "common/shared_threads.h"
#include "excerpt.h"
#include "lamina/session.h"

namespace lamina::litert {

/// Stands in the host's graph for a group of nodes, and runs them on the host's own buffers.
class Partition {
 public:
  /// `idle` are further outputs of the group, which nobody reads. Throws if the model cannot run.
  Partition(Excerpt excerpt, Model model, Options options, std::vector<int32_t> idle,
            std::shared_ptr<hosts::SharedThreads> threads);

  const Excerpt& excerpt() const { return excerpt_; }

  /// Plans for the inputs' present shapes, and gives the outputs theirs.
  void prepare(abi::Context& context);
  void run(abi::Context& context);

 private:
  /// Loads the model again if it does not take these shapes, and frees the extents that changed.
  void widen_for(std::span<const Shape> shapes);

  Excerpt excerpt_;
  Options options_;
  std::vector<int32_t> idle_;
  std::shared_ptr<hosts::SharedThreads> threads_;
  Session session_;
  /// The inputs, as they were prepared.
  std::vector<TensorInfo> given_;
  std::vector<Tensor> inputs_;
  /// The outputs, without a static shape if only a run can tell it.
  std::vector<TensorInfo> expected_;
  std::vector<Tensor> outputs_;
};

}  // namespace lamina::litert
