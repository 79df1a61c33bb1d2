#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::conformance {

/// Which end of a buffer touches a page that faults. Bytes with a known value watch the other.
enum class GuardedEnd : uint8_t { Back, Front };

/// Memory between two inaccessible pages, reused from case to case.
class GuardedBuffer {
 public:
  GuardedBuffer() = default;
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  /// `bytes` bytes, as near to the page at `end` as `alignment` lets them be.
  std::byte* place(size_t bytes, size_t alignment, GuardedEnd end);
  std::byte* data() const { return data_; }
  /// Whether the bytes on either side are as `place` left them.
  bool has_clean_margins() const;

 private:
  void reserve(size_t bytes);
  void release();

  std::byte* pages_ = nullptr;
  size_t capacity_ = 0;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
  size_t margin_before_ = 0;
  size_t margin_after_ = 0;
};

}  // namespace lamina::conformance
