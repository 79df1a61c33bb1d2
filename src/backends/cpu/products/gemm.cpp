#include "cpu/products/gemm.h"

#include <algorithm>
#include <cstring>

#include "cpu/products/packing.h"
#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

// A block of the left operand meets every panel, so it should fill no more than half of L1. Deep
// products keep it in L2 instead, since each panel must serve enough pixels to be worth fetching.
constexpr size_t kBlockBytes = size_t{16} * 1024;
constexpr size_t kMinBlockPixels = 48;
constexpr size_t kWholeTiles = 12;  // A multiple of every full tile's pixels.
// Weights up to this size arrive soon enough without being asked for.
constexpr size_t kResidentBytes = size_t{64} * 1024;
constexpr size_t kPrefetchingTiles = 4;

/// Panels have four vectors if there are 32 registers. Otherwise they have two, and one has three
/// if the count is odd. A single row has registers for wider ones, which take fewer calls. Only a
/// product of a single vector has a panel of one.
size_t count_panels(InstructionSet set, OperandTypes operands, size_t vectors) {
  if (operands == OperandTypes::Int16Int8) return divide_rounding_up(vectors, kSingleRowVectors);
  if (has_32_registers(set)) return divide_rounding_up(vectors, 4);
  return vectors == 1 ? 1 : vectors / 2;
}

size_t terms_bytes(OperandTypes operands) {
  return operands == OperandTypes::Bytes ? sizeof(ColumnTerms) : 0;
}

size_t count_block_pixels(OperandTypes operands, size_t depth) {
  const size_t pixels =
      std::max(kMinBlockPixels, kBlockBytes / std::max<size_t>(depth * input_bytes(operands), 1));
  // Blocks are evened out, which can nearly double them.
  constexpr size_t kMostSummed = (WindowSums::kMostPixels - kWholeTiles) / 2;
  return operands == OperandTypes::Bytes ? std::min(pixels, kMostSummed) : pixels;
}

}  // namespace

Gemm::Gemm(InstructionSet set, OperandTypes operands, size_t columns, size_t run_length,
           size_t runs)
    : kernel_(panel_kernel(set, operands)),
      set_(set),
      operands_(operands),
      lanes_(float_lanes(set)),
      columns_(columns),
      run_length_(run_length),
      depth_step_(depth_step(set, operands)),
      depth_(runs * round_up(run_length, depth_step_)),
      vectors_(divide_rounding_up(columns, lanes_)),
      vector_bytes_(terms_bytes(operands) + depth_ * lanes_ * weight_bytes(operands)),
      panels_(count_panels(set, operands, vectors_)),
      panel_vectors_(vectors_ / std::max<size_t>(panels_, 1)),
      wide_panels_(vectors_ - panels_ * panel_vectors_),
      block_pixels_(count_block_pixels(operands, depth_)) {}

Interval Gemm::vectors_of(size_t panel) const {
  // The first panels are the wider ones.
  const size_t begin = panel * panel_vectors_ + std::min(panel, wide_panels_);
  return {begin, begin + panel_vectors_ + (panel < wide_panels_ ? 1 : 0)};
}

Interval Gemm::vectors_of(Share share) const {
  const Interval panels = share.of(panels_);
  return {vectors_of(panels.begin).begin, vectors_of(panels.end).begin};
}

Interval Gemm::columns_of(Share share) const {
  const Interval vectors = vectors_of(share);
  return {std::min(vectors.begin * lanes_, columns_), std::min(vectors.end * lanes_, columns_)};
}

Interval Gemm::bytes_of(Share share) const {
  const Interval vectors = vectors_of(share);
  return {vectors.begin * vector_bytes_, vectors.end * vector_bytes_};
}

void Gemm::pack(const WeightSource& source, std::byte* packed, Share columns) const {
  const size_t lanes = std::min(lanes_, columns_);
  const size_t lane_bytes = depth_step_ * weight_bytes(operands_);
  const size_t run_steps = divide_rounding_up(run_length_, depth_step_);
  const Interval panels = columns.of(panels_);
  for (size_t panel = panels.begin; panel < panels.end; ++panel) {
    const Interval vectors = vectors_of(panel);
    const size_t step_bytes = vectors.size() * lanes_ * lane_bytes;
    std::byte* to = packed + vectors.begin * vector_bytes_;
    if (lanes < lanes_) std::memset(to, 0, vector_bytes_);
    auto* const terms = reinterpret_cast<ColumnTerms*>(to);
    to = std::fill_n(to, vectors.size() * terms_bytes(operands_), std::byte{0});
    for (const size_t run_start : source.run_starts) {
      for (size_t v = 0; v < vectors.size(); ++v) {
        const size_t first = std::min((vectors.begin + v) * lanes_, columns_ - lanes);
        pack_columns(set_, operands_, source, {first, first + lanes},
                     {run_start, run_length_, to + v * lanes_ * lane_bytes, step_bytes,
                      operands_ == OperandTypes::Bytes ? terms + v : nullptr});
      }
      to += run_steps * step_bytes;
    }
  }
}

void Gemm::multiply_block(const Product& product, PanelProduct& panel) const {
  const Interval panels = product.columns.of(panels_);
  // The first tiles fetch the next panel, at a pace that main memory can keep up with.
  const bool prefetches = product.next_weights != nullptr || packed_bytes() > kResidentBytes;
  const bool is_long = product.pixels * depth_ * columns_ > kLongWork;
  const size_t tiles = std::min(divide_rounding_up(panel.pixels, 6), kPrefetchingTiles);
  panel.prefetch_step = divide_rounding_up(panel_vectors_ * lanes_ * sizeof(float), tiles);
  for (size_t index = panels.begin; index < panels.end; ++index) {
    const Interval vectors = vectors_of(index);
    const size_t first = vectors.begin * lanes_;
    panel.weights = product.weights + vectors.begin * vector_bytes_;
    panel.vectors = vectors.size();
    const bool moves_on = index + 1 == panels.end && product.next_weights != nullptr;
    panel.prefetch =
        moves_on ? product.next_weights : product.weights + vectors.end * vector_bytes_;
    const bool has_next = prefetches && (moves_on || index + 1 < panels_);
    panel.prefetch_end = panel.prefetch + (has_next ? panel_vectors_ * vector_bytes_ : 0);
    panel.first_channel = product.first_channel + first;
    panel.channel_count = std::min(vectors.end * lanes_, columns_) - first;
    kernel_(panel);
    if (is_long) checkpoint(panel.pixels * depth_ * panel.channel_count);
  }
}

void Gemm::multiply(const Product& product) const {
  if (panels_ == 0) return;
  const Windows& windows = *product.windows;
  const size_t blocks = std::max<size_t>(product.pixels / block_pixels_, 1);
  const size_t block = round_up(divide_rounding_up(product.pixels, blocks), kWholeTiles);
  PanelProduct panel{};
  panel.windows = windows.run_starts.empty() ? Windows{kOneRun} : windows;
  panel.runs_end = panel.windows.run_starts.data() + panel.windows.run_starts.size();
  if (input_bytes(operands_) == 2) panel.windows.run_length = round_up(panel.windows.run_length, 2);
  panel.biases = product.biases;
  panel.epilogue = product.epilogue;
  panel.output_step = product.output_step;
  panel.input_zero_point = product.input_zero_point;
  WindowSums window_sums;
  panel.window_sums = &window_sums;
  for (size_t pixel = 0; pixel < product.pixels; pixel += block) {
    window_sums.known = false;
    panel.column = pixel % windows.line_pixels;
    panel.pixels = std::min(block, product.pixels - pixel);
    const size_t in =
        pixel / windows.line_pixels * windows.line_step + panel.column * windows.pixel_step;
    panel.input = static_cast<const std::byte*>(product.input) + in * input_bytes(operands_);
    panel.destination =
        product.destination.advanced(pixel * product.output_step, product.epilogue->format);
    multiply_block(product, panel);
  }
}

void Gemm::multiply(const float* a, size_t a_step, size_t rows, const std::byte* weights,
                    const float* biases, float* out, size_t out_step) const {
  static constexpr Epilogue kPlain;
  const Windows windows{kOneRun, run_length_, a_step};
  multiply({&windows, a, rows, weights, biases, &kPlain, {out}, out_step});
}

}  // namespace lamina::cpu
