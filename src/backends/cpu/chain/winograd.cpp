// 3 x 3 and 5 x 5 convolutions of stride 1 and any dilation, with fewer products.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/chain/method.h"
#include "cpu/chain/padded_rows.h"
#include "cpu/chain/tiling.h"
#include "cpu/products/gemm.h"
#include "cpu/products/winograd_tiles.h"
#include "layers/arithmetic.h"

namespace lamina::cpu {
namespace {

/// Enough tiles to pay for fetching the weights, which are up to four times as large as before.
constexpr size_t kFewestTiles = 16;
/// Output channels that are multiplied together, and so share each fetch of a plane's inputs.
constexpr size_t kBlockChannels = 64;

// An input above kOrdinaryInput is an outlier if it is kOutlierRatio times the largest in some
// window of its tile, as a no-data value is, or if a transform could overflow on it.
constexpr float kOutlierRatio = 64;
constexpr float kSafeFromOverflow = 0x1p100F;

size_t count_planes(const Filter& filter, size_t tile) {
  const size_t side = tile + as_size(filter.rows.size) - 1;
  return side * side;
}

TileAxis tiles_along(const WindowAxis& axis, size_t tile) { return {tile, as_size(axis.dilation)}; }

/// The inputs that so many outputs read, less their own number.
size_t margin_of(const WindowAxis& axis) { return as_size((axis.size - 1) * axis.dilation); }

/// Dilated tiles interleave over many rows, which leaves threads too few of those. So what would be
/// a share of the channels is one of the tiles, unless the weights are the greater part to fetch.
bool shares_tiles(const Filter& filter) {
  return filter.rows.dilation > 1 && filter.outputs() <= 2 * kBlockChannels;
}

/// The direct method leaves out the taps of a dilated float filter that fall on padding.
double share_computed(const WindowAxis& axis) {
  if (axis.dilation == 1) return 1;
  int64_t inside = 0;
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t first = tap * axis.dilation - axis.pad_before;
    inside += std::max<int64_t>(
        std::min(first + axis.output, axis.input) - std::max<int64_t>(first, 0), 0);
  }
  return static_cast<double>(inside) /
         static_cast<double>(std::max<int64_t>(axis.size * axis.output, 1));
}

/// Whether every transformed weight fits in 16 bits, and the multiple of every sum in 32.
bool is_exact(const Operation& operation, const Filter& filter, size_t tile) {
  const int64_t weight = largest_centred(operation.input(1));
  const int64_t sum =
      9 * static_cast<int64_t>(filter.inputs()) * weight * largest_centred(operation.input(0));
  return tile == 2 ? 4 * sum <= INT32_MAX : 64 * sum <= INT32_MAX && 12 * 12 * weight <= INT16_MAX;
}

/// Cycles for one image; a tile of 1 stands for the direct method.
double image_cycles(const Filter& filter, bool is_float, size_t tile, InstructionSet set) {
  const size_t tiles = tiles_along(filter.rows, tile).tiles_for(as_size(filter.rows.output)) *
                       tiles_along(filter.columns, tile).tiles_for(as_size(filter.columns.output));
  const size_t planes = count_planes(filter, tile);
  const OperandTypes integers = tile == 1 ? quantized_operands(set) : OperandTypes::Int16;
  const OperandTypes operands = is_float ? OperandTypes::Float : integers;
  const auto depth =
      static_cast<size_t>(Gemm(set, operands, filter.outputs(), filter.inputs()).cost());
  const double products =
      tile > 1 || !is_float
          ? vector_cycles(tiles * planes * depth, filter.outputs(), set)
          : vector_cycles(as_size(filter.rows.output * filter.columns.output) * planes * depth,
                          filter.outputs(), set) *
                share_computed(filter.rows) * share_computed(filter.columns);
  // A transform takes about five operations for each plane, and so does a product's set-up.
  const double transforms =
      tile == 1 ? 0
                : vector_cycles(tiles * planes * 5, filter.inputs() + 2 * filter.outputs(), set);
  // Large weights come from memory at some five bytes a cycle, small ones from the shared cache.
  const size_t bytes = planes * filter.inputs() * filter.outputs() * weight_bits(operands) / 8;
  const double fetch = static_cast<double>(bytes) / (bytes > 4 * l2_bytes() ? 5 : 20);
  return std::max(products, fetch) + transforms;
}

/// The fastest tile whose weights take at most so many bytes, or 1.
size_t choose_tile(const Operation& operation, InstructionSet set, size_t most_bytes) {
  const std::optional<Filter> filter = Filter::of(operation);
  const auto fits = [&](const WindowAxis& axis) {
    return axis.size == filter->rows.size && (axis.size == 3 || axis.size == 5) &&
           axis.stride == 1 && axis.dilation <= std::max<int64_t>(axis.output / 2, 1);
  };
  if (!filter || filter->transposed || filter->is_volume || filter->groups != 1 ||
      !fits(filter->rows) || !fits(filter->columns)) {
    return 1;
  }
  const bool is_float = operation.input(0).type == DataType::Float32;
  const bool is_small = filter->rows.size == 3;
  if (!is_float && !(is_small && is_8_bit(operation.input(0).type))) return 1;
  if (!operation.input(1).constant || filter->outputs() < float_lanes(set) ||
      filter->inputs() < float_lanes(set) * (is_float ? 1 : 2)) {
    return 1;
  }
  size_t best = 1;
  for (size_t tile = 2; tile <= (is_float && is_small ? 6 : 4); tile += 2) {
    // A larger tile costs memory, loading time and precision, so it must win clearly.
    constexpr double kMargin = 0.85;
    const size_t bytes =
        count_planes(*filter, tile) * filter->inputs() * filter->outputs() * (is_float ? 4 : 2);
    // The largest takes seven times the memory, so it is only for shallow layers.
    if (tile == 6 && bytes > l2_bytes()) break;
    if (bytes <= most_bytes && (is_float || is_exact(operation, *filter, tile)) &&
        image_cycles(*filter, is_float, tile, set) <
            kMargin * image_cycles(*filter, is_float, best, set)) {
      best = tile;
    }
  }
  return best;
}

class WinogradOp final : public ChainOp {
 public:
  WinogradOp(const OpRecipe& recipe, const Filter& filter, size_t tile)
      : filter_(filter),
        set_(recipe.set),
        down_(tiles_along(filter.rows, tile)),
        across_(tiles_along(filter.columns, tile)),
        planes_(count_planes(filter, tile)),
        tiles_per_row_(across_.tiles_for(as_size(filter.columns.output))),
        is_float_(recipe.output == Format::Float),
        element_bytes_(is_float_ ? 4 : 2),
        gemm_(recipe.set, is_float_ ? OperandTypes::Float : OperandTypes::Int16, filter.outputs(),
              filter.inputs()),
        direct_(recipe.set, OperandTypes::Float, filter.outputs(), filter.inputs(), filter.taps()),
        kernels_(winograd_kernels(recipe.set, is_float_, tile, as_size(filter.rows.size))),
        padded_(ImageShape::of(recipe.layer.operation().input(0)), element_bytes_,
                -filter.columns.pad_before,
                static_cast<int64_t>(tiles_per_row_ * tile + margin_of(filter.columns)) -
                    filter.columns.pad_before),
        chunk_tiles_(
            std::max(kFewestTiles, l2_bytes() / 4 / (planes_ * filter.inputs() * element_bytes_))),
        weight_step_(spaced(gemm_.packed_bytes())),
        fused_(recipe.epilogue),
        epilogue_(fused_.epilogue(recipe.output)),
        biases_(recipe.layer.copy(2)),
        weights_(prepare_weights(recipe)) {}

  size_t work_bytes(size_t rows) const override {
    const size_t tiles = std::min(down_.tiles_for(rows) * tiles_per_row_, most_chunk_tiles());
    const size_t transformed = planes_ * (input_step(tiles) + product_step(tiles));
    if (!is_float_) return image_bytes(rows) + transformed;
    const size_t peaks = (rows + margin_of(filter_.rows)) * padded_.width() * sizeof(float);
    const size_t taps = direct_.bytes_of({0, direct_.panels()}).size();  // The widest panel.
    return image_bytes(rows) + std::max({transformed, peaks, taps});
  }

  void run(const Job& job) const override {
    const size_t tile_rows = down_.tiles_for(job.rows.size());
    const int64_t top = static_cast<int64_t>(job.rows.begin) - filter_.rows.pad_before;
    // Rows past the job's own windows may not exist yet; they reach only outputs that are dropped.
    const std::byte* image = padded_.gather(
        job.input, top, top + static_cast<int64_t>(job.rows.size() + margin_of(filter_.rows)),
        job.work, 0, tile_rows * down_.tile - job.rows.size());
    if (is_float_ && has_outlier(job, reinterpret_cast<const float*>(image))) {
      return convolve_directly(job, image);
    }
    Job own = job;
    const Share part = shares_tiles(filter_) ? std::exchange(own.channels, {}) : Share{};
    const Interval tiles = part.of(tile_rows * tiles_per_row_);
    const size_t chunks = std::max<size_t>((tiles.size() + chunk_tiles_ / 2) / chunk_tiles_, 1);
    for (size_t chunk = 0; chunk < chunks && !tiles.empty(); ++chunk) {
      const Interval some = Share{chunk, chunks}.of(tiles.size());
      convolve(
          own, image,
          {{tiles.begin + some.begin, tiles.begin + some.end}, tiles_per_row_, down_, across_});
    }
  }

 private:
  size_t most_chunk_tiles() const { return chunk_tiles_ * 3 / 2 + 1; }
  size_t image_bytes(size_t rows) const {
    return round_up((round_up(rows, down_.span()) + margin_of(filter_.rows)) * padded_.row_bytes(),
                    64);
  }
  size_t input_step(size_t tiles) const {
    return spaced(tiles * filter_.inputs() * element_bytes_);
  }
  size_t product_step(size_t tiles) const {
    return spaced(tiles * std::min(2 * kBlockChannels, filter_.outputs()) * sizeof(float));
  }

  Prepared prepare_weights(const OpRecipe& recipe) const {
    const TensorInfo& info = recipe.layer.operation().input(1);
    const std::string format = fmt::format("cpu winograd {} {} {}", name_of(recipe.set), down_.tile,
                                           filter_.weight_key(info));
    return recipe.layer.prepare(
        1, format, planes_ * weight_step_, [&](const void* from, std::byte* to) {
          // The transform is the same for every element, so it can follow the packing.
          for (size_t panel = 0; panel < gemm_.panels(); ++panel) {
            const Share share{panel, gemm_.panels()};
            for (size_t tap = 0; tap < filter_.taps(); ++tap) {
              const std::array run{tap * filter_.tap_step};
              gemm_.pack({from, filter_.input_step, filter_.output_step, format_of(info), run,
                          info.quantization.zero_points()},
                         to + tap * weight_step_, share);
            }
            const Interval bytes = gemm_.bytes_of(share);
            kernels_.transform_weights(to + bytes.begin, weight_step_ / element_bytes_,
                                       bytes.size() / element_bytes_);
          }
        });
  }

  bool has_outlier(const Job& job, const float* image) const {
    const size_t height = job.rows.size();
    const size_t width = as_size(filter_.columns.output);
    const size_t line = padded_.width();
    const size_t pixels = (height + margin_of(filter_.rows)) * line;
    if (is_surely_within(set_, image, pixels * filter_.inputs(), kOrdinaryInput)) return false;

    auto* const peaks = reinterpret_cast<float*>(job.work + image_bytes(height));
    kernels_.find_peaks(image, pixels, filter_.inputs(), peaks);
    const auto window_peak = [&](size_t y, size_t x) {
      float peak = 0;
      for (size_t row = y; row <= y + margin_of(filter_.rows); row += down_.dilation) {
        for (size_t column = x; column <= x + margin_of(filter_.columns);
             column += across_.dilation)
          peak = std::max(peak, peaks[row * line + column]);
      }
      return peak;
    };
    for (size_t row = 0; row < down_.tiles_for(height); ++row) {
      for (size_t column = 0; column < tiles_per_row_; ++column) {
        const size_t top = down_.first_pixel(row);
        const size_t left = across_.first_pixel(column);
        float least = kSafeFromOverflow / kOutlierRatio;
        float most = 0;
        for (size_t y = top; y < std::min(top + down_.span(), height); y += down_.dilation) {
          for (size_t x = left; x < std::min(left + across_.span(), width); x += across_.dilation) {
            const float peak = window_peak(y, x);
            least = std::min(least, peak);
            most = std::max(most, peak);
          }
        }
        if (most > std::max(kOrdinaryInput, kOutlierRatio * least)) return true;
      }
    }
    return false;
  }

  /// Outliers are too rare to keep the original weights for, so each panel's are worked out again.
  void convolve_directly(const Job& job, const std::byte* image) const {
    const size_t line = padded_.width() * filter_.inputs();
    const size_t width = as_size(filter_.columns.output);
    const size_t side = as_size(filter_.rows.size);
    std::array<size_t, 25> runs{};
    for (size_t tap = 0; tap < filter_.taps(); ++tap)
      runs[tap] =
          tap / side * down_.dilation * line + tap % side * across_.dilation * filter_.inputs();
    const Windows windows{std::span(runs).first(filter_.taps()), filter_.inputs(), filter_.inputs(),
                          width, line};
    std::byte* const taps = job.work + image_bytes(job.rows.size());
    const Interval panels = job.channels.of(direct_.panels());
    for (size_t panel = panels.begin; panel < panels.end; ++panel) {
      const Share share{panel, direct_.panels()};
      const Interval bytes = gemm_.bytes_of(share);
      kernels_.recover_taps(reinterpret_cast<const float*>(weights_.in(job) + bytes.begin),
                            weight_step_ / sizeof(float), bytes.size() / sizeof(float),
                            reinterpret_cast<float*>(taps));
      direct_.multiply({&windows, image, job.rows.size() * width,
                        taps - direct_.bytes_of(share).begin, biases_.in(job), &epilogue_,
                        job.destination(job.rows.begin), filter_.outputs(), 0, share});
    }
  }

  void convolve(const Job& job, const std::byte* image, TileRange range) const {
    const size_t tiles = range.tiles.size();
    std::byte* const inputs = job.work + image_bytes(job.rows.size());
    std::byte* const products = inputs + planes_ * input_step(tiles);
    kernels_.transform_input({range, image, padded_.width() * filter_.inputs(), filter_.inputs(),
                              inputs, input_step(tiles) / element_bytes_});
    // Even shares of the panels, of which this job has some.
    const size_t per_job =
        divide_rounding_up(filter_.outputs(), kBlockChannels * job.channels.count);
    for (size_t block = 0; block < per_job; ++block) {
      const Share share{job.channels.index * per_job + block, job.channels.count * per_job};
      const Interval channels = gemm_.columns_of(share);
      if (channels.empty()) continue;
      const size_t step = spaced(tiles * channels.size() * sizeof(float));
      multiply_planes(job, inputs, tiles, share, products, step);
      kernels_.transform_output({range, products, step / sizeof(float), channels, biases_.in(job),
                                 &epilogue_, job.destination(job.rows.begin), job.rows.size(),
                                 as_size(filter_.columns.output), filter_.outputs()});
    }
  }

  void multiply_planes(const Job& job, const std::byte* inputs, size_t tiles, Share share,
                       std::byte* products, size_t step) const {
    const Windows windows{kOneRun, filter_.inputs(), filter_.inputs()};
    const Epilogue plain{is_float_ ? Format::Float : Format::Int32};
    const Interval channels = gemm_.columns_of(share);
    const Interval bytes = gemm_.bytes_of(share);
    const std::byte* const weights = weights_.in(job);
    Product product{&windows,
                    inputs,
                    tiles,
                    weights,
                    nullptr,
                    &plain,
                    {products - channels.begin * sizeof(float)},
                    channels.size(),
                    0,
                    share};
    for (size_t plane = 0; plane < planes_; ++plane) {
      if (planes_ * weight_step_ > l2_bytes() / 2) {
        product.next_weights = plane + 1 < planes_ ? product.weights + weight_step_ + bytes.begin
                                                   : weights + bytes.end;
      }
      gemm_.multiply(product);
      product.input = inputs += input_step(tiles);
      product.weights += weight_step_;
      product.destination.data = static_cast<std::byte*>(product.destination.data) + step;
    }
  }

  Filter filter_;
  InstructionSet set_;
  TileAxis down_;
  TileAxis across_;
  size_t planes_;
  size_t tiles_per_row_;
  bool is_float_;
  size_t element_bytes_;
  Gemm gemm_;
  Gemm direct_;  // Has the same panels.
  WinogradKernels kernels_;
  PaddedRows padded_;
  size_t chunk_tiles_;
  size_t weight_step_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared biases_;
  Prepared weights_;
};

template <size_t kMostBytes>
bool suits_winograd(const Operation& operation, InstructionSet set) {
  return choose_tile(operation, set, kMostBytes) > 1;
}

template <size_t kMostBytes>
void describe_winograd(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  const size_t tile = choose_tile(operation, set, kMostBytes);
  const size_t span = tiles_along(filter.rows, tile).span();
  kGemm.describe(operation, set, tensor);
  tensor.row_cycles = image_cycles(filter, !operation.input(0).is_quantized(), tile, set) /
                      static_cast<double>(round_up(tensor.shape.height, span));
  tensor.weight_bytes = tensor.weight_bytes / filter.taps() * count_planes(filter, tile);
  tensor.fewest_pixels = kFewestTiles * tile * tile;
  tensor.row_multiple = span;
  if (shares_tiles(filter)) {
    tensor.channel_shares =
        std::max<size_t>(tensor.shape.height * tensor.shape.width / tensor.fewest_pixels, 2);
  } else {
    tensor.repeated_cycles *= 4;
  }
}

template <size_t kMostBytes>
std::unique_ptr<ChainOp> make_winograd(const OpRecipe& recipe) {
  const Operation& operation = recipe.layer.operation();
  return std::make_unique<WinogradOp>(recipe, *Filter::of(operation),
                                      choose_tile(operation, recipe.set, kMostBytes));
}

template <size_t kMostBytes>
constexpr Method kWinogradWithin{"winograd", suits_winograd<kMostBytes>,
                                 describe_winograd<kMostBytes>, make_winograd<kMostBytes>};

}  // namespace

const Method kWinograd = kWinogradWithin<SIZE_MAX>;
const Method kLeanWinograd = kWinogradWithin<size_t{4} << 20U>;

}  // namespace lamina::cpu
