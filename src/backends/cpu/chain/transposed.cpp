// Transposed convolutions. Outputs a stride apart use the same taps on adjacent inputs, so each
// such phase is an ordinary convolution, and no product involves an inserted zero.
#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/chain/filter_op.h"
#include "cpu/chain/padded_line.h"
#include "cpu/chain/padded_rows.h"

namespace lamina::cpu {
namespace {

struct Tap {
  size_t index;
  size_t input;  ///< From the first input that may reach the output.
};

/// The taps that carry an input to `output`, along one axis.
std::vector<Tap> taps_reaching(const WindowAxis& axis, size_t output) {
  const auto cell = static_cast<int64_t>(output);
  const int64_t first = RowWindow::reaching(axis).begin(cell);
  std::vector<Tap> taps;
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t distance = cell + axis.pad_before - tap * axis.dilation;
    if (distance % axis.stride == 0)
      taps.push_back({as_size(tap), as_size(distance / axis.stride - first)});
  }
  return taps;
}

size_t count_phases(const WindowAxis& axis) { return as_size(std::min(axis.stride, axis.output)); }

/// The inputs from the first that may reach output 0 to the first that may reach `output`.
size_t inputs_before(const WindowAxis& axis, size_t output) {
  const RowWindow window = RowWindow::reaching(axis);
  return as_size(window.begin(static_cast<int64_t>(output)) - window.begin(0));
}

class TransposedOp final : public FilterOp {
 public:
  TransposedOp(const OpRecipe& recipe, const Filter& filter)
      : FilterOp(recipe, filter),
        along_line_(is_long_line(recipe.layer.operation())),
        rows_(RowWindow::reaching(along_line_ ? filter.columns : filter.rows)),
        padded_(ImageShape::of(recipe.layer.operation().input(0)), input_bytes(operands_),
                RowWindow::reaching(filter.columns).begin(0),
                RowWindow::reaching(filter.columns).end(filter.columns.output),
                {filter.lines.input, RowWindow::reaching(filter.lines).begin(0),
                 RowWindow::reaching(filter.lines).end(filter.lines.output)}) {
    for (size_t y = 0; y < count_phases(filter.rows); ++y) {
      for (size_t line = 0; line < count_phases(filter.lines); ++line) {
        for (size_t x = 0; x < count_phases(filter.columns); ++x) add_phase_of(y, line, x);
      }
    }
    std::string arrangement = "transposed";
    for (const Phase& phase : phases_) {
      for (const size_t run : phase.weight_runs) arrangement += fmt::format(" {}", run);
      arrangement += ';';
    }
    pack(recipe, arrangement);
  }

  size_t work_bytes(size_t rows) const override {
    return own_work_bytes() +
           (divide_rounding_up(rows + as_size(rows_.extent), as_size(rows_.divisor)) + 1) *
               (along_line_ ? filter_.inputs() * sizeof(float) : padded_.row_bytes());
  }

  void run(const Job& job) const override {
    const int64_t first = rows_.begin(static_cast<int64_t>(job.rows.begin));
    if (along_line_) {
      const float* const input =
          padded_line(job.input, filter_.columns.input, first,
                      rows_.end(static_cast<int64_t>(job.rows.end)), job.work + own_work_bytes());
      return multiply_line(job, phases_.data(), job.rows, reinterpret_cast<const std::byte*>(input),
                           job.destination(job.rows.begin));
    }
    const std::byte* const gathered =
        padded_.gather(job.input, first, rows_.end(static_cast<int64_t>(job.rows.end)),
                       job.work + own_work_bytes(), zero_byte(job));
    const WindowAxis& lines = filter_.lines;
    const size_t pixel_bytes = filter_.inputs() * input_bytes(operands_);
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      const std::byte* const row =
          gathered + as_size(rows_.begin(static_cast<int64_t>(y)) - first) * padded_.row_bytes();
      for (size_t line = 0; line < as_size(lines.output); ++line) {
        const size_t phase =
            y % as_size(filter_.rows.stride) * count_phases(lines) + line % as_size(lines.stride);
        multiply_line(
            job, &phases_[phase * count_phases(filter_.columns)],
            {0, as_size(filter_.columns.output)},
            row + inputs_before(lines, line) * padded_.width() * pixel_bytes,
            job.destination(y).advanced(line * as_size(filter_.columns.output) * filter_.outputs(),
                                        output_format_));
      }
    }
  }

 private:
  /// Its runs count from the first row, line and column that may reach it.
  void add_phase_of(size_t y, size_t line, size_t x) {
    std::vector<size_t> input_runs;
    std::vector<size_t> weight_runs;
    const size_t row_elements = padded_.row_bytes() / input_bytes(operands_);
    const std::vector<Tap> lines = taps_reaching(filter_.lines, line);
    const std::vector<Tap> columns = taps_reaching(filter_.columns, x);
    for (const Tap& row : taps_reaching(filter_.rows, y)) {
      for (const Tap& middle : lines) {
        for (const Tap& column : columns) {
          const size_t pixel = middle.input * padded_.width() + column.input;
          const size_t tap = (row.index * as_size(filter_.lines.size) + middle.index) *
                                 as_size(filter_.columns.size) +
                             column.index;
          input_runs.push_back(row.input * row_elements + pixel * filter_.inputs());
          weight_runs.push_back(tap * filter_.tap_step);
        }
      }
    }
    add_phase(std::move(input_runs), std::move(weight_runs));
  }

  /// `input` is the first that may reach these outputs.
  void multiply_line(const Job& job, const Phase* phases, Interval outputs, const std::byte* input,
                     Destination destination) const {
    const WindowAxis& axis = filter_.columns;
    const size_t stride = as_size(axis.stride);
    for (size_t x = outputs.begin; x < std::min(outputs.begin + stride, outputs.end); ++x) {
      const Phase& phase = phases[x % stride];
      const Windows windows{phase.input_runs, filter_.group_inputs, filter_.inputs()};
      Product product{};
      product.windows = &windows;
      product.input = input + (inputs_before(axis, x) - inputs_before(axis, outputs.begin)) *
                                  filter_.inputs() * input_bytes(operands_);
      product.pixels = divide_rounding_up(outputs.end - x, stride);
      product.destination =
          destination.advanced((x - outputs.begin) * filter_.outputs(), output_format_);
      product.output_step = stride * filter_.outputs();
      multiply(job, phase, product);
    }
  }

  bool along_line_;
  RowWindow rows_;
  PaddedRows padded_;
};

bool is_transposed(const Operation& operation, InstructionSet /*set*/) {
  const std::optional<Filter> filter = Filter::of(operation);
  return filter && filter->transposed;
}

void describe_transposed(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  describe_filter(operation, set, tensor);
  const Filter filter = *Filter::of(operation);
  if (is_long_line(operation)) {
    tensor.view_as_line();
    tensor.fewest_pixels *= as_size(filter.columns.stride);
  }
  tensor.window = RowWindow::reaching(tensor.is_line ? filter.columns : filter.rows);
}

std::unique_ptr<ChainOp> make_transposed(const OpRecipe& recipe) {
  return std::make_unique<TransposedOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kTransposed{"transposed",    is_transposed, describe_transposed,
                         make_transposed, true,          filter_format};

}  // namespace lamina::cpu
