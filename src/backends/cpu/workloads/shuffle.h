#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cpu/products/share.h"
#include "cpu/simd/move.h"

namespace lamina::cpu {

/// Writes short, adjacent rows whose bytes all come from their sources by one pattern, as pixels do
/// when their channels are reversed, picked or joined. It moves a vector at a time, however short
/// the runs of adjacent bytes are.
class Shuffle {
 public:
  /// Where one byte of the first row comes from.
  struct Origin {
    size_t source;
    ptrdiff_t offset;
  };

  /// Longer rows take too long to plan.
  static constexpr size_t kLongestRow = 256;
  /// Fewer bytes than this in all do not repay the planning.
  static constexpr size_t kLeastBytes = 1024;

  /// Each source moves on by its step, in bytes, from one row to the next. Nothing if the bytes are
  /// too scattered.
  static std::optional<Shuffle> of(std::vector<Origin> row, std::vector<ptrdiff_t> steps,
                                   const MoveKernels& move);

  /// The pointers are to the first of all rows.
  void run(std::span<const void* const> sources, std::byte* to, Interval rows) const;

 private:
  struct Window {
    Origin start;
    std::array<uint8_t, kShuffleBytes> places;
  };
  /// One vector of a group of rows.
  struct Piece {
    size_t offset = 0;
    size_t count = 0;
    std::array<Window, kMostShuffleWindows> windows{};
  };

  Origin origin_in_group(size_t byte) const;
  /// For each source, the offset past the last byte that a group reads. Nothing unless a window
  /// fits among those that it reads, since it must not reach outside the tensor.
  std::optional<std::vector<ptrdiff_t>> ends_of_reads() const;
  std::optional<Piece> piece_at(size_t offset, std::span<const ptrdiff_t> ends) const;
  void run_groups(std::span<const void* const> sources, std::byte* to, size_t first_row,
                  size_t groups) const;

  std::vector<Origin> row_;
  std::vector<ptrdiff_t> steps_;
  const MoveKernels* move_ = nullptr;
  /// How many rows are written together, so that they fill whole vectors.
  size_t group_ = 1;
  std::vector<Piece> pieces_;
};

}  // namespace lamina::cpu
