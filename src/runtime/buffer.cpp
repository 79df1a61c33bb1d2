#include "runtime/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "core/rounding.h"
#include "core/system.h"

namespace lamina {

void Buffer::Unmap::operator()(std::byte* pages) const {
  unpoison(pages, bytes);
  munmap(pages, bytes);
}

void Buffer::grow(size_t bytes) {
  data_ = nullptr;
  small_ = {};
  charge_ = MemoryBudget::Charge();
  // One byte more gives an empty buffer an address, and lets AddressSanitizer see an overrun.
  if (bytes < kHugePage) {
    pages_.reset();
    small_ = Tensor::uninitialized({{static_cast<int64_t>(bytes) + 1}, DataType::UInt8});
    data_ = static_cast<std::byte*>(small_.data());
  } else {
    MemoryBudget::Charge charge = MemoryScope::charge(bytes + 1, "a tensor");
    remap(round_up(bytes + 1, static_cast<size_t>(sysconf(_SC_PAGESIZE))));
    charge_ = std::move(charge);
    data_ = pages_.get();
  }
  capacity_ = bytes;
}

void Buffer::remap(size_t bytes) {
  std::unique_ptr<std::byte, Unmap> larger(map_huge_pages(bytes).release(), {bytes});
  if (const size_t held = pages_ ? pages_.get_deleter().bytes : 0; held > 0 && held <= bytes) {
    unpoison(pages_.get(), held);
    if (mremap(pages_.get(), held, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, larger.get()) ==
        MAP_FAILED) {
      // The target may be gone by now, and its address another thread's.
      static_cast<void>(larger.release());
      throw std::bad_alloc();
    }
    static_cast<void>(pages_.release());
  }
  pages_ = std::move(larger);
}

}  // namespace lamina
