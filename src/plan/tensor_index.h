#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// For each tensor, the numbers of the things that depend on it.
class TensorIndex {
 public:
  using Uses = std::vector<std::pair<TensorId, size_t>>;

  TensorIndex() = default;
  /// Uses of `kAbsent` are left out.
  TensorIndex(size_t tensors, Uses uses) : starts_(tensors + 1) {
    std::erase_if(uses, [](const auto& use) { return use.first == kAbsent; });
    for (const auto& [tensor, user] : uses) ++starts_[index_of(tensor)];
    std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
    users_.resize(uses.size());
    for (const auto& [tensor, user] : uses)
      users_[--starts_[index_of(tensor)]] = static_cast<uint32_t>(user);
  }

  std::span<const uint32_t> operator[](TensorId tensor) const {
    return {users_.data() + starts_[index_of(tensor)],
            users_.data() + starts_[index_of(tensor) + 1]};
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> users_;
};

}  // namespace lamina
