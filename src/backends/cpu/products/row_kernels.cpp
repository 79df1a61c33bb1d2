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

void widen(const uint8_t* from, ByteCoding coding, int16_t* to, size_t count) {
  for_each_vector<int16_t>(count, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    hn::StoreU(load_centred(d, from + i, coding), d, to + i);
  });
}

void widen_to_floats(const uint8_t* from, ByteCoding coding, float* to, size_t count) {
  size_t done = 0;
#if HWY_ARCH_ARM_A64
  // NEON widens by one size at a time, so a whole vector of bytes shares the first step.
  const uint8x16_t offset = vdupq_n_u8(static_cast<uint8_t>(coding.offset));
  for (; done + 16 <= count; done += 16) {
    const uint8x16_t bytes = veorq_u8(vld1q_u8(from + done), vdupq_n_u8(coding.flip));
    const int16x8_t low = vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(bytes), vget_low_u8(offset)));
    const int16x8_t high = vreinterpretq_s16_u16(vsubl_high_u8(bytes, offset));
    vst1q_f32_x4(
        to + done,
        {vcvtq_f32_s32(vmovl_s16(vget_low_s16(low))), vcvtq_f32_s32(vmovl_high_s16(low)),
         vcvtq_f32_s32(vmovl_s16(vget_low_s16(high))), vcvtq_f32_s32(vmovl_high_s16(high))});
  }
#endif
  for_each_vector<float>(count - done, [=](auto d, size_t i) LAMINA_INLINE_LAMBDA {
    const hn::RebindToSigned<decltype(d)> ints;
    hn::StoreU(hn::ConvertTo(d, load_centred(ints, from + done + i, coding)), d, to + done + i);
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
  Ints steps[kVectors];
  LAMINA_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    steps[i] = round_in_range(hn::Div(values[i], hn::Set(kFloats, scale)));
    sums = hn::Add(sums, steps[i]);
  }
  static constexpr ByteRounding kSigned;
  const hn::CappedTag<int8_t, kInputBlock> part;
  LAMINA_UNROLL
  for (size_t i = 0; i < kVectors; i += 4) {
    const auto bytes = ByteRounder(kSigned).saturate(
        steps[i], steps[i + 1], steps[(i + 2) % kVectors], steps[(i + 3) % kVectors]);
#if HWY_TARGET == HWY_AVX3
    hn::StoreU(half_of(bytes, 0), part, block.values);
#else
    hn::StoreU(bytes, part, block.values + i * kLanes);
#endif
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
  for (const float* next = values; i + 4 * kLanes <= count; i += 4 * kLanes, next += 4 * kLanes) {
    LAMINA_UNROLL
    for (size_t v = 0; v < 4; ++v) take(hn::LoadU(kFloats, next + v * kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) take(hn::LoadU(kFloats, values + i));
  take(load_first(kFloats, values + i, count - i));
  return {std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, low))),
          std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, high)))};
}

void quantize_to_bytes(const float* from, DynamicRange range, Format format, uint8_t* to,
                       size_t count) {
  ByteCoding coding = ByteCoding::of(Format::UInt8, range.zero_point);
  if (format == Format::ProductByte) coding = coding.for_products();
  // Only a scale of NaN makes a NaN, and its zero point is the lowest value.
  if (!std::isfinite(range.scale)) return void(std::fill_n(to, count, coding.zero_byte()));
  const ByteRounding rounding =
      coding.rounding(Bounds{0, UINT8_MAX}.minus(static_cast<float>(range.zero_point)));
  const ByteRounder rounder(rounding);
  const Floats scale = hn::Set(kFloats, range.scale);
  const auto quantize = [&](const float* four) LAMINA_INLINE_LAMBDA {
    const auto steps = [&](size_t v) LAMINA_INLINE_LAMBDA {
      return rounder.round(hn::Div(hn::LoadU(kFloats, four + v * kLanes), scale));
    };
    return hn::BitCast(hn::ScalableTag<uint8_t>(), rounder(steps(0), steps(1), steps(2), steps(3)));
  };
  for (; count >= 4 * kLanes; count -= 4 * kLanes, from += 4 * kLanes, to += 4 * kLanes)
    WholeVectors{}.store(quantize(from), to);
  if (count == 0) return;
  float rest[4 * kLanes] = {};
  std::copy_n(from, count, rest);
  PartVector{count}.store(quantize(rest), to);
}

void quantize_to_int16(const float* from, DynamicRange range, int16_t* to, size_t count) {
  const Floats scale = hn::Set(kFloats, range.scale);
  const Clamp clamp(Bounds{0, UINT8_MAX}.minus(static_cast<float>(range.zero_point)));
  if (!std::isfinite(range.scale)) return void(std::fill_n(to, count, 0));
  const auto quantize = [&](auto access, size_t i) LAMINA_INLINE_LAMBDA {
    access.store(narrow(round_in_range(clamp(hn::Div(access.load(from + i), scale)))), to + i);
  };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) quantize(WholeVectors{}, i);
  if (i < count) quantize(PartVector{count - i}, i);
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
  static constexpr RowKernels kKernels{widen,           widen_to_floats,   flip_bits,
                                       narrow_to_bytes, max_of_rows,       max_along_row,
                                       finish_rows,     pad_channels,      quantize_blocks,
                                       find_bounds,     quantize_to_bytes, quantize_to_int16,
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
