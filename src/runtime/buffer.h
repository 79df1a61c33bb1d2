#pragma once

#include <cstddef>
#include <cstdint>

#include "core/poison.h"
#include "lamina/tensor.h"

namespace lamina {

/// Memory that only ever grows, so that a steady run allocates nothing.
class Buffer {
 public:
  /// Its content is lost if it has to grow.
  std::byte* reserve(size_t bytes) {
    if (!block_ || bytes > capacity_) {
      block_ = {};
      capacity_ = 0;
      block_ = Tensor::uninitialized({{static_cast<int64_t>(bytes) + 1}, DataType::UInt8});
      capacity_ = bytes;
    }
    poison(block_.data(), capacity_ + 1);
    unpoison(block_.data(), bytes);
    return static_cast<std::byte*>(block_.data());
  }

  Tensor tensor(const TensorInfo& info) { return Tensor::borrow(info, reserve(info.bytes())); }

 private:
  Tensor block_;
  size_t capacity_ = 0;
};

}  // namespace lamina
