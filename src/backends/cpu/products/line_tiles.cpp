#include "cpu/products/line_tiles.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/line_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/toom_cook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

template <size_t kPlanes, size_t kRows,
          void (*kTransform)(const Floats (&)[kRows], Floats (&)[kPlanes])>
void transform_line(const LineTransform& given) {
  const LineTransform job = given;
  for (size_t next = 0; next < job.count; next += kLanes) {
    const size_t i = std::min(next, job.count - kLanes);
    Floats rows[kRows];
    LAMINA_UNROLL
    for (size_t row = 0; row < kRows; ++row)
      rows[row] = row < job.rows ? hn::LoadU(kFloats, job.from + row * job.row_step + i)
                                 : hn::Zero(kFloats);
    Floats planes[kPlanes];
    kTransform(rows, planes);
    LAMINA_UNROLL
    for (size_t plane = 0; plane < kPlanes; ++plane)
      hn::StoreU(planes[plane], kFloats, job.planes + plane * job.plane_step + i);
  }
}

HWY_NOINLINE void finish_last_pixels(const Floats* sums, const LineOutputs& job, size_t pixel,
                                     size_t channel) {
  for (; pixel < job.pixels; pixel += job.dilation) {
    Floats one[] = {*sums++};
    finish_floats(one, *job.epilogue, job.destination,
                  TilePlace<1, 1, WholeVectors>{{}, channel, pixel * job.pixel_step + channel, 0});
  }
}

template <class Tile>
void transform_line_output(const LineOutputs& given) {
  const LineOutputs job = given;
  const Epilogue epilogue = *job.epilogue;
  const float* tile = job.planes;
  for (size_t first = 0; first < job.pixels; first += Tile::kOutputs * job.dilation) {
    for (size_t pixel = first; pixel < std::min(first + job.dilation, job.pixels);
         ++pixel, tile += job.channels.size()) {
      for (size_t next = job.channels.begin; next < job.channels.end; next += kLanes) {
        const size_t channel = std::min(next, job.channels.end - kLanes);
        Floats planes[Tile::kInputs];
        LAMINA_UNROLL
        for (size_t plane = 0; plane < Tile::kInputs; ++plane)
          planes[plane] =
              hn::LoadU(kFloats, tile + plane * job.plane_step + channel - job.channels.begin);
        // The point 1 counts once in every output.
        if (job.biases != nullptr)
          planes[1] = hn::Add(planes[1], hn::LoadU(kFloats, job.biases + channel));
        Floats sums[Tile::kOutputs];
        Tile::output(planes, sums);
        if (pixel + (Tile::kOutputs - 1) * job.dilation >= job.pixels) {
          Floats spilled[Tile::kOutputs];
          LAMINA_UNROLL
          for (size_t i = 0; i + 1 < Tile::kOutputs; ++i) spilled[i] = sums[i];
          finish_last_pixels(spilled, given, pixel, channel);
          continue;
        }
        finish_floats(
            sums, epilogue, job.destination,
            TilePlace<Tile::kOutputs, 1, WholeVectors>{
                {}, channel, pixel * job.pixel_step + channel, job.dilation * job.pixel_step});
      }
    }
  }
}

template <size_t kOutputs, size_t kTaps>
LineKernels line_kernels_of() {
  using Tile = ToomCook<kOutputs, kTaps>;
  constexpr size_t kPlanes = Tile::kInputs;
  return {transform_line<kPlanes, kTaps, Tile::weights>,
          transform_line<kPlanes, kPlanes, Tile::input>, transform_line_output<Tile>};
}

}  // namespace

LineKernels line_kernels(size_t tile, size_t taps) {
  if (tile == 6) return taps == 3 ? line_kernels_of<6, 3>() : line_kernels_of<6, 5>();
  if (taps <= 4) return taps == 3 ? line_kernels_of<4, 3>() : line_kernels_of<4, 4>();
  return taps == 5 ? line_kernels_of<4, 5>() : line_kernels_of<4, 7>();
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

LineKernels line_kernels(InstructionSet set, size_t tile, size_t taps) {
  return LAMINA_FOR_TARGET(set, products::line_kernels)(tile, taps);
}

}  // namespace lamina::cpu
#endif
