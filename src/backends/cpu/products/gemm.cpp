#include "cpu/products/gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "cpu/products/row_kernels.h"
#include "cpu/products/winograd_tiles.h"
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
// Fetching ahead slows a single row by a tenth if the weights are in L2, as a small model's are.
constexpr size_t kStreamedBytes = size_t{384} * 1024;
constexpr size_t kPrefetchingTiles = 4;

// Compressed weights are expanded again for each block of pixels.
constexpr size_t kExpandingBlockPixels = 384;

/// Panels have as many vectors as the tile, or one fewer. Tiles of two have a panel of three
/// instead if the count is odd. Only a product of a single vector has a panel of one.
size_t count_panels(const ProductKernel& kernel, size_t vectors) {
  if (kernel.tile.vectors > 2) return divide_rounding_up(vectors, kernel.tile.vectors);
  return vectors == 1 ? 1 : vectors / 2;
}

size_t count_block_pixels(OperandTypes operands, size_t depth) {
  if (is_compressed(operands) && !quantizes_blocks(operands)) return kExpandingBlockPixels;
  const size_t pixels =
      std::max(kMinBlockPixels, kBlockBytes / std::max<size_t>(depth * input_bytes(operands), 1));
  // Blocks are evened out, which can nearly double them.
  constexpr size_t kMostSummed = (WindowSums::kMostPixels - kWholeTiles) / 2;
  return has_column_terms(operands) ? std::min(pixels, kMostSummed) : pixels;
}

CodeLayout lay_out_codes(size_t bits, size_t lanes, size_t depth, CodeBlocks blocks) {
  const size_t padded = round_up(depth, kInputBlock);
  if (blocks.length == 0 || blocks.length > padded) blocks.length = std::max(padded, kInputBlock);
  const size_t parameters = bits < 16 ? divide_rounding_up(depth, blocks.length) * lanes : 0;
  const size_t zeros_offset =
      parameters * (blocks.scale_type == ScaleType::Float ? sizeof(float) : sizeof(uint16_t));
  const size_t codes_offset =
      round_up(zeros_offset + (blocks.has_zero_points ? parameters : 0), lanes * sizeof(float));
  return {blocks, depth, zeros_offset, codes_offset, codes_offset + padded * lanes * bits / 8};
}

size_t column_header_bytes(OperandTypes operands) {
  if (operands == OperandTypes::InHalves) return sizeof(float);
  return has_column_terms(operands) ? sizeof(ColumnTerms<1>) : 0;
}

size_t quantized_row_bytes(size_t depth) {
  return divide_rounding_up(depth, kInputBlock) * sizeof(InputBlock);
}

}  // namespace

void find_windows(const Product& product, Interval pixels, const float** starts) {
  const Windows& windows = *product.windows;
  const size_t first = product.first_pixel + pixels.begin;
  const size_t lines = first < windows.line_pixels ? 0 : first / windows.line_pixels;
  const float* line = static_cast<const float*>(product.input) + lines * windows.line_step;
  size_t column = first - lines * windows.line_pixels;
  for (size_t left = pixels.size(); left > 0; column = 0, line += windows.line_step) {
    const size_t count = std::min(left, windows.line_pixels - column);
    for (size_t i = 0; i < count; ++i) *starts++ = line + (column + i) * windows.pixel_step;
    left -= count;
  }
}

ProductForm fastest_form(InstructionSet set, OperandTypes operands, size_t columns,
                         size_t run_length, size_t runs) {
  using enum ProductForm;
  const size_t lanes = float_lanes(set);
  if (2 * columns > 3 * lanes || columns == 0) return Matrix;
  // Costs are in operations for one pixel. A tile of one vector waits for its loads.
  const auto tile_cost = [](size_t steps, size_t vectors) {
    return steps * (vectors == 1 ? 5 : 4 * vectors) / 4;
  };
  ProductForm best = Matrix;
  size_t least =
      tile_cost(runs * divide_rounding_up(run_length, product_kernel(set, operands)->depth_step),
                divide_rounding_up(columns, lanes));
  const auto consider = [&](ProductForm form, size_t cost) {
    if (cost < least) std::tie(best, least) = std::pair(form, cost);
  };
  if (product_kernel(set, operands, TwoSteps) != nullptr) {
    const size_t halves = divide_rounding_up(2 * columns, lanes);
    consider(TwoSteps,
             tile_cost(runs * divide_rounding_up<size_t>(run_length, 2), halves) + halves);
  }
  // Summing a vector's lanes takes about this many operations.
  constexpr size_t kSummingCost = 4;
  const size_t step = lanes * (operands == OperandTypes::Float ? 1 : 2);
  const bool ends_cheaply =
      set >= InstructionSet::Avx512 || run_length % step == 0 || run_length >= 8 * step;
  if (columns < lanes && ends_cheaply) {
    consider(AlongDepth, std::bit_ceil(columns) *
                             (runs * divide_rounding_up(run_length, step) + kSummingCost) * 3 / 2);
  }
  return best;
}

Gemm::Gemm(InstructionSet set, OperandTypes operands, size_t columns, size_t run_length,
           size_t runs, ProductForm form)
    : kernel_(product_kernel(set, operands, form)),
      set_(set),
      operands_(operands),
      lanes_(column_lanes(set, form)),
      columns_(columns),
      runs_(runs),
      run_length_(run_length),
      depth_(round_up(runs * round_up(run_length, kernel_->depth_step),
                      operands == OperandTypes::InHalves ? kHalfStep : 1)),
      vectors_(divide_rounding_up(columns, lanes_)),
      vector_bytes_(packed_columns(form, columns, lanes_) *
                    (column_header_bytes(operands) + depth_ * weight_bits(operands) / 8)),
      panels_(count_panels(*kernel_, vectors_)),
      panel_vectors_(vectors_ / std::max<size_t>(panels_, 1)),
      wide_panels_(vectors_ - panels_ * panel_vectors_),
      block_pixels_(count_block_pixels(operands, depth_)) {}

Gemm::Gemm(InstructionSet set, OperandTypes operands, size_t columns, size_t depth,
           const CodeBlocks& blocks)
    : Gemm(set, operands, columns, depth) {
  codes_ = lay_out_codes(weight_bits(operands), lanes_, depth, blocks);
  vector_bytes_ = codes_.vector_bytes;
}

size_t Gemm::work_bytes(size_t pixels) const {
  const size_t block = std::min(pixels, 2 * block_pixels_ + kWholeTiles);
  if (operands_ == OperandTypes::InHalves) return block * depth_ * sizeof(uint16_t);
  if (!is_compressed(operands_)) return 0;
  if (quantizes_blocks(operands_)) return block * quantized_row_bytes(run_length_);
  return (panel_vectors_ + (wide_panels_ > 0 ? 1 : 0)) * lanes_ * depth_ * sizeof(float);
}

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
  const Interval panels = columns.of(panels_);
  for (size_t panel = panels.begin; panel < panels.end; ++panel) {
    const Interval vectors = vectors_of(panel);
    std::byte* const to = packed + vectors.begin * vector_bytes_;
    if (columns_ < lanes_) std::memset(to, 0, vector_bytes_);
    kernel_->pack({set_, *kernel_, source, codes_, columns_, run_length_, vectors, to});
  }
}

/// Decoding sums inputs times codes before it scales them, which a no-data value would overflow.
bool Gemm::can_decode(const PanelProduct& panel) const {
  constexpr float kLargestInput = 1e18F;
  if (panel.pixels > kMostDecodingRows || run_length_ < lanes_) return false;
  const size_t count = (panel.pixels - 1) * panel.windows.pixel_step + run_length_;
  return is_surely_within(set_, static_cast<const float*>(panel.input), count, kLargestInput);
}

size_t Gemm::multiply_row(const Product& product, PanelProduct& panel, Interval panels) const {
  const size_t width = kernel_->tile.vectors;
  if (panel_vectors_ + (wide_panels_ > 0 ? 1 : 0) != width) return panels.begin;
  const size_t end = std::min(
      {panels.end, wide_panels_ > 0 ? wide_panels_ : panels_, columns_ / (width * lanes_)});
  const size_t panel_bytes = width * vector_bytes_;
  panel.vectors = width;
  panel.channel_count = width * lanes_;
  panel.weights = product.weights + panels.begin * panel_bytes;
  panel.first_channel = product.first_channel + panels.begin * panel.channel_count;
  const size_t at_once = 1 + kLongWork / std::max<size_t>(panel_bytes, 1);
  for (size_t first = panels.begin; first < end; first += at_once) {
    if (first > panels.begin) checkpoint(kLongWork);
    kernel_->multiply_row(panel, std::min(at_once, end - first), panel_bytes);
  }
  return std::max(end, panels.begin);
}

void Gemm::multiply_block(const Product& product, PanelProduct& panel) const {
  Interval panels = product.columns.of(panels_);
  if (panel.pixels == 1 && kernel_->multiply_row != nullptr) {
    panels.begin = multiply_row(product, panel, panels);
    if (panels.empty()) return;
  }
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
    kernel_->multiply(panel);
    if (is_long) checkpoint(panel.pixels * depth_ * panel.channel_count);
  }
}

void Gemm::multiply(const Product& product) const {
  if (panels_ == 0) return;
  const Windows& windows = *product.windows;
  const size_t blocks = std::max<size_t>(product.pixels / block_pixels_, 1);
  const size_t block = round_up(divide_rounding_up(product.pixels, blocks), kWholeTiles);
  PanelProduct panel;  // Zeroing it first would show in a small product.
  panel.prefetch = panel.prefetch_end = nullptr;
  panel.decodes = false;
  panel.windows = windows.run_starts.empty() ? Windows{kOneRun} : windows;
  panel.runs_end = panel.windows.run_starts.data() + panel.windows.run_starts.size();
  panel.biases = product.biases;
  panel.epilogue = product.epilogue;
  panel.output_step = product.output_step;
  panel.input_zero_point = product.input_zero_point;
  panel.dequantization = product.dequantization;
  panel.streams = packed_bytes() > kStreamedBytes;
  panel.codes = &codes_;
  panel.work = product.work;
  WindowSums window_sums;
  panel.window_sums = product.is_centred ? nullptr : &window_sums;
  for (size_t pixel = 0; pixel < product.pixels; pixel += block) {
    window_sums.known = false;
    panel.column = (product.first_pixel + pixel) % windows.line_pixels;
    panel.pixels = std::min(block, product.pixels - pixel);
    const size_t in = (product.first_pixel + pixel) / windows.line_pixels * windows.line_step +
                      panel.column * windows.pixel_step;
    panel.input = static_cast<const std::byte*>(product.input) + in * input_bytes(operands_);
    panel.destination =
        product.destination.advanced(pixel * product.output_step, product.epilogue->format);
    if (product.dequantization.pixel_factors != nullptr)
      panel.dequantization.pixel_factors = product.dequantization.pixel_factors + pixel;
    if (quantizes_blocks(operands_)) {
      row_kernels(set_).quantize_blocks(static_cast<const float*>(panel.input), windows.pixel_step,
                                        panel.pixels, codes_,
                                        reinterpret_cast<InputBlock*>(product.work));
      panel.input = product.work;
    } else if (kernel_->convert != nullptr) {
      kernel_->convert(panel);
    } else {
      panel.decodes = is_compressed(operands_) && can_decode(panel);
    }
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
