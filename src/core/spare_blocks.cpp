#include "core/spare_blocks.h"

#include <algorithm>
#include <utility>

#include "core/poison.h"

namespace lamina {
namespace {

/// The heap reuses smaller blocks by itself.
constexpr size_t kSmallestSpare = size_t{64} << 10U;
/// Larger weights are too few to repay holding their memory.
constexpr size_t kLargestSpare = size_t{32} << 20U;

thread_local SpareBlocks* innermost_spares = nullptr;
/// Null unless tensors are temporary.
thread_local SpareBlocks* spares_in_use = nullptr;

bool uses_spares(size_t bytes) {
  return !kPoisons && spares_in_use != nullptr && bytes >= kSmallestSpare && bytes <= kLargestSpare;
}

}  // namespace

SpareBlocks::Temporaries::Temporaries() : outer_(std::exchange(spares_in_use, innermost_spares)) {}

SpareBlocks::Temporaries::~Temporaries() { spares_in_use = outer_; }

SpareBlocks::SpareBlocks() : outer_(std::exchange(innermost_spares, this)) {}

SpareBlocks::~SpareBlocks() { innermost_spares = outer_; }

HeapBlock SpareBlocks::take(size_t bytes) {
  if (uses_spares(bytes)) {
    auto& blocks = spares_in_use->blocks_;
    // If none fits, the largest is outgrown and goes.
    const auto fits = std::ranges::lower_bound(blocks, bytes, {}, &HeapBlock::bytes);
    const auto chosen = std::min(fits, std::prev(blocks.end()));
    std::rotate(blocks.begin(), chosen, std::next(chosen));
    HeapBlock block = std::exchange(blocks.front(), {});
    if (block.bytes >= bytes) return block;
  }
  return {{::operator new(bytes), {}}, bytes};
}

void SpareBlocks::give_back(HeapBlock block) noexcept {
  if (!uses_spares(block.bytes)) return;
  auto& blocks = spares_in_use->blocks_;
  if (block.bytes > blocks.front().bytes) blocks.front() = std::move(block);
  std::ranges::sort(blocks, {}, &HeapBlock::bytes);
}

}  // namespace lamina
