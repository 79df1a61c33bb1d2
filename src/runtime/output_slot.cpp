#include "runtime/output_slot.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>

#include "core/poison.h"
#include "core/system.h"

namespace lamina {

namespace {

/// A hypervisor may have taken free huge pages back, and a fresh one then costs ten times as much
/// as small ones. A result is written once, so unless it is very large it cannot earn that back.
void prefer_small_pages(std::span<std::byte> memory) {
  if (memory.size() < kHugePage || memory.size() > 16 * kHugePage) return;
  madvise(memory.data(), memory.size(), MADV_NOHUGEPAGE);
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which an older glibc does not name.
  madvise(memory.data(), memory.size(), kPopulateWrite);
}

}  // namespace

struct OutputSlot::Block {
  explicit Block(const TensorInfo& info) : values(Tensor::uninitialized(info)) {
    prefer_small_pages(values.bytes());
  }

  Tensor values;
  std::atomic<bool> is_lent{false};
  /// Room for the reference counts of the result's `owner()`.
  alignas(std::max_align_t) std::array<std::byte, 64> counts{};
};

/// The allocator for those counts. It hears when the last reference has gone, weak ones included,
/// and keeps the block alive until then.
template <class T>
struct OutputSlot::Loan {
  using value_type = T;

  explicit Loan(std::shared_ptr<Block> lent) : block(std::move(lent)) {}
  template <class U>
  explicit(false) Loan(const Loan<U>& other) : block(other.block) {}

  T* allocate(size_t /*one*/) {
    static_assert(sizeof(T) <= sizeof block->counts);
    block->is_lent.store(true, std::memory_order_relaxed);
    unpoison(block->values.data(), block->values.bytes().size());
    return reinterpret_cast<T*>(block->counts.data());
  }
  void deallocate(T* /*counts*/, size_t /*one*/) {
    poison(block->values.data(), block->values.bytes().size());
    block->is_lent.store(false, std::memory_order_release);
  }

  std::shared_ptr<Block> block;
};

Tensor OutputSlot::make(const TensorInfo& info) {
  if (!block_ || block_->is_lent.load(std::memory_order_acquire) ||
      block_->values.bytes().size() != info.bytes()) {
    block_.reset();
    block_ = std::make_shared<Block>(info);
  }
  const void* data = block_->values.data();
  return Tensor::borrow(info, data, {data, [](const void*) {}, Loan<Block>(block_)});
}

}  // namespace lamina
