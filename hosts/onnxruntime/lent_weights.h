#pragma once

#include <memory>
#include <string>
#include <vector>

#include "host_graph.h"
#include "lamina/constant_data.h"

namespace lamina::ort {

/// Lets plans pack the host's weights from where they lie, one at a time, during the call that
/// offered them. The host frees its own afterwards.
class LentWeights {
 public:
  /// The bytes of an initializer.
  ConstantData lend(const HostValue& value);
  /// Whether they add up to enough that the host's freeing them should show in the process's size.
  bool are_large() const;

  /// Call this before the host's bytes go. Weights that a later plan may want again are left in
  /// the model's file if it is large and has the same bytes, and are otherwise copied.
  void settle(const std::string& model_path);

 private:
  struct Weight;
  std::vector<std::weak_ptr<Weight>> weights_;
  size_t lent_bytes_ = 0;
};

}  // namespace lamina::ort
