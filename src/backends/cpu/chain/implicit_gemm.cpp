// Convolutions as matrix products that read their windows in place.
#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/chain/filter_op.h"
#include "cpu/chain/padded_line.h"
#include "cpu/chain/padded_rows.h"
#include "cpu/chain/tiling.h"

namespace lamina::cpu {
namespace {

/// The taps of an output's window that lie on the input.
Interval taps_inside(const WindowAxis& axis, size_t output) {
  const int64_t first = RowWindow::of(axis).begin(static_cast<int64_t>(output));
  const auto taps_before = [&](int64_t cell) {
    return as_size(
        std::min(divide_rounding_up(std::max<int64_t>(cell - first, 0), axis.dilation), axis.size));
  };
  return {taps_before(0), taps_before(axis.input)};
}

/// The first output after `outputs.begin` that has other taps inside; or else `outputs.end`.
size_t next_change(const WindowAxis& axis, Interval outputs) {
  const Interval taps = taps_inside(axis, outputs.begin);
  size_t output = outputs.begin + 1;
  while (output < outputs.end && taps_inside(axis, output) == taps) ++output;
  return output;
}

/// Much of a dilated window or a volume's is padding, and float products can leave that out.
bool clips_rows(const Filter& filter) {
  return filter.is_volume || (filter.rows.size > 1 && filter.rows.dilation > 1);
}

/// Each span of a line then takes its own pass over the weights, so those must stay in cache.
bool clips_columns(const Filter& filter) {
  constexpr int64_t kNarrowestSpan = 4;
  constexpr int64_t kMostTaps = 7;
  const WindowAxis& columns = filter.columns;
  const size_t weights = filter.taps() * filter.group_inputs * filter.outputs() * sizeof(float);
  return !filter.is_volume && columns.size > 1 && columns.size <= kMostTaps &&
         columns.dilation >= kNarrowestSpan * columns.stride && weights <= l2_bytes() / 2;
}

enum class Variant : uint8_t { Plain, ExpectsZeros, InHalves };

class ConvolutionOp final : public FilterOp {
 public:
  ConvolutionOp(const OpRecipe& recipe, const Filter& filter, Variant variant)
      : FilterOp(recipe, filter, variant == Variant::InHalves),
        pointwise_(filter.is_pointwise()),
        along_line_(is_long_line(recipe.layer.operation())),
        clips_columns_(operands_ == OperandTypes::Float && !along_line_ && clips_columns(filter)),
        clips_rows_(clips_columns_ || (operands_ == OperandTypes::Float && clips_rows(filter))),
        rows_(RowWindow::of(along_line_ ? filter.columns : filter.rows)),
        padded_(ImageShape::of(recipe.layer.operation().input(0)), input_bytes(operands_),
                clips_columns_ ? 0 : -filter.columns.pad_before,
                clips_columns_ ? filter.columns.input
                               : RowWindow::of(filter.columns).end(filter.columns.output),
                {filter.lines.input, -filter.lines.pad_before,
                 RowWindow::of(filter.lines).end(filter.lines.output)}) {
    const Interval all_taps{0, as_size(filter.columns.size)};
    std::vector<size_t> weight_runs;
    for (size_t tap = 0; tap < filter.taps(); tap += filter.run_taps())
      weight_runs.push_back(tap * filter.tap_step);
    add_phase(input_runs(all_taps), std::move(weight_runs));
    pack(recipe, fmt::format("runs of {}", filter.run_taps()), variant == Variant::ExpectsZeros);

    const size_t width = as_size(filter.columns.output);
    windows_ = {phases_[0].input_runs, filter.run_taps() * filter.group_inputs,
                as_size(filter.columns.stride) * filter.inputs()};
    if (pointwise_ || along_line_) return;
    windows_.line_pixels = width;
    windows_.line_step = filter.is_volume ? as_size(filter.lines.stride) * line_elements()
                                          : as_size(filter.rows.stride) * row_elements();
    for (size_t x = 0; clips_columns_ && x < width; x = spans_.back().columns.end)
      add_span({x, next_change(filter.columns, {x, width})});
  }

  size_t work_bytes(size_t rows) const override {
    if (pointwise_) return own_work_bytes();
    const int64_t reach = rows_.end(static_cast<int64_t>(rows)) - rows_.begin(0);
    if (along_line_) return own_work_bytes() + as_size(reach) * filter_.inputs() * sizeof(float);
    return own_work_bytes() +
           as_size(clips_rows_ ? std::min(reach, filter_.rows.input) : reach) * padded_.row_bytes();
  }

  void run(const Job& job) const override {
    // A pointwise chain treats its whole batch as one image, so count pixels from the rows given.
    if (pointwise_) return multiply_rows(job, job.rows, windows_, job.input.at(job.rows.begin));
    if (along_line_) {
      return multiply_rows(
          job, job.rows, windows_,
          padded_line(job.input, filter_.columns.input,
                      rows_.begin(static_cast<int64_t>(job.rows.begin)),
                      rows_.end(static_cast<int64_t>(job.rows.end)), job.work + own_work_bytes()));
    }
    const auto clipped = [&](int64_t row) {
      return clips_rows_ ? std::clamp<int64_t>(row, 0, filter_.rows.input) : row;
    };
    const int64_t first = clipped(rows_.begin(static_cast<int64_t>(job.rows.begin)));
    const int64_t end = clipped(rows_.end(static_cast<int64_t>(job.rows.end)));
    const std::byte* const gathered =
        padded_.gather(job.input, first, end, job.work + own_work_bytes(), zero_byte(job));
    for (Interval rows{0, job.rows.begin}; rows.end < job.rows.end;) {
      rows = {rows.end, next_rows({rows.end, job.rows.end})};
      const Interval taps = clips_rows_ ? taps_inside(filter_.rows, rows.begin)
                                        : Interval{0, as_size(filter_.rows.size)};
      const int64_t top = rows_.begin(static_cast<int64_t>(rows.begin)) +
                          static_cast<int64_t>(taps.begin) * filter_.rows.dilation;
      const std::byte* const input =
          taps.empty() ? gathered : gathered + as_size(top - first) * padded_.row_bytes();
      for (const Span& span : spans_) multiply_span(job, rows.begin, span, taps, input);
      if (!clips_columns_)
        multiply_rows(job, rows, in_rows(taps, phases_[0].input_runs, phases_[0].packed_runs),
                      input);
    }
  }

 private:
  /// Adjacent outputs of a line that have the same taps inside, and the runs of those taps.
  struct Span {
    Interval columns;
    size_t first_input;
    std::vector<size_t> input_runs;
    std::vector<size_t> packed_runs;
  };

  size_t line_elements() const { return padded_.width() * filter_.inputs(); }
  size_t row_elements() const { return padded_.row_bytes() / input_bytes(operands_); }

  /// Those of a window that has only these taps in each line, from the first of them.
  std::vector<size_t> input_runs(Interval taps) const {
    std::vector<size_t> runs;
    for (int64_t row = 0; row < filter_.rows.size; ++row) {
      for (int64_t line = 0; line < filter_.lines.size; ++line) {
        const size_t start = as_size(row * filter_.rows.dilation) * row_elements() +
                             as_size(line * filter_.lines.dilation) * line_elements();
        for (size_t x = 0; x < taps.size(); x += filter_.run_taps())
          runs.push_back(start + x * as_size(filter_.columns.dilation) * filter_.inputs());
      }
    }
    return runs;
  }

  void add_span(Interval columns) {
    const WindowAxis& axis = filter_.columns;
    const Interval taps = taps_inside(axis, columns.begin);
    const int64_t first = RowWindow::of(axis).begin(static_cast<int64_t>(columns.begin)) +
                          static_cast<int64_t>(taps.begin) * axis.dilation;
    Span span{columns, taps.empty() ? 0 : as_size(first) * filter_.inputs(), input_runs(taps), {}};
    for (size_t tap = 0; tap < filter_.taps(); tap += as_size(axis.size)) {
      for (size_t x = taps.begin; x < taps.end; ++x)
        span.packed_runs.push_back(phases_[0].packed_runs[tap + x]);
    }
    spans_.push_back(std::move(span));
  }

  /// The end of the leading rows that one product can take.
  size_t next_rows(Interval rows) const {
    if (filter_.is_volume || clips_columns_) return rows.begin + 1;
    return clips_rows_ ? next_change(filter_.rows, rows) : rows.end;
  }

  /// Windows of only these rows, from the first of them.
  Windows in_rows(Interval taps, std::span<const size_t> input_runs,
                  std::span<const size_t> packed_runs) const {
    Windows windows = windows_;
    if (!clips_rows_) return windows;
    const size_t row_runs = input_runs.size() / as_size(filter_.rows.size);
    windows.run_starts = input_runs.first(taps.size() * row_runs);
    windows.weight_starts = packed_runs.data() + taps.begin * row_runs;
    return windows;
  }

  void multiply_pixels(const Job& job, const Windows& windows, const void* input, size_t pixels,
                       Destination destination) const {
    Product product{};
    product.windows = &windows;
    product.input = input;
    product.pixels = pixels;
    product.destination = destination;
    product.output_step = filter_.outputs();
    multiply(job, phases_[0], product);
  }

  void multiply_rows(const Job& job, Interval rows, const Windows& windows,
                     const void* input) const {
    multiply_pixels(
        job, windows, input,
        rows.size() * job.output.row_bytes / (filter_.outputs() * size_of(output_format_)),
        job.destination(rows.begin));
  }

  void multiply_span(const Job& job, size_t row, const Span& span, Interval taps,
                     const std::byte* input) const {
    multiply_pixels(
        job, in_rows(taps, span.input_runs, span.packed_runs),
        input + span.first_input * sizeof(float), span.columns.size(),
        job.destination(row).advanced(span.columns.begin * filter_.outputs(), output_format_));
  }

  bool pointwise_;
  bool along_line_;
  bool clips_columns_;
  bool clips_rows_;
  RowWindow rows_;
  PaddedRows padded_;
  Windows windows_;
  std::vector<Span> spans_;
};

void describe_convolution(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  describe_filter(operation, set, tensor);
  if (is_long_line(operation)) tensor.view_as_line();
  const Filter filter = *Filter::of(operation);
  tensor.window = RowWindow::of(tensor.is_line ? filter.columns : filter.rows);
}

/// A ReLU leaves about half of its results zero.
void describe_rectified(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  describe_convolution(operation, set, tensor);
  tensor.row_cycles *= 0.7;
  const Filter filter = *Filter::of(operation);
  if (filter.groups == 1)
    tensor.channel_shares = SkippingGemm::shares({set, OperandTypes::Float, filter.outputs(), 1});
}

/// Converting each input, run and sum must be repaid by enough products.
bool suits_halves(const Operation& operation, InstructionSet set) {
  constexpr size_t kFewestOutputs = 8;
  constexpr size_t kFewestInRun = 256;
  const std::optional<Filter> filter = Filter::of(operation);
  const DataType type = filter ? operation.input(1).type : DataType::Bool;
  return (type == DataType::Float32 || type == DataType::Float16) && operation.input(1).constant &&
         !filter->transposed && filter->group_outputs >= kFewestOutputs &&
         filter->group_inputs * filter->taps() >= 2 * kHalfStep &&
         filter->group_inputs * filter->run_taps() * filter->group_outputs >= kFewestInRun &&
         product_kernel(set, OperandTypes::InHalves) != nullptr;
}

void describe_halves(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  describe_convolution(operation, set, tensor);
  tensor.row_cycles *= product_kernel(set, OperandTypes::InHalves)->cost;
  tensor.weight_bytes /= 2;
}

template <Variant kVariant = Variant::Plain>
std::unique_ptr<ChainOp> make_convolution(const OpRecipe& recipe) {
  return std::make_unique<ConvolutionOp>(recipe, *Filter::of(recipe.layer.operation()), kVariant);
}

bool is_filter(const Operation& operation, InstructionSet /*set*/) {
  return Filter::of(operation).has_value();
}

bool is_dynamic(const Operation& operation, InstructionSet /*set*/) {
  const std::optional<Filter> filter = Filter::of(operation);
  return filter && filter->compression == InputQuantization::ByTensor;
}

}  // namespace

const Method kGemm{"gemm", is_filter, describe_convolution, make_convolution, true, filter_format};
const Method kRectifiedGemm{"gemm", can_skip_zeros, describe_rectified,
                            make_convolution<Variant::ExpectsZeros>};
const Method kHalfGemm{"half gemm", suits_halves, describe_halves,
                       make_convolution<Variant::InHalves>};
const Method kDynamic{"dynamic gemm",   is_dynamic, describe_convolution,
                      make_convolution, true,       filter_format};

}  // namespace lamina::cpu
