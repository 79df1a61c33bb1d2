#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cpu/chain/op.h"
#include "cpu/chain/tensor.h"

namespace lamina::cpu {

/// Lays input rows side by side with their padding, so that every window is at a fixed offset and
/// the tiles need no border cases. Beside a dense convolution's arithmetic the copy costs little.
class PaddedRows {
 public:
  /// The lines that make up each row of a volume, and which of them to cover.
  struct Lines {
    int64_t count;
    int64_t first;
    int64_t end;
  };

  /// Covers the input's columns from `first_column` to before `end_column`.
  PaddedRows(const ImageShape& input, size_t element_bytes, int64_t first_column,
             int64_t end_column, Lines lines = {1, 0, 1})
      : height_(static_cast<int64_t>(input.height)), lines_(lines) {
    const int64_t width = static_cast<int64_t>(input.width) / std::max<int64_t>(lines.count, 1);
    const size_t pixel_bytes = input.channels * element_bytes;
    const auto bytes = [&](int64_t pixels) { return static_cast<size_t>(pixels) * pixel_bytes; };
    in_place_ =
        first_column == 0 && end_column <= width && lines.first == 0 && lines.end <= lines.count;
    if (in_place_) lines_.end = lines.count;
    width_ = static_cast<size_t>(in_place_ ? width : end_column - first_column);
    input_line_bytes_ = bytes(width);
    line_bytes_ = width_ * pixel_bytes;
    row_bytes_ = as_size(lines_.end - lines_.first) * line_bytes_;
    const int64_t begin = std::clamp<int64_t>(first_column, 0, width);
    skipped_ = bytes(begin);
    copied_ = bytes(std::clamp(end_column, begin, width) - begin);
    left_ = std::min(bytes(std::max<int64_t>(-first_column, 0)), line_bytes_);
  }

  size_t width() const { return width_; }
  size_t row_bytes() const { return row_bytes_; }

  /// Rows `first` to before `end`, which may lie outside the image: in `work`, or where they are.
  /// Each byte of the padding is `zero`, as are `spare` rows that follow them.
  const std::byte* gather(const Rows& input, int64_t first, int64_t end, std::byte* work,
                          uint8_t zero, size_t spare = 0) const {
    if (in_place_ && spare == 0 && first >= 0 && end <= height_ &&
        input.slot(static_cast<size_t>(first)) + static_cast<size_t>(end - first) <=
            input.capacity) {
      return input.at(static_cast<size_t>(first));
    }
    std::byte* to = work;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t line = lines_.first; line < lines_.end; ++line, to += line_bytes_) {
        if (row < 0 || row >= height_ || line < 0 || line >= lines_.count) {
          std::memset(to, zero, line_bytes_);
          continue;
        }
        std::memset(to, zero, left_);
        std::memcpy(to + left_,
                    input.at(as_size(row)) + as_size(line) * input_line_bytes_ + skipped_, copied_);
        std::memset(to + left_ + copied_, zero, line_bytes_ - left_ - copied_);
      }
    }
    std::memset(to, zero, spare * row_bytes_);
    return work;
  }

 private:
  int64_t height_;
  Lines lines_;
  bool in_place_;
  size_t width_;
  size_t input_line_bytes_;
  size_t line_bytes_;
  size_t row_bytes_;
  size_t left_;
  size_t skipped_;
  size_t copied_;
};

}  // namespace lamina::cpu
