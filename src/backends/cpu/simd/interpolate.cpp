#include "cpu/simd/interpolate.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/interpolate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/taps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class T>
HWY_INLINE void repeat_as(const RepeatedRows how, const T* from, size_t rows, T* to) {
  for (size_t row = 0; row < rows; ++row, from += how.columns) {
    for (size_t copy = 0; copy < how.down; ++copy, to += how.across * how.columns) {
      for_widest<T>(how.columns, [&](auto d, size_t i) LAMINA_INLINE_LAMBDA {
        const auto v = hn::LoadU(d, from + i);
        if (how.across == 2) return hn::StoreInterleaved2(v, v, d, to + 2 * i);
        if (how.across == 3) return hn::StoreInterleaved3(v, v, v, d, to + 3 * i);
        hn::StoreInterleaved4(v, v, v, v, d, to + 4 * i);
      });
    }
  }
}

void repeat_elements(const RepeatedRows& how, const void* from, size_t rows, void* to) {
  if (how.element_bytes == 1) {
    return repeat_as(how, static_cast<const uint8_t*>(from), rows, static_cast<uint8_t*>(to));
  }
  repeat_as(how, static_cast<const uint32_t*>(from), rows, static_cast<uint32_t*>(to));
}

void weigh_cells(const WeightedTaps& given, const float* from, size_t width, float* to) {
  const WeightedTaps taps = given;
  for (size_t i = 0; i < taps.outputs; ++i) {
    const size_t first = static_cast<size_t>(taps.cells[2 * i]) - taps.origin;
    const auto count = static_cast<size_t>(taps.cells[2 * i + 1]);
    const float* weights = taps.weights + i * taps.most_cells;
    const auto each_cell = [&](const auto& visit) LAMINA_INLINE_LAMBDA {
      for (size_t k = 0; k < count; ++k) visit(from + (first + k) * width, weights[k]);
    };
    fold_taps(width, count == 0 ? taps.outside : 0.0F, each_cell, WeightedSum{}, to + i * width);
  }
}

/// Not fused, since quantised results depend on each rounding.
template <class Lanes, class D = hn::ScalableTag<float>>
HWY_INLINE hn::Vec<D> mix(Lanes lanes, const float* low, const float* high, float weight,
                          D d = {}) {
  const auto start = lanes.load(d, low);
  return hn::Add(start, hn::Mul(hn::Sub(lanes.load(d, high), start), hn::Set(d, weight)));
}

template <size_t kStep>
HWY_INLINE void along_by(const float* from, std::span<const ResizeSample> samples, size_t channels,
                         float* to) {
  const hn::FixedTag<float, kStep> d;
  for (const ResizeSample sample : samples) {
    const float* low = from + static_cast<size_t>(sample.low) * channels;
    const float* high = from + static_cast<size_t>(sample.high) * channels;
    // What spills past this pixel is overwritten by the next.
    for (size_t c = 0; c < (kStep < kLanes ? 1 : channels); c += kStep) {
      hn::StoreU(mix(Whole{}, low + c, high + c, sample.weight, d), d, to + c);
    }
    to += channels;
  }
}

void along(const float* from, std::span<const ResizeSample> samples, size_t channels, float* to) {
  if (channels == 1) return along_by<1>(from, samples, 1, to);
  if (channels <= 4) return along_by<4>(from, samples, channels, to);
  if (channels <= 8) return along_by<HWY_MIN(kLanes, 8)>(from, samples, channels, to);
  along_by<kLanes>(from, samples, channels, to);
}

void between(const float* top, const float* bottom, float weight, float* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(mix(lanes, top + i, bottom + i, weight), kF32, to + i);
  });
}

template <class Code>
void between_to_codes(const float* top, const float* bottom, float weight, float scale,
                      CodeFormat format, Code* to, size_t count) {
  const CodeEncoder encoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    encoder.store(hn::Mul(mix(lanes, top + i, bottom + i, weight), splat(scale)), lanes, to + i);
  });
}

}  // namespace

const InterpolateKernels& interpolate_kernels() {
  static constexpr InterpolateKernels kKernels{
      repeat_elements,           weigh_cells, along, between, between_to_codes<uint8_t>,
      between_to_codes<uint16_t>};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const InterpolateKernels& interpolate_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::interpolate_kernels)();
}

}  // namespace lamina::cpu
#endif
