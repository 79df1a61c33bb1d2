#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace lamina {

/// Memory from the heap that is not cleared.
struct HeapBlock {
  struct Delete {
    void operator()(void* data) const { ::operator delete(data); }
  };

  std::unique_ptr<void, Delete> data;
  size_t bytes = 0;
};

/// While it lasts, this thread's temporary tensors pass their memory on to each other. The heap
/// would return each weight's original to the system, and fault in new pages for the next.
class SpareBlocks {
 public:
  /// While it lasts, the tensors that this thread allocates are temporary. A lasting one must not
  /// get a spare block, which may be far larger than it needs.
  class Temporaries {
   public:
    Temporaries();
    Temporaries(const Temporaries&) = delete;
    Temporaries& operator=(const Temporaries&) = delete;
    ~Temporaries();

   private:
    SpareBlocks* outer_;
  };

  SpareBlocks();
  SpareBlocks(const SpareBlocks&) = delete;
  SpareBlocks& operator=(const SpareBlocks&) = delete;
  ~SpareBlocks();

  /// At least `bytes`. With no scope open, these two just use the heap.
  static HeapBlock take(size_t bytes);
  static void give_back(HeapBlock block) noexcept;

 private:
  /// For an original, what it is folded to, and a packed form on its way to the disk. Smallest
  /// first.
  std::array<HeapBlock, 3> blocks_;
  SpareBlocks* outer_;
};

}  // namespace lamina
