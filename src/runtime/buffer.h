#pragma once

#include <cstddef>
#include <memory>

#include "core/budget.h"
#include "core/poison.h"
#include "lamina/tensor.h"

namespace lamina {

/// Memory that only ever grows, so that a steady run allocates nothing.
class Buffer {
 public:
  /// Its content is lost if it has to grow.
  std::byte* reserve(size_t bytes) {
    if (data_ == nullptr || bytes > capacity_) grow(bytes);
    poison(data_, capacity_ + 1);
    unpoison(data_, bytes);
    return data_;
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* pages) const;
  };

  void grow(size_t bytes);
  void remap(size_t bytes);

  std::byte* data_ = nullptr;
  size_t capacity_ = 0;
  Tensor small_;
  /// A large one is mapped, so that it keeps its pages when it grows. The system clears each new
  /// page, which takes as long as several layers take to write it.
  std::unique_ptr<std::byte, Unmap> pages_{nullptr, {0}};
  MemoryBudget::Charge charge_;
};

}  // namespace lamina
