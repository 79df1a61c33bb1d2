#pragma once

#include <algorithm>
#include <cstddef>

#include "cpu/products/share.h"
#include "cpu/simd/move.h"

namespace lamina::cpu {

/// Rows that fill few lanes, such as a detector's two classes. Work along them is faster on a copy
/// in which some of them are adjacent columns.
class ShortRows {
 public:
  /// The elements from one line of the copy to the next. It is no power of two, so that a column
  /// spreads over the cache.
  static constexpr size_t kPitch = 144;

  ShortRows(size_t length, size_t element_bytes, InstructionSet set)
      : length_(length), element_bytes_(element_bytes), move_(&move_kernels(set)) {}

  bool suits(size_t rows) const {
    constexpr size_t kManyRows = 16;
    return length_ > 1 && length_ <= (element_bytes_ == 4 ? kLongest : kLongest / 3) &&
           rows >= kManyRows;
  }

  /// Calls `body(rows, columns)` until all `rows` of `from` are done. If there is a `to`, whatever
  /// the body leaves in the columns becomes its rows.
  template <class Body>
  void for_columns(const void* from, void* to, Interval rows, const Body& body) const {
    alignas(64) std::byte columns[kLongest * kPitch * 4];
    const auto row_bytes = static_cast<ptrdiff_t>(length_ * element_bytes_);
    const auto pitch_bytes = static_cast<ptrdiff_t>(kPitch * element_bytes_);
    for (size_t first = rows.begin; first < rows.end; first += kPitch) {
      const size_t count = std::min(kPitch, rows.end - first);
      const size_t offset = first * length_ * element_bytes_;
      move_->transpose(
          {static_cast<const std::byte*>(from) + offset, row_bytes, columns, pitch_bytes, count},
          length_, element_bytes_);
      body(Interval{first, first + count}, static_cast<void*>(columns));
      if (to == nullptr) continue;
      move_->transpose(
          {columns, pitch_bytes, static_cast<std::byte*>(to) + offset, row_bytes, length_}, count,
          element_bytes_);
    }
  }

 private:
  static constexpr size_t kLongest = 24;

  size_t length_;
  size_t element_bytes_;
  const MoveKernels* move_;
};

}  // namespace lamina::cpu
