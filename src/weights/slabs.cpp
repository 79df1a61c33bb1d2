#include "weights/slabs.h"

#include "core/poison.h"
#include "core/rounding.h"

namespace lamina {
namespace {

constexpr size_t kSlabBytes = 16 * kHugePage;
/// Rounding a smaller weight up to whole pages would waste too much.
constexpr size_t kSmallestInSlab = size_t{32} << 10U;
/// The last huge page is half empty on average, which a small model cannot afford.
constexpr size_t kBytesBeforeSlabs = 2 * kHugePage;

TensorInfo vector_of(size_t bytes) { return {{static_cast<int64_t>(bytes)}, DataType::UInt8}; }

size_t size_of_mapping(const Mapping& pages) { return pages ? pages.get_deleter().bytes : 0; }

/// Takes `bytes`, a whole number of pages, off the front of `pages`.
Mapping split_off(Mapping& pages, size_t bytes) {
  if (bytes == 0) return {};
  const size_t rest = size_of_mapping(pages) - bytes;
  std::byte* start = pages.release();
  if (rest > 0) pages = Mapping(start + bytes, MappingDeleter{rest});
  return {start, MappingDeleter{bytes}};
}

}  // namespace

Tensor Slabs::allocate(size_t bytes) {
  MemoryBudget::Charge charge = MemoryScope::charge(bytes, "packed weights");
  if (Mapping pages = take_pages(bytes))
    return tensor_in(std::move(pages), bytes, std::move(charge));
  charge = {};
  return Tensor::uninitialized(vector_of(bytes));
}

Mapping Slabs::take_pages(size_t bytes) {
  // AddressSanitizer watches only the heap.
  if (kPoisons || bytes < kSmallestInSlab) return {};
  const std::scoped_lock lock(mutex_);
  total_ = saturating_add(total_, bytes);
  if (total_ <= kBytesBeforeSlabs) return {};
  bytes = round_up(bytes, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  if (bytes >= kSlabBytes) return map_huge_pages(bytes);
  if (bytes > size_of_mapping(unused_)) unused_ = map_huge_pages(kSlabBytes);
  return split_off(unused_, bytes);
}

Tensor tensor_in(Mapping pages, size_t bytes, MemoryBudget::Charge charge) {
  const std::byte* start = pages.get();
  using Owner = std::pair<Mapping, MemoryBudget::Charge>;
  return Tensor::borrow(vector_of(bytes), start,
                        std::make_shared<const Owner>(std::move(pages), std::move(charge)));
}

}  // namespace lamina
