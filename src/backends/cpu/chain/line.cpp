// Float convolutions along a line, as in speech models: one row of taps, a stride of 1 and any
// dilation. The line's pixels are the op's rows, and a long call is done in chunks that stay in
// cache.
//
// The weights are packed as for the direct method, and transformed as they are needed. So they take
// no more memory, and a chunk that is short or has a very large input can be done directly. A last
// byte says whether the weights are of ordinary size themselves.

#include <fmt/core.h>

#include <algorithm>

#include "cpu/chain/method.h"
#include "cpu/chain/padded_line.h"
#include "cpu/chain/tiling.h"
#include "cpu/products/gemm.h"
#include "cpu/products/line_tiles.h"
#include "cpu/products/winograd_tiles.h"
#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

/// Enough pixels to pay for transforming the weights.
constexpr size_t kFewestLinePixels = 40;
constexpr size_t kFewestChunkTiles = 96;
/// Beyond these, a chunk's margins would outweigh it.
constexpr int64_t kMostLineDilation = 64;
constexpr int64_t kMostLineTaps = 32;

/// They have more planes of weights, which must stay in cache and serve enough tiles.
bool suits_large_tiles(const Filter& filter) {
  return filter.inputs() <= 128 &&
         filter.columns.output >= 24 * std::max<int64_t>(filter.columns.dilation, 8);
}

/// How a line divides into tiles and chunks.
struct LinePlan {
  size_t taps;
  size_t dilation;
  size_t tile;
  /// A long filter is the sum of several of four taps, each a tile further on than the last.
  size_t parts;
  size_t part_taps;
  size_t planes;
  /// A *span* is the pixels of `dilation` interleaved tiles. A chunk has up to twice this many.
  size_t chunk_spans;

  explicit LinePlan(const Filter& filter)
      : taps(as_size(filter.columns.size)),
        dilation(as_size(filter.columns.dilation)),
        tile((taps == 3 || taps == 5) && suits_large_tiles(filter) ? 6 : 4),
        parts(taps <= 5 || taps == 7 ? 1 : divide_rounding_up(taps, tile)),
        part_taps(parts == 1 ? taps : tile),
        planes(part_taps + tile - 1),
        chunk_spans(divide_rounding_up(
            std::max(kFewestChunkTiles,
                     l2_bytes() / 8 / (planes * filter.inputs() * sizeof(float))),
            dilation)) {}

  size_t span_pixels() const { return tile * dilation; }
  size_t spans_of(size_t pixels) const { return divide_rounding_up(pixels, span_pixels()); }
  /// The input pixels that so many spans read.
  size_t reach(size_t count) const { return ((count + parts - 2) * tile + planes) * dilation; }
};

class LineOp final : public ChainOp {
 public:
  LineOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        plan_(filter),
        inputs_(filter.inputs()),
        direct_(recipe.set, OperandTypes::Float, filter.outputs(), inputs_, plan_.taps),
        plane_(recipe.set, OperandTypes::Float, filter.outputs(), inputs_, plan_.parts),
        kernels_(line_kernels(recipe.set, plan_.tile, plan_.part_taps)),
        set_(recipe.set),
        fused_(recipe.epilogue),
        epilogue_(fused_.epilogue(recipe.output)),
        biases_(recipe.layer.copy(2)) {
    std::vector<size_t> weight_runs;
    for (size_t tap = 0; tap < plan_.taps; ++tap) {
      runs_.push_back(tap * plan_.dilation * inputs_);
      weight_runs.push_back(tap * filter.tap_step);
    }
    const std::string format = fmt::format("cpu line {} {}", name_of(recipe.set),
                                           filter.weight_key(recipe.layer.operation().input(1)));
    weights_ = recipe.layer.prepare(
        1, format, direct_.packed_bytes() + 1,
        [this, weight_runs](const void* from, std::byte* to) {
          direct_.pack({from, filter_.input_step, filter_.output_step, Format::Float, weight_runs},
                       to);
          const bool is_ordinary =
              is_surely_within(set_, reinterpret_cast<const float*>(to),
                               direct_.bytes_of({}).size() / sizeof(float), kOrdinaryInput);
          to[direct_.packed_bytes()] = std::byte{is_ordinary};
        });
    const size_t widest = plane_.bytes_of({0, plane_.panels()}).size();
    const size_t spans =
        std::min(2 * plan_.chunk_spans, plan_.spans_of(as_size(filter.columns.output)));
    const size_t tiles = spans * plan_.dilation;
    padded_bytes_ = round_up(plan_.reach(spans) * inputs_ * sizeof(float), 64);
    input_step_ = spaced((tiles + (plan_.parts - 1) * plan_.dilation) * inputs_ * sizeof(float)) /
                  sizeof(float);
    weight_step_ = spaced(widest) / sizeof(float);
    product_step_ = spaced(tiles * widest / (plan_.parts * inputs_)) / sizeof(float);
  }

  size_t work_bytes(size_t /*rows*/) const override {
    return padded_bytes_ +
           plan_.planes * (input_step_ + weight_step_ + product_step_) * sizeof(float);
  }

  void run(const Job& job) const override {
    const size_t spans = plan_.spans_of(job.rows.size());
    const size_t chunks = std::max<size_t>(spans / plan_.chunk_spans, 1);
    size_t transformed_panel = SIZE_MAX;
    for (size_t chunk = 0; chunk < chunks; ++chunk)
      convolve(job, Share{chunk, chunks}.of(spans), job.channels.of(direct_.panels()),
               transformed_panel);
  }

 private:
  void convolve(const Job& job, Interval spans, Interval panels, size_t& transformed_panel) const {
    const size_t first = job.rows.begin + spans.begin * plan_.span_pixels();
    const size_t pixels = std::min(spans.size() * plan_.span_pixels(), job.rows.end - first);
    const size_t reach = plan_.reach(spans.size());
    // Pixels past the job's own windows may not exist yet; they reach only outputs that are
    // dropped.
    const size_t read = pixels + (plan_.taps - 1) * plan_.dilation;
    const int64_t left = static_cast<int64_t>(first) - filter_.columns.pad_before;
    const float* const input =
        padded_line(job.input, filter_.columns.input, left, left + static_cast<int64_t>(read),
                    job.work, reach - read);
    const Destination destination = job.destination(first);
    checkpoint(pixels * plan_.taps * inputs_ * filter_.outputs());
    const bool fills_tiles =
        pixels >= kFewestLinePixels && 4 * pixels >= 3 * spans.size() * plan_.span_pixels();
    const bool has_ordinary_weights = weights_.in(job)[direct_.packed_bytes()] != std::byte{0};
    if (!fills_tiles || !has_ordinary_weights ||
        !is_surely_within(set_, input, reach * inputs_, kOrdinaryInput)) {
      const Windows windows{runs_, inputs_, inputs_};
      for (size_t panel = panels.begin; panel < panels.end; ++panel) {
        direct_.multiply({&windows,
                          input,
                          pixels,
                          weights_.in(job),
                          biases_.in(job),
                          &epilogue_,
                          destination,
                          filter_.outputs(),
                          0,
                          {panel, direct_.panels()}});
      }
      return;
    }
    auto* const inputs = reinterpret_cast<float*>(job.work + padded_bytes_);
    float* const weights = inputs + plan_.planes * input_step_;
    float* const products = weights + plan_.planes * weight_step_;
    const size_t span_floats = plan_.dilation * inputs_;
    for (size_t span = 0; span < spans.size() + plan_.parts - 1; ++span) {
      kernels_.transform_input({input + span * plan_.tile * span_floats, span_floats, plan_.planes,
                                span_floats, inputs + span * span_floats, input_step_});
    }
    for (size_t panel = panels.begin; panel < panels.end; ++panel) {
      const Share share{panel, direct_.panels()};
      if (std::exchange(transformed_panel, panel) != panel) transform_weights(job, share, weights);
      const Interval next =
          panel + 1 < panels.end ? direct_.bytes_of({panel + 1, direct_.panels()}) : Interval{};
      multiply_planes(inputs, spans.size() * plan_.dilation, weights, share, products,
                      {weights_.in(job) + next.begin, next.size()});
      kernels_.transform_output({products, product_step_, plane_.columns_of(share), plan_.dilation,
                                 pixels, biases_.in<float>(job), &epilogue_, destination,
                                 filter_.outputs()});
    }
  }

  void transform_weights(const Job& job, Share panel, float* planes) const {
    const Interval bytes = direct_.bytes_of(panel);
    const auto* const taps = reinterpret_cast<const float*>(weights_.in(job) + bytes.begin);
    const size_t tap_floats = bytes.size() / sizeof(float) / plan_.taps;
    for (size_t part = 0; part < plan_.parts; ++part) {
      const size_t tap = part * plan_.part_taps;
      kernels_.transform_weights({taps + tap * tap_floats, tap_floats, plan_.taps - tap, tap_floats,
                                  planes + part * tap_floats, weight_step_});
    }
  }

  /// Meanwhile it fetches the weights that will be transformed `next`.
  void multiply_planes(const float* inputs, size_t tiles, const float* weights, Share panel,
                       float* products, std::span<const std::byte> next) const {
    static constexpr Epilogue kPlain;
    const Windows windows{std::span(runs_).first(plan_.parts), inputs_, inputs_};
    const Interval channels = plane_.columns_of(panel);
    for (size_t plane = 0; plane < plan_.planes; ++plane) {
      const auto* own = reinterpret_cast<const std::byte*>(weights + plane * weight_step_);
      const size_t fetched = plane * plane_.bytes_of(panel).size();
      plane_.multiply({&windows,
                       inputs + plane * input_step_,
                       tiles,
                       own - plane_.bytes_of(panel).begin,
                       nullptr,
                       &kPlain,
                       {products + plane * product_step_ - channels.begin},
                       channels.size(),
                       0,
                       panel,
                       fetched < next.size() ? next.data() + fetched : nullptr});
    }
  }

  Filter filter_;
  LinePlan plan_;
  size_t inputs_;
  Gemm direct_;
  Gemm plane_;  // Has the same panels.
  LineKernels kernels_;
  InstructionSet set_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared biases_;
  Prepared weights_;
  /// From a window's start to each tap, and so also from a tile to each part of the filter.
  std::vector<size_t> runs_;
  size_t padded_bytes_;
  // From one plane to the next.
  size_t input_step_;
  size_t weight_step_;
  size_t product_step_;
};

bool is_line(const Operation& operation, InstructionSet set) {
  const std::optional<Filter> filter = Filter::of(operation);
  if (!filter || filter->transposed || filter->groups != 1 ||
      operation.input(1).type != DataType::Float32)
    return false;
  const WindowAxis& taps = filter->columns;
  return filter->is_line() && taps.stride == 1 && taps.size >= 3 && taps.size <= kMostLineTaps &&
         taps.dilation <= kMostLineDilation &&
         std::min(filter->inputs(), filter->outputs()) >= std::max<size_t>(float_lanes(set), 16);
}

void describe_line(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  kGemm.describe(operation, set, tensor);
  const Filter filter = *Filter::of(operation);
  tensor.view_as_line();
  tensor.window = RowWindow::of(filter.columns);
  if (tensor.shape.height >= kFewestLinePixels) tensor.row_cycles *= 0.5;
  const LinePlan plan(filter);
  // Each call transforms the weights, its last span is seldom full, and a ring may cut it in two.
  tensor.fewest_pixels = 4 * std::max(kFewestChunkTiles * plan.tile, 8 * plan.span_pixels());
}

std::unique_ptr<ChainOp> make_line(const OpRecipe& recipe) {
  return std::make_unique<LineOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kLine{"line", is_line, describe_line, make_line};

}  // namespace lamina::cpu
