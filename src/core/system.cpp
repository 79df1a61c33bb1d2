#include "core/system.h"

#include <cstdint>
#include <new>

#include "core/rounding.h"

namespace lamina {

Mapping map_huge_pages(size_t bytes) {
  const size_t padded = bytes + kHugePage;
  void* const mapped =
      mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t skipped = round_up(address, kHugePage) - address;
  std::byte* const start = static_cast<std::byte*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(start + bytes, kHugePage - skipped);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, MappingDeleter{bytes}};
}

}  // namespace lamina
