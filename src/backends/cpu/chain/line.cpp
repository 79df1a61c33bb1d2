// Float convolutions along a line, as in speech models: one row of taps, a stride of 1 and any
// dilation. A row may be very long, so it is done in chunks that stay in cache.
//
// The weights are packed as for the direct method, and transformed as they are needed. So they take
// no more memory, and a chunk that is short or has a very large input can be done directly. A last
// byte says whether the weights are of ordinary size themselves.

#include <fmt/core.h>

#include <algorithm>

#include "cpu/chain/method.h"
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

/// How a line divides into tiles and chunks.
struct LinePlan {
  size_t taps;
  size_t dilation;
  /// A long filter is the sum of several of four taps, each a tile further on than the last.
  size_t parts;
  size_t part_taps;
  size_t planes;
  size_t chunks;
  /// A *span* is the pixels of `dilation` interleaved tiles.
  size_t spans;

  explicit LinePlan(const Filter& filter)
      : taps(as_size(filter.columns.size)),
        dilation(as_size(filter.columns.dilation)),
        parts(taps <= 5 ? 1 : divide_rounding_up(taps, kLineOutputs)),
        part_taps(parts == 1 ? taps : kLineOutputs),
        planes(part_taps + kLineOutputs - 1),
        spans(divide_rounding_up(as_size(filter.columns.output), span_pixels())) {
    const size_t tiles =
        std::max(kFewestChunkTiles, l2_bytes() / 8 / (planes * filter.inputs() * sizeof(float)));
    chunks = std::clamp<size_t>(spans * dilation / tiles, 1, std::max<size_t>(spans, 1));
  }

  size_t span_pixels() const { return kLineOutputs * dilation; }
  size_t most_spans() const { return divide_rounding_up(spans, chunks); }
  /// The input pixels that so many spans read.
  size_t reach(size_t count) const {
    return ((count + parts - 2) * kLineOutputs + planes) * dilation;
  }
};

class LineOp final : public ChainOp {
 public:
  LineOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        plan_(filter),
        inputs_(filter.inputs()),
        direct_(recipe.set, OperandTypes::Float, filter.outputs(), inputs_, plan_.taps),
        plane_(recipe.set, OperandTypes::Float, filter.outputs(), inputs_, plan_.parts),
        kernels_(line_kernels(recipe.set, plan_.part_taps)),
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
    const size_t tiles = plan_.most_spans() * plan_.dilation;
    padded_bytes_ = round_up(plan_.reach(plan_.most_spans()) * inputs_ * sizeof(float), 64);
    input_step_ = spaced((tiles + (plan_.parts - 1) * plan_.dilation) * inputs_ * sizeof(float)) /
                  sizeof(float);
    weight_step_ = spaced(widest) / sizeof(float);
    product_step_ = spaced(tiles * widest / (plan_.parts * inputs_)) / sizeof(float);
  }

  size_t work_bytes(size_t /*rows*/) const override {
    return padded_bytes_ +
           plan_.planes * (input_step_ + weight_step_ + product_step_) * sizeof(float);
  }

  /// The job's share is of the chunks if there are enough, and else of the channels.
  void run(const Job& job) const override {
    const bool shares_chunks = plan_.chunks >= job.channels.count;
    const Interval chunks = (shares_chunks ? job.channels : Share{}).of(plan_.chunks);
    const Interval panels = (shares_chunks ? Share{} : job.channels).of(direct_.panels());
    size_t transformed_panel = SIZE_MAX;
    for (size_t row = job.rows.begin; row < job.rows.end; ++row) {
      for (size_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
        convolve(job, row, Share{chunk, plan_.chunks}.of(plan_.spans), panels, transformed_panel);
      }
    }
  }

 private:
  /// `count` pixels from `first` on: where they lie, or in scratch if some are padding.
  const float* padded(const Job& job, size_t row, int64_t first, size_t count) const {
    const auto* line = job.input.at<float>(row);
    const int64_t end = first + static_cast<int64_t>(count);
    const int64_t width = filter_.columns.input;
    if (first >= 0 && end <= width) return line + as_size(first) * inputs_;
    const auto floats = [&](int64_t pixels) { return as_size(pixels) * inputs_; };
    auto* const copy = reinterpret_cast<float*>(job.work);
    const int64_t left = std::clamp<int64_t>(0, first, end);
    const int64_t right = std::clamp(width, left, end);
    float* to = std::fill_n(copy, floats(left - first), 0.0F);
    if (right > left) to = std::copy_n(line + floats(left), floats(right - left), to);
    std::fill_n(to, floats(end - right), 0.0F);
    return copy;
  }

  void convolve(const Job& job, size_t row, Interval spans, Interval panels,
                size_t& transformed_panel) const {
    const size_t first = spans.begin * plan_.span_pixels();
    const size_t pixels =
        std::min(spans.end * plan_.span_pixels(), as_size(filter_.columns.output)) - first;
    const size_t reach = plan_.reach(spans.size());
    const float* const input =
        padded(job, row, static_cast<int64_t>(first) - filter_.columns.pad_before, reach);
    const Destination destination =
        job.destination(row).advanced(first * filter_.outputs(), Format::Float);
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
      kernels_.transform_input({input + span * kLineOutputs * span_floats, span_floats,
                                plan_.planes, span_floats, inputs + span * span_floats,
                                input_step_});
    }
    for (size_t panel = panels.begin; panel < panels.end; ++panel) {
      const Share share{panel, direct_.panels()};
      if (std::exchange(transformed_panel, panel) != panel) transform_weights(job, share, weights);
      multiply_planes(inputs, spans.size() * plan_.dilation, weights, share, products);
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

  void multiply_planes(const float* inputs, size_t tiles, const float* weights, Share panel,
                       float* products) const {
    static constexpr Epilogue kPlain;
    const Windows windows{std::span(runs_).first(plan_.parts), inputs_, inputs_};
    const Interval channels = plane_.columns_of(panel);
    for (size_t plane = 0; plane < plan_.planes; ++plane) {
      const auto* own = reinterpret_cast<const std::byte*>(weights + plane * weight_step_);
      plane_.multiply({&windows,
                       inputs + plane * input_step_,
                       tiles,
                       own - plane_.bytes_of(panel).begin,
                       nullptr,
                       &kPlain,
                       {products + plane * product_step_ - channels.begin},
                       channels.size(),
                       0,
                       panel});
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
  if (!filter || filter->transposed || filter->is_volume || filter->groups != 1 ||
      operation.input(1).type != DataType::Float32)
    return false;
  const WindowAxis& taps = filter->columns;
  return filter->rows.input == 1 && filter->rows.output == 1 && filter->rows.size == 1 &&
         filter->rows.pad_before == 0 && taps.stride == 1 && taps.size >= 3 &&
         taps.size <= kMostLineTaps && taps.dilation <= kMostLineDilation &&
         std::min(filter->inputs(), filter->outputs()) >= std::max<size_t>(float_lanes(set), 16);
}

void describe_line(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  kGemm.describe(operation, set, tensor);
  const LinePlan plan(*Filter::of(operation));
  if (tensor.shape.width >= kFewestLinePixels) tensor.row_cycles *= 0.6;
  if (plan.chunks > 1) tensor.repeated_cycles = 0;
  tensor.channel_shares = std::max(tensor.channel_shares, plan.chunks);
}

std::unique_ptr<ChainOp> make_line(const OpRecipe& recipe) {
  return std::make_unique<LineOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kLine{"line", is_line, describe_line, make_line};

}  // namespace lamina::cpu
