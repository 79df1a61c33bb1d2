#pragma once

// What the operating system lends, with owners that give it back.

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>

namespace lamina {

inline constexpr size_t kHugePage = size_t{2} << 20U;

class FileDescriptor {
 public:
  /// Tests false if `number` is negative, as `open` returns it on failure.
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

struct MappingDeleter {
  size_t bytes = 0;
  void operator()(std::byte* start) const { munmap(start, bytes); }
};

using Mapping = std::unique_ptr<std::byte, MappingDeleter>;

/// The first `bytes` of a file, for reading only. Null if it cannot be mapped.
inline Mapping map_file(const FileDescriptor& file, size_t bytes, int flags = 0) {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | flags, file.get(), 0);
  return {start != MAP_FAILED ? static_cast<std::byte*>(start) : nullptr, MappingDeleter{bytes}};
}

/// Untouched pages that start at a huge page's boundary. Throws std::bad_alloc.
Mapping map_huge_pages(size_t bytes);

}  // namespace lamina
