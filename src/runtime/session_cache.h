#pragma once

#include <span>
#include <vector>

#include "runtime/cache_layout.h"

namespace lamina {

/// A session's key-value cache. A run reads what is held and writes what comes next: beyond its end
/// if the plan allows, and otherwise to a spare. Only `commit` changes what is held.
class SessionCache {
 public:
  explicit SessionCache(CacheLayout layout);

  const CacheLayout& layout() const { return layout_; }
  size_t length() const;

  /// Appends the cache's inputs for a run on a batch of this size.
  void add_inputs(int64_t batch, std::vector<Tensor>& inputs);
  /// Where an entry's next value goes. Throws InvalidArgument if it passes the capacity.
  void* place(size_t entry, const TensorInfo& info, const void* extendable);
  void commit();

  void rewind(size_t length);
  void clear();

  /// Copies; an entry that no run has written is an empty vector.
  std::vector<Tensor> save() const;
  /// Throws InvalidArgument, and changes nothing, unless they fit.
  void restore(std::span<const Tensor> saved);

 private:
  struct Store {
    Tensor memory;
    Tensor spare;
    /// Views of those two, or nothing.
    Tensor held;
    Tensor next;
  };

  /// A view of `memory`, which is first replaced if it is too small.
  Tensor view_with_room(const CacheEntry& entry, const TensorInfo& info, Tensor& memory) const;
  bool fits(const CacheEntry& entry, const TensorInfo& info) const;

  CacheLayout layout_;
  std::vector<Store> stores_;
  bool is_filled_ = false;
};

}  // namespace lamina
