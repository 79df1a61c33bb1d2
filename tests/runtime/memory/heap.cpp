#include "heap.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace lamina::test {
namespace {

std::atomic<size_t> requests{0};
std::atomic<size_t> bytes_in_use{0};
std::atomic<size_t> first_failing{0};
std::atomic<size_t> failing_count{0};

void* try_allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  const size_t number = requests++;
  void* block = nullptr;
  if ((number >= first_failing && number - first_failing < failing_count) ||
      posix_memalign(&block, alignment, std::max<size_t>(bytes, 1)) != 0) {
    return nullptr;
  }
  bytes_in_use += malloc_usable_size(block);
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release(void* block) {
  bytes_in_use -= malloc_usable_size(block);
  std::free(block);
}

}  // namespace

size_t allocations() { return requests; }

size_t live_bytes() { return bytes_in_use; }

Shortage::Shortage(size_t allowed, size_t failing) {
  first_failing = requests + allowed;
  failing_count = failing;
}

Shortage::~Shortage() { failing_count = 0; }

bool is_exhaustive() { return std::getenv("LAMINA_EXHAUSTIVE") != nullptr; }

}  // namespace lamina::test

namespace heap = lamina::test;

// The forms for arrays call these.
void* operator new(size_t bytes) { return heap::or_throw(heap::try_allocate(bytes)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return heap::try_allocate(bytes);
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return heap::or_throw(heap::try_allocate(bytes, static_cast<size_t>(alignment)));
}
void operator delete(void* block) noexcept { heap::release(block); }
void operator delete(void* block, size_t) noexcept { heap::release(block); }
void operator delete(void* block, std::align_val_t) noexcept { heap::release(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { heap::release(block); }
