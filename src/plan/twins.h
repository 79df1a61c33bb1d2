#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// A number for each tensor. Two share one only if they are described alike and neither is
/// constant.
class Looks {
 public:
  Looks() = default;
  explicit Looks(const Graph& graph);

  uint64_t operator[](TensorId tensor) const {
    return tensor == kAbsent ? 0 : numbers_[index_of(tensor)];
  }
  /// Call when its description or its value has changed.
  void update(const Graph& graph, TensorId tensor);
  void copy(TensorId from, TensorId to) { numbers_[index_of(to)] = (*this)[from]; }

 private:
  std::vector<uint64_t> numbers_;
  uint64_t last_ = 0;
  /// The descriptions that were numbered last. A new shape brings few.
  std::array<std::pair<TensorInfo, uint64_t>, 16> recent_{};
  size_t oldest_ = 0;
};

/// Finds items, such as a transformer's layers, that do the same to tensors that look the same.
/// What was worked out for one then holds for the other. Between two runs the weights have pushed
/// all else out of the caches, so this reads only short, dense arrays.
class Twins {
 public:
  static constexpr size_t kNone = UINT32_MAX;

  /// Adds the next item. Those of one `kind` differ in nothing but their tensors.
  void add(const std::string& kind, std::span<const TensorId> tensors);
  /// The item is no longer of its kind.
  void separate(size_t item) { kinds_[item] = kNone; }

  void start_round();
  /// The item of its kind that was last `done` in this round, if their tensors look the same.
  size_t find(size_t item, const Looks& looks) const;
  void done(size_t item);

 private:
  std::unordered_map<std::string, uint32_t> numbers_;
  /// By item.
  std::vector<uint32_t> kinds_;
  std::vector<uint32_t> starts_{0};
  std::vector<TensorId> tensors_;
  /// By kind.
  std::vector<uint32_t> latest_;
};

}  // namespace lamina
