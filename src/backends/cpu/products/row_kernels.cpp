#include "cpu/products/row_kernels.h"

#include "cpu/products/share.h"

#include <algorithm>
#include <bit>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/row_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// Calls `body(d, index)` for whole vectors of `Widest`, and then for single lanes.
template <class Widest, class Body>
HWY_INLINE void for_each_vector(size_t count, Body body) {
  const hn::ScalableTag<Widest> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<Widest, 1>(), i);
}

/// Calls `body(channel)` for each vector of a pixel; the last steps back to end with the channels.
template <class Body>
HWY_INLINE void for_each_channel_vector(size_t channels, Body body) {
  for (size_t channel = 0; channel + kLanes < channels; channel += kLanes) body(channel);
  body(channels - kLanes);
}

template <class D>
HWY_INLINE hn::Vec<D> load_centred(D d, const uint8_t* from, ByteCoding coding) {
  const hn::Rebind<uint8_t, D> bytes;
  const auto flipped = hn::Xor(hn::LoadU(bytes, from), hn::Set(bytes, coding.flip));
  return hn::Sub(hn::PromoteTo(d, flipped), hn::Set(d, coding.offset));
}

template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const int16_t* from) {
  const auto shorts = hn::LoadU(hn::Rebind<int16_t, D>(), from);
  return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), shorts));
}

void widen(const uint8_t* from, ByteCoding coding, int16_t* to, size_t count) {
  for_each_vector<int16_t>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    hn::StoreU(load_centred(d, from + i, coding), d, to + i);
  });
}

void widen_to_floats(const uint8_t* from, ByteCoding coding, float* to, size_t count) {
  for_each_vector<float>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    const hn::RebindToSigned<decltype(d)> ints;
    hn::StoreU(hn::ConvertTo(d, load_centred(ints, from + i, coding)), d, to + i);
  });
}

void flip_bits(const uint8_t* from, uint8_t bits, uint8_t* to, size_t count) {
  for_each_vector<uint8_t>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    hn::StoreU(hn::Xor(hn::LoadU(d, from + i), hn::Set(d, bits)), d, to + i);
  });
}

void narrow_to_bytes(const int16_t* from, ByteCoding coding, uint8_t* to, size_t count) {
  for_each_vector<int16_t>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    const hn::Rebind<uint8_t, decltype(d)> bytes;
    const auto flipped =
        hn::DemoteTo(bytes, hn::Add(hn::LoadU(d, from + i), hn::Set(d, coding.offset)));
    hn::StoreU(hn::Xor(flipped, hn::Set(bytes, coding.flip)), bytes, to + i);
  });
}

void to_floats(const int16_t* from, float* to, size_t count) {
  for_each_vector<float>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    hn::StoreU(load_floats(d, from + i), d, to + i);
  });
}

void add(const int16_t* a, const int16_t* b, const CentredSum& sum, int16_t* to, size_t count) {
  for_each_vector<float>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    const hn::Rebind<int16_t, decltype(d)> shorts;
    const auto total = hn::Add(hn::Mul(load_floats(d, a + i), hn::Set(d, sum.a_scale)),
                               hn::Mul(load_floats(d, b + i), hn::Set(d, sum.b_scale)));
    const auto clamped =
        hn::Min(hn::Max(total, hn::Set(d, sum.bounds.low)), hn::Set(d, sum.bounds.high));
    if constexpr (hn::MaxLanes(decltype(d)()) == kLanes) {
      hn::StoreU(narrow(round_in_range(clamped)), shorts, to + i);
    } else {
      hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(clamped)), shorts, to + i);
    }
  });
}

void max_of_rows(const float* a, const float* b, const float* c, float* to, size_t count) {
  for_each_channel_vector(count, [=](size_t i) LAMINA_INLINE_LAMBDA {
    const Floats most = extreme_of<true>(hn::LoadU(kFloats, a + i), hn::LoadU(kFloats, b + i));
    hn::StoreU(b == c ? most : extreme_of<true>(most, hn::LoadU(kFloats, c + i)), kFloats, to + i);
  });
}

/// `kCells` is 0 for any number.
template <size_t kCells>
HWY_INLINE void max_of_pixels(const float* from, size_t cells, size_t channels, float* to) {
  for_each_channel_vector(channels, [=](size_t channel) LAMINA_INLINE_LAMBDA {
    Floats most = hn::LoadU(kFloats, from + channel);
    for (size_t i = 1; i < (kCells > 0 ? kCells : cells); ++i)
      most = extreme_of<true>(most, hn::LoadU(kFloats, from + i * channels + channel));
    hn::StoreU(most, kFloats, to + channel);
  });
}

void max_along_row(const float* from, const MaxLine& geometry, float* to) {
  const MaxLine line = geometry;
  for (size_t x = 0; x < line.output_width; ++x, to += line.channels) {
    const size_t start = x * line.stride;
    const size_t begin = std::max(start, line.pad_before) - line.pad_before;
    const size_t cells = std::min(start + line.window - line.pad_before, line.input_width) - begin;
    const float* const first = from + begin * line.channels;
    if (cells == 2) {
      max_of_pixels<2>(first, cells, line.channels, to);
    } else if (cells == 3) {
      max_of_pixels<3>(first, cells, line.channels, to);
    } else {
      max_of_pixels<0>(first, cells, line.channels, to);
    }
  }
}

template <size_t kPixels>
HWY_INLINE void finish_row_tiles(const float* from, size_t channels, Interval pixels,
                                 const Epilogue epilogue, const Destination to) {
  for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += kPixels) {
    for (size_t next = 0; next < channels; next += kLanes) {
      const size_t channel = std::min(next, channels - kLanes);
      const size_t first = pixel * channels + channel;
      Floats values[kPixels];
      LAMINA_UNROLL
      for (size_t i = 0; i < kPixels; ++i)
        values[i] = hn::LoadU(kFloats, from + first + i * channels);
      finish_floats(values, epilogue, to,
                    TilePlace<kPixels, 1, WholeVectors>{{}, channel, first, channels});
    }
  }
}

void finish_rows(const float* from, size_t channels, size_t pixels, const Epilogue& epilogue,
                 const Destination& to) {
  constexpr size_t kPixels = 4;
  const size_t whole = pixels / kPixels * kPixels;
  finish_row_tiles<kPixels>(from, channels, {0, whole}, epilogue, to);
  finish_row_tiles<1>(from, channels, {whole, pixels}, epilogue, to);
}

void pad_channels(const float* from, size_t channels, float* to, size_t padded, size_t pixels) {
  for (; pixels > 0; --pixels, from += channels, to += padded) {
    // The zeros go first, since the lowest vector of them may reach into the values.
    for (size_t end = padded; end > channels; end -= kLanes) {
      hn::StoreU(hn::Zero(kFloats), kFloats, opaque(to + end - kLanes));
    }
    for_each_channel_vector(channels, [&](size_t channel) LAMINA_INLINE_LAMBDA {
      hn::StoreU(hn::LoadU(kFloats, from + channel), kFloats, opaque(to + channel));
    });
  }
}

HWY_INLINE void quantize_block(const float* from, int32_t zero_point, InputBlock& block) {
  constexpr size_t kVectors = kInputBlock / kLanes;
  Floats values[kVectors];
  // As integers, magnitudes keep their order, and NaN lies above infinity.
  Ints peak = hn::Zero(kInts);
  LAMINA_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    values[i] = hn::LoadU(kFloats, from + i * kLanes);
    peak = hn::Max(peak, hn::BitCast(kInts, hn::Abs(values[i])));
  }
  const float scale =
      scale_spanning(std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, peak))), INT8_MAX);
  Ints sums = hn::Zero(kInts);
  LAMINA_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    const Ints steps = round_in_range(hn::Div(values[i], hn::Set(kFloats, scale)));
    WholeVectors{}.store(low_bytes(steps), reinterpret_cast<uint8_t*>(block.values) + i * kLanes);
    sums = hn::Add(sums, steps);
  }
  block.scale = scale;
  // After a NaN the integers mean nothing, but must stay small.
  block.sum = static_cast<int16_t>(hn::GetLane(hn::SumOfLanes(kInts, sums)));
  block.zero_term = -zero_point * block.sum;
}

void quantize_blocks(const float* from, size_t step, size_t rows, const CodeLayout& weights,
                     InputBlock* to) {
  const size_t depth = weights.depth;
  const int32_t zero_point = weights.blocks.zero_point;
  for (; rows > 0; --rows, from += step) {
    for (size_t k = 0; k < depth; k += kInputBlock) {
      const float* values = from + k;
      float padded[kInputBlock];
      if (HWY_UNLIKELY(k + kInputBlock > depth)) {
        std::fill(std::copy(values, from + depth, padded), std::end(padded), 0.0F);
        values = padded;
      }
      quantize_block(values, zero_point, *to++);
    }
  }
}

Bounds find_bounds(const float* values, size_t count) {
  // As integers, the bits of positive floats keep their order when signed, and those of negative
  // ones theirs when unsigned. NaN lies beyond infinity in both.
  const hn::RebindToUnsigned<decltype(kInts)> words;
  Ints high = hn::Zero(kInts);
  auto low = hn::Set(words, std::bit_cast<uint32_t>(-0.0F));
  const auto take = [&](Floats x) LAMINA_INLINE_LAMBDA {
    high = hn::Max(high, hn::BitCast(kInts, x));
    low = hn::Max(low, hn::BitCast(words, x));
  };
  size_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) take(hn::LoadU(kFloats, values + i));
  take(load_first(kFloats, values + i, count - i));
  return {std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, low))),
          std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, high)))};
}

/// Calls `store(access, index, centred)` for each vector.
template <class Store>
HWY_INLINE void quantize_centred(const float* from, DynamicRange range, size_t count, Store store) {
  const Floats scale = hn::Set(kFloats, range.scale);
  const Floats low = hn::Set(kFloats, static_cast<float>(-range.zero_point));
  const Floats high = hn::Set(kFloats, static_cast<float>(UINT8_MAX - range.zero_point));
  // Only a scale of NaN makes a NaN, and its zero point is the lowest value.
  const bool is_finite = std::isfinite(range.scale);
  const auto quantize = [&](auto access, size_t i) LAMINA_INLINE_LAMBDA {
    const Floats steps = is_finite ? hn::Div(access.load(from + i), scale) : low;
    store(access, i, round_in_range(hn::Min(hn::Max(steps, low), high)));
  };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) quantize(WholeVectors{}, i);
  if (i < count) quantize(PartVector{count - i}, i);
}

void quantize_to_bytes(const float* from, DynamicRange range, uint8_t flip, uint8_t* to,
                       size_t count) {
  const Ints zero = hn::Set(kInts, range.zero_point ^ flip);
  quantize_centred(from, range, count,
                   [=](auto access, size_t i, Ints centred) LAMINA_INLINE_LAMBDA {
                     access.store(low_bytes(hn::Add(centred, zero)), to + i);
                   });
}

void quantize_to_int16(const float* from, DynamicRange range, int16_t* to, size_t count) {
  quantize_centred(from, range, count,
                   [=](auto access, size_t i, Ints centred)
                       LAMINA_INLINE_LAMBDA { access.store(narrow(centred), to + i); });
}

void pack_in_fours(const ByteColumns& columns, int32_t* sums) {
  const hn::Rebind<uint8_t, decltype(kInts)> bytes;
  const auto flip = hn::Set(bytes, columns.flip);
  const Ints sign = hn::Set(kInts, 0x80);
  Ints total = hn::Zero(kInts);
  const auto load = [&](size_t row) LAMINA_INLINE_LAMBDA {
    if (row >= columns.rows) return hn::Zero(kInts);
    const Ints low = hn::PromoteTo(
        kInts, hn::Xor(hn::LoadU(bytes, columns.from + row * columns.row_step), flip));
    total = hn::Add(total, hn::Sub(hn::Xor(low, sign), sign));
    return low;
  };
  std::byte* to = columns.to;
  for (size_t row = 0; row < columns.rows; row += 4, to += columns.step_bytes) {
    const Ints first = load(row);
    const Ints second = hn::ShiftLeft<8>(load(row + 1));
    const Ints third = hn::ShiftLeft<16>(load(row + 2));
    const Ints fourth = hn::ShiftLeft<24>(load(row + 3));
    hn::StoreU(hn::Or(hn::Or(first, second), hn::Or(third, fourth)), kInts,
               reinterpret_cast<int32_t*>(to));
  }
  hn::StoreU(total, kInts, sums);
}

}  // namespace

const RowKernels& row_kernels() {
  static constexpr RowKernels kKernels{widen,
                                       widen_to_floats,
                                       flip_bits,
                                       narrow_to_bytes,
                                       to_floats,
                                       add,
                                       max_of_rows,
                                       max_along_row,
                                       finish_rows,
                                       pad_channels,
                                       quantize_blocks,
                                       find_bounds,
                                       quantize_to_bytes,
                                       quantize_to_int16,
                                       pack_in_fours};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const RowKernels& row_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::row_kernels)();
}

}  // namespace lamina::cpu
#endif
