#include "cpu/products/skipping_gemm.h"

#include <algorithm>
#include <array>
#include <bit>

#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

/// A block's inputs are read again for each group of panels, so they should stay in L2. But each
/// slab of weights must also serve enough pixels to be worth bringing into L1.
constexpr size_t kMarkedBytes = size_t{256} * 1024;
constexpr size_t kFewestMarkedPixels = 64;
constexpr size_t kMostMarkedPixels = 256;
/// Weights up to this size arrive soon enough without being asked for.
constexpr size_t kUnfetchedBytes = size_t{128} * 1024;

std::span<Slab> cut_into_slabs(const Windows& windows, Slab* slabs) {
  Slab* end = slabs;
  for (size_t run = 0; run < windows.run_starts.size(); ++run) {
    const size_t depth =
        windows.weight_starts != nullptr ? windows.weight_starts[run] : run * windows.run_length;
    for (size_t k = 0; k < windows.run_length; k += kSlabDepth)
      *end++ = {windows.run_starts[run] + k, depth + k,
                std::min(kSlabDepth, windows.run_length - k)};
  }
  return {slabs, end};
}

}  // namespace

SkippingGemm::SkippingGemm(InstructionSet set, const Gemm& gemm)
    : gemm_(gemm),
      kernels_(skipping_kernels(set)),
      lanes_(float_lanes(set)),
      most_vectors_(most_skipping_vectors(has_32_registers(set))),
      most_slabs_(gemm.runs() * divide_rounding_up(gemm.run_length(), kSlabDepth)),
      block_pixels_(std::clamp(kMarkedBytes / (gemm.run_length() * sizeof(float)),
                               kFewestMarkedPixels, kMostMarkedPixels)) {}

bool SkippingGemm::can_pay(InstructionSet set, const Gemm& gemm) {
  return gemm.columns() >= kFewestSkippingVectors * float_lanes(set) &&
         gemm.run_length() >= kSlabDepth * 3 / 4;
}

size_t SkippingGemm::shares(const Gemm& gemm) {
  const size_t group = divide_rounding_up<size_t>(8, gemm.kernel().tile.vectors);
  return std::max<size_t>(gemm.panels() / group, 1);
}

size_t SkippingGemm::work_bytes() const {
  const size_t pixel_bytes =
      most_vectors_ * lanes_ * sizeof(float) + sizeof(float*) + most_slabs_ * sizeof(uint64_t);
  return round_up(block_pixels_ * pixel_bytes + most_slabs_ * sizeof(Slab), 64);
}

size_t SkippingGemm::vectors_of(size_t panel) const {
  return divide_rounding_up(gemm_.columns_of({panel, gemm_.panels()}).size(), lanes_);
}

Interval SkippingGemm::first_group(Interval panels) const {
  const size_t width = vectors_of(panels.begin);
  // The wider panels come first.
  size_t alike = panels.size();
  if (vectors_of(panels.end - 1) != width) {
    for (alike = 1; vectors_of(panels.begin + alike) == width;) ++alike;
  }
  if (alike * width < kFewestSkippingVectors) return {panels.begin, panels.begin + 1};
  // Twelve vectors of 16 floats would fill L1, so such groups are only for what is left over.
  const size_t groups = width == 4 ? std::max<size_t>(alike / 2, 1)
                                   : divide_rounding_up(alike, most_vectors_ / width);
  return {panels.begin, panels.begin + alike / groups};
}

double SkippingGemm::cost(const Product& product) const {
  constexpr size_t kSamples = 16;
  if (product.pixels < 2) return 1;
  const Windows& windows = *product.windows;
  const size_t length = std::min(windows.run_length, kSlabDepth);
  size_t non_zeros = 0;
  for (size_t i = 0; i < kSamples; ++i) {
    // The pixels go in order, and the places in the window do not, so that the two are unrelated.
    const size_t place = (i * 7 % kSamples) * windows.run_starts.size();
    const size_t k = (windows.run_length - length) * (place % kSamples) / kSamples;
    const size_t pixel = (2 * i + 1) * (product.pixels - 1) / (2 * kSamples);
    std::array<const float*, 2> pair{};
    find_windows(product, {pixel, pixel + 2}, pair.data());
    const size_t start = windows.run_starts[place / kSamples] + k;
    non_zeros += static_cast<size_t>(
        std::popcount(kernels_.non_zeros(pair[0] + start, pair[1] + start, length)));
  }
  // Marking the inputs, and starting and ending a list, cost the same however wide the product is.
  const auto vectors = static_cast<double>(divide_rounding_up(gemm_.columns(), lanes_));
  // NEON's dense tile loads a vector for every ten products, and small cores load one in two
  // cycles.
  return (kNeon ? 2 : 1.1) * static_cast<double>(non_zeros) /
             static_cast<double>(kSamples * length) +
         0.6 / vectors;
}

void SkippingGemm::multiply(const Product& product) const {
  auto* const totals = reinterpret_cast<float*>(product.work);
  auto* const windows =
      reinterpret_cast<const float**>(totals + block_pixels_ * most_vectors_ * lanes_);
  auto* const bits = reinterpret_cast<uint64_t*>(windows + block_pixels_);
  auto* const slabs = reinterpret_cast<Slab*>(bits + block_pixels_ * most_slabs_);
  const size_t pairs = divide_rounding_up<size_t>(product.pixels, 2);
  const size_t blocks = divide_rounding_up(pairs, block_pixels_ / 2);
  for (size_t block = 0; block < blocks; ++block) {
    const Interval own = Share{block, blocks}.of(pairs);
    const Interval pixels{2 * own.begin, std::min(2 * own.end, product.pixels)};
    find_windows(product, pixels, windows);
    windows[2 * own.size() - 1] = windows[pixels.size() - 1];
    const MarkedPixels marked{{windows, 2 * own.size()},
                              pixels.size() % 2 != 0,
                              cut_into_slabs(*product.windows, slabs),
                              bits};
    kernels_.mark(marked);
    Product part = product.part(pixels);
    for (Interval left = product.columns.of(gemm_.panels()); !left.empty();) {
      const Interval group = first_group(left);
      left.begin = group.end;
      part.columns = {group.begin, gemm_.panels()};
      if (group.size() * vectors_of(group.begin) < kFewestSkippingVectors) {
        gemm_.multiply(part);
        continue;
      }
      const Interval bytes = gemm_.bytes_of(part.columns);
      const Interval channels{gemm_.columns_of(part.columns).begin,
                              gemm_.columns_of({group.end - 1, gemm_.panels()}).end};
      kernels_.multiply(
          marked, {reinterpret_cast<const float*>(product.weights + bytes.begin),
                   bytes.size() / sizeof(float), group.size(), vectors_of(group.begin),
                   gemm_.packed_bytes() > kUnfetchedBytes, product.first_channel + channels.begin,
                   channels.size(), static_cast<const float*>(product.biases), product.epilogue,
                   part.destination, product.output_step, totals});
      checkpoint(pixels.size() * most_slabs_ * kSlabDepth * channels.size());
    }
  }
}

}  // namespace lamina::cpu
