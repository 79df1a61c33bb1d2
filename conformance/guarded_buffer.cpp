#include "conformance/guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "core/rounding.h"

namespace lamina::conformance {
namespace {

/// A whole number of pages everywhere, and wide enough that a stride does not step over it.
constexpr size_t kGuardBytes = size_t{64} << 10;
constexpr size_t kMarginBytes = 256;
/// NaN as any float, so that reading it also spoils a result.
constexpr std::byte kMarginValue{0xFF};

bool is_clean(const std::byte* margin, size_t bytes) {
  return std::all_of(margin, margin + bytes, [](std::byte value) { return value == kMarginValue; });
}

}  // namespace

GuardedBuffer::~GuardedBuffer() { release(); }

std::byte* GuardedBuffer::place(size_t bytes, size_t alignment, GuardedEnd end) {
  reserve(bytes + alignment + kMarginBytes);
  const size_t padded = round_up(bytes, alignment);
  const bool is_back = end == GuardedEnd::Back;
  bytes_ = bytes;
  data_ = is_back ? pages_ + capacity_ - padded : pages_;
  margin_before_ = is_back ? kMarginBytes : 0;
  margin_after_ = is_back ? padded - bytes : kMarginBytes;
  std::fill_n(data_ - margin_before_, margin_before_, kMarginValue);
  std::fill_n(data_ + bytes_, margin_after_, kMarginValue);
  return data_;
}

bool GuardedBuffer::has_clean_margins() const {
  return is_clean(data_ - margin_before_, margin_before_) &&
         is_clean(data_ + bytes_, margin_after_);
}

void GuardedBuffer::reserve(size_t bytes) {
  if (bytes <= capacity_) return;
  release();
  const size_t capacity = round_up(2 * bytes, kGuardBytes);
  void* block =
      mmap(nullptr, capacity + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  pages_ = static_cast<std::byte*>(block) + kGuardBytes;
  capacity_ = capacity;
  if (mprotect(pages_, capacity_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
}

void GuardedBuffer::release() {
  if (capacity_ != 0) munmap(pages_ - kGuardBytes, capacity_ + 2 * kGuardBytes);
  capacity_ = 0;
}

}  // namespace lamina::conformance
