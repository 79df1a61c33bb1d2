#include "cpu/simd/move.h"

#include <cstring>
#include <utility>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/move.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"
#include "cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

// Past this, a call to memcpy pays for itself.
constexpr size_t kLongRun = 512;
// A run this long stays in the L1 cache while it is copied.
constexpr size_t kCachedRun = 16384;
constexpr size_t kCacheLine = 64;
constexpr size_t kWidestPiece = kLanes * sizeof(float);
// Wider tiles gain nothing on data that are seldom aligned to them.
constexpr size_t kVectorBytes = HWY_MIN(kLanes * sizeof(float), 32);

/// Elements are moved as bytes, since their type and even their alignment are not known here.
template <class D>
HWY_INLINE hn::Vec<D> load_as(D d, const std::byte* from) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
}

template <class V>
HWY_INLINE void store_bytes(V vector, std::byte* to) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(to));
}

template <class Byte>
HWY_INLINE Byte* row_at(Byte* first, ptrdiff_t step, size_t row) {
  return first + step * static_cast<ptrdiff_t>(row);
}

/// Covers each row with the largest pieces that fit it, the last of which overlaps the others.
/// `start_row(piece, from)` gives the function from an offset to its piece.
template <size_t kPiece, size_t kLeast, class StartRow>
HWY_INLINE void write_in_pieces(const MoveBlock block, size_t bytes, const StartRow& start_row) {
  if constexpr (kPiece > kLeast) {
    if (bytes < kPiece) return write_in_pieces<kPiece / 2, kLeast>(block, bytes, start_row);
  }
  const size_t last = bytes - kPiece;
  if (last == 0) {
    for (size_t row = 0; row < block.rows; ++row) {
      const auto piece_at =
          start_row(hn::FixedTag<uint8_t, kPiece>(), row_at(block.from, block.from_step, row));
      store_bytes(piece_at(0), row_at(block.to, block.to_step, row));
    }
    return;
  }
  for (size_t row = 0; row < block.rows; ++row) {
    const auto piece_at =
        start_row(hn::FixedTag<uint8_t, kPiece>(), row_at(block.from, block.from_step, row));
    std::byte* to = row_at(block.to, block.to_step, row);
    store_bytes(piece_at(0), to);
    if constexpr (kPiece == kWidestPiece) {
      for (size_t i = kPiece; i < last; i += kPiece) store_bytes(piece_at(i), to + i);
    }
    store_bytes(piece_at(last), to + last);
  }
}

void copy_rows(const MoveBlock& block, size_t bytes) {
  if (bytes < kLongRun) {
    return write_in_pieces<kWidestPiece, 1>(
        block, bytes, [](auto piece, const std::byte* from) LAMINA_INLINE_LAMBDA {
          return [=](size_t i) LAMINA_INLINE_LAMBDA { return load_as(piece, from + i); };
        });
  }
  for (size_t row = 0; row < block.rows; ++row) {
    std::memcpy(row_at(block.to, block.to_step, row), row_at(block.from, block.from_step, row),
                bytes);
  }
}

void copy(const MoveBlock& block, size_t bytes) {
  const size_t total = block.rows * bytes;
  if (block.from_step != 0 || block.to_step != static_cast<ptrdiff_t>(bytes) ||
      total <= 2 * kLongRun)
    return copy_rows(block, bytes);
  // One row, over and over. What is written already is copied in ever longer runs.
  const size_t seeded = kLongRun / bytes + 1;
  copy_rows({block.from, 0, block.to, block.to_step, seeded}, bytes);
  for (size_t done = seeded * bytes, run = done; done < total;) {
    std::memcpy(block.to + done, block.to, HWY_MIN(run, total - done));
    done += run;
    if (done <= kCachedRun) run = done;
  }
}

template <class T>
void fill_as(const MoveBlock& block, size_t columns) {
  write_in_pieces<kWidestPiece, sizeof(T)>(
      block, columns * sizeof(T), []<class D>(D, const std::byte* from) LAMINA_INLINE_LAMBDA {
        T value;
        std::memcpy(&value, from, sizeof value);
        const auto repeated = hn::Set(hn::Repartition<T, D>(), value);
        return [=](size_t) LAMINA_INLINE_LAMBDA { return repeated; };
      });
}

void fill(const MoveBlock& block, size_t columns, size_t element_bytes) {
  if (element_bytes == 1) return fill_as<uint8_t>(block, columns);
  if (element_bytes == 2) return fill_as<uint16_t>(block, columns);
  if (element_bytes == 4) return fill_as<uint32_t>(block, columns);
  fill_as<uint64_t>(block, columns);
}

template <class T>
struct Tile {
  static constexpr size_t kColumns = 16 / sizeof(T);
  static constexpr size_t kKernels = kVectorBytes / sizeof(T);
  using Tag = hn::FixedTag<T, kKernels>;
  using V = hn::Vec<Tag>;

  static HWY_INLINE void transpose(const std::byte* from, ptrdiff_t from_step, std::byte* to,
                                   ptrdiff_t to_step) {
    const hn::FixedTag<T, kColumns> half;
    V rows[kColumns];
    LAMINA_UNROLL
    for (size_t i = 0; i < kColumns; ++i) {
      const auto lower = load_as(half, row_at(from, from_step, i));
      if constexpr (kKernels == kColumns) {
        rows[i] = lower;
      } else {
        rows[i] = hn::Combine(Tag(), load_as(half, row_at(from, from_step, i + kColumns)), lower);
      }
    }
    transpose_squares<kColumns>(rows);
    LAMINA_UNROLL
    for (size_t i = 0; i < kColumns; ++i) store_bytes(rows[i], row_at(to, to_step, i));
  }
};

/// Strips a cache line wide, so that every line is read once and few are being written at a time.
template <class T>
HWY_INLINE void transpose_tiles(const MoveBlock block, size_t columns) {
  constexpr size_t kStrip = kCacheLine / sizeof(T);
  constexpr size_t kColumns = Tile<T>::kColumns;
  for (size_t strip = 0; strip < columns; strip += kStrip) {
    const size_t end = HWY_MIN(strip + kStrip, columns);
    for_overlapping<Tile<T>::kKernels>(block.rows, [&](size_t row) LAMINA_INLINE_LAMBDA {
      for (size_t next = strip; next < end; next += kColumns) {
        const size_t column = HWY_MIN(next, columns - kColumns);
        Tile<T>::transpose(
            row_at(block.from, block.from_step, row) + column * sizeof(T), block.from_step,
            row_at(block.to, block.to_step, column) + row * sizeof(T), block.to_step);
      }
    });
  }
}

#if HWY_TARGET == HWY_AVX3
constexpr size_t kLineWords = kCacheLine / sizeof(uint32_t);

/// Squares whose rows are whole cache lines.
void transpose_lines(const MoveBlock block, size_t columns) {
  const hn::FixedTag<uint32_t, kLineWords> d;
  // A load that straddles two lines fetches both, and the second is gone before it is wanted.
  const size_t to_boundary =
      kLineWords - reinterpret_cast<uintptr_t>(block.from) % kCacheLine / sizeof(uint32_t);
  const bool aligns =
      columns >= 8 * kLineWords && block.from_step % static_cast<ptrdiff_t>(kCacheLine) == 0;
  for (size_t next = 0; next < columns; next += next == 0 && aligns ? to_boundary : kLineWords) {
    const size_t column = HWY_MIN(next, columns - kLineWords);
    for_overlapping<kLineWords>(block.rows, [&](size_t row) LAMINA_INLINE_LAMBDA {
      hn::Vec<decltype(d)> lines[kLineWords];
      const std::byte* from = row_at(block.from, block.from_step, row) + column * sizeof(uint32_t);
      LAMINA_UNROLL
      for (auto& line : lines)
        line = load_as(d, std::exchange(from, opaque(from + block.from_step)));
      transpose_words(lines);
      std::byte* to = row_at(block.to, block.to_step, column) + row * sizeof(uint32_t);
      LAMINA_UNROLL
      for (const auto& line : lines)
        store_bytes(line, std::exchange(to, opaque(to + block.to_step)));
    });
  }
}
#endif

/// Two to four planes into pixels, as from NCHW to NHWC.
template <class T>
HWY_INLINE void interleave(const MoveBlock block, size_t columns) {
  const typename Tile<T>::Tag d;
  for_overlapping<Tile<T>::kKernels>(columns, [&](size_t column) LAMINA_INLINE_LAMBDA {
    const auto plane = [&](size_t row) LAMINA_INLINE_LAMBDA {
      return load_as(d, row_at(block.from, block.from_step, row) + column * sizeof(T));
    };
    T* to = reinterpret_cast<T*>(block.to) + column * block.rows;
    if (block.rows == 2) return hn::StoreInterleaved2(plane(0), plane(1), d, to);
    if (block.rows == 3) return hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, to);
    hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, to);
  });
}

template <class T>
HWY_INLINE void deinterleave(const MoveBlock block, size_t columns) {
  const typename Tile<T>::Tag d;
  for_overlapping<Tile<T>::kKernels>(block.rows, [&](size_t row) LAMINA_INLINE_LAMBDA {
    const T* from = reinterpret_cast<const T*>(block.from) + row * columns;
    typename Tile<T>::V planes[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    if (columns == 2) hn::LoadInterleaved2(d, from, planes[0], planes[1]);
    if (columns == 3) hn::LoadInterleaved3(d, from, planes[0], planes[1], planes[2]);
    if (columns == 4) hn::LoadInterleaved4(d, from, planes[0], planes[1], planes[2], planes[3]);
    LAMINA_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      if (i < columns) store_bytes(planes[i], row_at(block.to, block.to_step, i) + row * sizeof(T));
    }
  });
}

template <size_t kBytes>
void transpose_singly(const MoveBlock block, size_t columns) {
  for (size_t column = 0; column < columns; ++column) {
    for (size_t row = 0; row < block.rows; ++row) {
      std::memcpy(row_at(block.to, block.to_step, column) + row * kBytes,
                  row_at(block.from, block.from_step, row) + column * kBytes, kBytes);
    }
  }
}

/// Squares of 4 by 4 pixels, which are widened to words on the way. Each load and store covers 4
/// bytes more than its pixels, so the last two rows and columns are left to plain copies.
void transpose_triples(const MoveBlock block, size_t columns) {
  constexpr size_t kStrip = 16;
  alignas(16) static constexpr uint8_t kWiden[] = {0, 1, 2, 2, 3, 4,  5,  5,
                                                   6, 7, 8, 8, 9, 10, 11, 11};
  alignas(16) static constexpr uint8_t kNarrow[] = {0,  1,  2,  4,  5, 6, 8, 9,
                                                    10, 12, 13, 14, 0, 0, 0, 0};
  const hn::FixedTag<uint8_t, 16> bytes;
  const hn::FixedTag<uint32_t, 4> words;
  const auto widen = hn::Load(bytes, kWiden);
  const auto narrow = hn::Load(bytes, kNarrow);
  const auto covered = [](size_t count) { return count < 2 ? 0 : (count - 2) / 4 * 4; };
  const size_t height = covered(block.rows);
  const size_t width = covered(columns);
  const auto part = [&](size_t row, size_t column, size_t rows) {
    return MoveBlock{row_at(block.from, block.from_step, row) + column * 3, block.from_step,
                     row_at(block.to, block.to_step, column) + row * 3, block.to_step, rows};
  };
  for (size_t strip = 0; strip < width; strip += kStrip) {
    for (size_t row = 0; row < height; row += 4) {
      for (size_t column = strip; column < HWY_MIN(strip + kStrip, width); column += 4) {
        const MoveBlock square = part(row, column, 4);
        hn::Vec<decltype(words)> rows[4];
        LAMINA_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          const auto pixels = load_as(bytes, row_at(square.from, square.from_step, i));
          rows[i] = hn::BitCast(words, hn::TableLookupBytes(pixels, widen));
        }
        transpose_squares<4>(rows);
        LAMINA_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          store_bytes(hn::TableLookupBytes(hn::BitCast(bytes, rows[i]), narrow),
                      row_at(square.to, square.to_step, i));
        }
      }
    }
  }
  if (height < block.rows) transpose_singly<3>(part(height, 0, block.rows - height), width);
  if (width < columns) transpose_singly<3>(part(0, width, block.rows), columns - width);
}

template <class T>
void transpose_as(const MoveBlock& given, size_t columns) {
  const MoveBlock block = given;
#if HWY_TARGET == HWY_AVX3
  if (sizeof(T) == sizeof(uint32_t) && block.rows >= kLineWords && columns >= kLineWords)
    return transpose_lines(block, columns);
#endif
  if (block.rows >= Tile<T>::kKernels && columns >= Tile<T>::kColumns) {
    return transpose_tiles<T>(block, columns);
  }
  if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
    const auto are_pixels = [](size_t channels, ptrdiff_t step, size_t count) {
      return channels >= 2 && channels <= 4 && count >= Tile<T>::kKernels &&
             step == static_cast<ptrdiff_t>(channels * sizeof(T));
    };
    if (are_pixels(block.rows, block.to_step, columns)) return interleave<T>(block, columns);
    if (are_pixels(columns, block.from_step, block.rows)) return deinterleave<T>(block, columns);
  }
  transpose_singly<sizeof(T)>(block, columns);
}

void transpose(const MoveBlock& block, size_t columns, size_t element_bytes) {
  if (element_bytes == 1) return transpose_as<uint8_t>(block, columns);
  if (element_bytes == 2) return transpose_as<uint16_t>(block, columns);
  if (element_bytes == 3) return transpose_triples(block, columns);
  if (element_bytes == 4) return transpose_as<uint32_t>(block, columns);
  transpose_as<uint64_t>(block, columns);
}

template <size_t kCount>
void shuffle_from(std::span<const ShuffleWindow> given, std::byte* to, ptrdiff_t to_step,
                  size_t rows) {
  const hn::FixedTag<uint8_t, kShuffleBytes> d;
  ShuffleWindow windows[kCount];
  hn::Vec<decltype(d)> places[kCount];
  LAMINA_UNROLL
  for (size_t i = 0; i < kCount; ++i) {
    windows[i] = given[i];
    places[i] = hn::LoadU(d, given[i].places);
  }
  ptrdiff_t read[kCount] = {};
  for (ptrdiff_t written = 0; rows > 0; --rows, written += to_step) {
    auto piece = hn::Zero(d);
    LAMINA_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      const auto window = load_as(d, windows[i].from + read[i]);
      piece = hn::Or(piece, hn::TableLookupBytesOr0(window, places[i]));
      read[i] = opaque(read[i] + windows[i].step);
    }
    store_bytes(piece, to + written);
  }
}

void shuffle(std::span<const ShuffleWindow> windows, std::byte* to, ptrdiff_t to_step,
             size_t rows) {
  if (windows.size() == 1) return shuffle_from<1>(windows, to, to_step, rows);
  if (windows.size() == 2) return shuffle_from<2>(windows, to, to_step, rows);
  if (windows.size() == 3) return shuffle_from<3>(windows, to, to_step, rows);
  shuffle_from<kMostShuffleWindows>(windows, to, to_step, rows);
}

}  // namespace

const MoveKernels& move_kernels() {
  static constexpr MoveKernels kKernels{copy, fill, transpose, shuffle};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const MoveKernels& move_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::move_kernels)();
}

}  // namespace lamina::cpu
#endif
