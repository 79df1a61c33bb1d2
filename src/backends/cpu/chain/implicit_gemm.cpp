// Dense and transposed convolutions, as matrix products that read their windows in place.
#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/chain/method.h"
#include "cpu/chain/padded_rows.h"
#include "cpu/products/gemm.h"

namespace lamina::cpu {
namespace {

/// Eight full tiles for each pass over a panel of weights.
constexpr size_t kFewestPixels = 48;

/// Below this many, weights are worth widening once instead of in each tile.
constexpr size_t kFewestKeptAsBytes = size_t{1} << 17;

bool has_zero_points(const TensorInfo& weights) {
  const int32_t centre = weights.type == DataType::Int8 ? 0 : 128;
  return std::ranges::any_of(weights.quantization.zero_points(),
                             [&](int32_t zero_point) { return zero_point != centre; });
}

OperandTypes operands_of(const Operation& operation, const Filter& filter, InstructionSet set) {
  using enum OperandTypes;
  if (!operation.input(0).is_quantized() && !filter.is_dynamic()) return Float;
  const TensorInfo& weights = operation.input(1);
  // On x86, a sum over each window takes longer than a shallow or narrow product saves.
  constexpr size_t kFewestToSumWindows = 64;
  const size_t run = filter.group_inputs *
                     (filter.groups == 1 && !filter.transposed ? as_size(filter.columns.size) : 1);
  const bool sums_pay = kNeon || !has_zero_points(weights) ||
                        std::min(run, filter.group_outputs) >= kFewestToSumWindows;
  if (product_kernel(set, Bytes) != nullptr && sums_pay) return Bytes;
  const bool is_large = weights.elements() >= kFewestKeptAsBytes;
  if (is_large && filter.is_pointwise() && product_kernel(set, Int16Bytes) != nullptr)
    return Int16Bytes;
  const bool one_pixel = operation.output().shape.elements() == operation.output().shape.back();
  return one_pixel && !filter.is_dynamic() && weights.type == DataType::Int8 &&
                 !has_zero_points(weights)
             ? Int16Int8
             : Int16;
}

Format format_read(const Operation& operation, InstructionSet set) {
  const Filter filter = *Filter::of(operation);
  if (operands_of(operation, filter, set) != OperandTypes::Bytes) return Format::CentredInt16;
  // A tensor of the right type is read where it lies, unless the product would read past its end.
  const bool whole_steps = filter.group_inputs % (kMostBytesPastRun + 1) == 0;
  const bool suits = operation.input(0).type == (kNeon ? DataType::Int8 : DataType::UInt8);
  return whole_steps && suits ? format_of(operation.input(0)) : Format::ProductByte;
}

/// Those of a dynamic product's weights: one, or one for each output channel.
std::vector<int32_t> dynamic_zero_points(const KernelContext& context) {
  if (const ConstantData given = context.constant(4)) {
    const std::vector<int64_t> values = given.value().to_integers();
    return {values.begin(), values.end()};
  }
  const auto* dense = context.operation().layer().get_if<CompressedFullyConnected>();
  return {dense != nullptr ? dense->zero_point : 0};
}

/// A set of output pixels that all use the same taps. A dense convolution has just one.
struct Phase {
  Gemm gemm;
  std::vector<size_t> input_runs;
  std::vector<size_t> weight_runs;
  size_t offset = 0;  ///< Of its first group's packed weights.
};

/// What the two ops share: packed weights, and a product for each group of channels.
class FilterOp : public ChainOp {
 protected:
  FilterOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        operands_(operands_of(recipe.layer.operation(), filter, recipe.set)),
        element_bytes_(input_bytes(operands_)),
        coding_(coding_of(recipe.layer.operation().input(0))),
        fused_(recipe.epilogue),
        epilogue_(fused_.epilogue(recipe.output)),
        biases_(recipe.layer.copy(2)),
        scales_(recipe.layer.copy(3)) {}

  void pack(const OpRecipe& recipe, std::string_view arrangement) {
    size_t bytes = 0;
    for (Phase& phase : phases_) {
      phase.offset = std::exchange(bytes, bytes + filter_.groups * phase.gemm.packed_bytes());
    }
    const TensorInfo& info = recipe.layer.operation().input(1);
    const std::string format =
        fmt::format("cpu gemm {} {} {} {}", name_of(recipe.set), static_cast<int>(operands_),
                    arrangement, filter_.weight_key(info));
    if (!filter_.is_dynamic()) {
      weights_ =
          recipe.layer.prepare(1, format, bytes, [this, info](const void* from, std::byte* to) {
            pack_groups(info, from, info.quantization.zero_points(), to);
          });
      return;
    }
    const KernelContext& context = recipe.layer.context;
    const int32_t for_all = context.constant(4) ? 0 : dynamic_zero_points(context)[0];
    weights_ = recipe.layer.pack(
        {1, 4}, fmt::format("{} less {}", format, for_all), bytes, [&](std::byte* to) {
          pack_groups(info, context.constant(1).value().data(), dynamic_zero_points(context), to);
        });
  }

  /// What stands for zero in the input, as it is read.
  int32_t zero_point(const Job& job) const {
    if (operands_ != OperandTypes::Bytes) return 0;
    return (filter_.is_dynamic() ? ByteCoding::of(Format::UInt8, job.range.zero_point) : coding_)
        .product_zero_point();
  }

  uint8_t zero_byte(const Job& job) const { return static_cast<uint8_t>(zero_point(job)); }

  /// `product` holds what is particular to the call.
  void multiply(const Job& job, const Phase& phase, Product product) const {
    const auto* input = static_cast<const std::byte*>(product.input);
    const std::byte* weights = weights_.in(job) + phase.offset;
    if (filter_.is_dynamic()) {
      product.dequantization = {scales_.in<float>(job), biases_.in<float>(job), job.range.scale};
    } else {
      product.biases = biases_.in(job);
    }
    product.epilogue = &epilogue_;
    product.input_zero_point = zero_point(job);
    product.columns = filter_.groups == 1 ? job.channels : Share{};
    const Interval groups = filter_.groups == 1 ? Interval{0, 1} : job.channels.of(filter_.groups);
    for (size_t group = groups.begin; group < groups.end; ++group) {
      product.input = input + group * filter_.group_inputs * element_bytes_;
      product.weights = weights + group * phase.gemm.packed_bytes();
      product.first_channel = group * filter_.group_outputs;
      phase.gemm.multiply(product);
    }
  }

  Filter filter_;
  OperandTypes operands_;
  size_t element_bytes_;
  std::vector<Phase> phases_;

 private:
  void pack_groups(const TensorInfo& info, const void* weights,
                   std::span<const int32_t> zero_points, std::byte* to) const {
    for (const Phase& phase : phases_) {
      for (size_t group = 0; group < filter_.groups; ++group) {
        const size_t first = group * filter_.group_outputs;
        phase.gemm.pack(
            {static_cast<const std::byte*>(weights) +
                 first * filter_.output_step * size_of(info.type),
             filter_.input_step, filter_.output_step, format_of(info), phase.weight_runs,
             zero_points.size() > 1 ? zero_points.subspan(first, filter_.group_outputs)
                                    : zero_points},
            to + phase.offset + group * phase.gemm.packed_bytes());
      }
    }
  }

  ByteCoding coding_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared biases_;
  Prepared scales_;
  Prepared weights_;
};

class ConvolutionOp final : public FilterOp {
 public:
  ConvolutionOp(const OpRecipe& recipe, const Filter& filter)
      : FilterOp(recipe, filter),
        pointwise_(filter.is_pointwise()),
        rows_(RowWindow::of(filter.rows)),
        padded_(ImageShape::of(recipe.layer.operation().input(0)), element_bytes_,
                -filter.columns.pad_before,
                RowWindow::of(filter.columns).end(filter.columns.output)) {
    const WindowAxis& columns = filter.columns;
    // Adjacent taps make one run, which matters when a pixel has only three channels.
    const int64_t run_taps = filter.groups == 1 && columns.dilation == 1 ? columns.size : 1;
    const size_t run_length = as_size(run_taps) * filter.group_inputs;
    const size_t line = padded_.width() * filter.inputs();
    Phase phase{Gemm(recipe.set, operands_, filter.group_outputs, run_length,
                     filter.taps() / as_size(run_taps)),
                {},
                {}};
    for (int64_t y = 0; y < filter.rows.size; ++y) {
      for (int64_t x = 0; x < columns.size; x += run_taps) {
        phase.input_runs.push_back(as_size(y * filter.rows.dilation) * line +
                                   as_size(x * columns.dilation) * filter.inputs());
        phase.weight_runs.push_back(as_size(y * columns.size + x) * filter.tap_step);
      }
    }
    phases_.push_back(std::move(phase));
    windows_ = {phases_[0].input_runs, run_length, as_size(columns.stride) * filter.inputs()};
    if (!pointwise_) {
      windows_.line_pixels = as_size(columns.output);
      windows_.line_step = as_size(filter.rows.stride) * line;
    }
    pack(recipe, fmt::format("runs of {}", run_taps));
  }

  size_t work_bytes(size_t rows) const override {
    if (pointwise_) return 0;
    return as_size(rows_.end(static_cast<int64_t>(rows)) - rows_.begin(0)) * padded_.row_bytes();
  }

  void run(const Job& job) const override {
    Product product{};
    product.windows = &windows_;
    product.input =
        pointwise_ ? job.input.at(job.rows.begin)
                   : padded_.gather(job.input, rows_.begin(static_cast<int64_t>(job.rows.begin)),
                                    rows_.end(static_cast<int64_t>(job.rows.end)), job.work,
                                    zero_byte(job));
    // A pointwise chain treats its whole batch as one image, so count pixels from the rows given.
    product.pixels = job.rows.size() * as_size(filter_.columns.output);
    product.destination = job.destination(job.rows.begin);
    product.output_step = filter_.outputs();
    multiply(job, phases_[0], product);
  }

 private:
  bool pointwise_;
  RowWindow rows_;
  PaddedRows padded_;
  Windows windows_;
};

/// Which inputs reach each output of a transposed convolution.
RowWindow reaching(const WindowAxis& axis) {
  const int64_t extent = RowWindow::of(axis).extent;
  return {1, extent, extent - 1 - axis.pad_before, axis.stride};
}

struct Tap {
  int64_t index;
  int64_t input;
};

/// The taps that carry an input to `output`, along one axis of a transposed convolution.
std::vector<Tap> taps_reaching(const WindowAxis& axis, int64_t output) {
  std::vector<Tap> taps;
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t distance = output + axis.pad_before - tap * axis.dilation;
    if (distance % axis.stride == 0) taps.push_back({tap, distance / axis.stride});
  }
  return taps;
}

/// Outputs a stride apart use the same taps on adjacent inputs, so each such phase is an ordinary
/// convolution, and no product involves an inserted zero.
class TransposedOp final : public FilterOp {
 public:
  TransposedOp(const OpRecipe& recipe, const Filter& filter)
      : FilterOp(recipe, filter),
        rows_(reaching(filter.rows)),
        columns_(reaching(filter.columns)),
        padded_(ImageShape::of(recipe.layer.operation().input(0)), element_bytes_,
                columns_.begin(0), columns_.end(filter.columns.output)),
        output_format_(recipe.output) {
    for (int64_t y = 0; y < std::min(filter.rows.stride, filter.rows.output); ++y) {
      for (int64_t x = 0; x < column_phases(); ++x) phases_.push_back(phase_of(recipe.set, y, x));
    }
    std::string arrangement = "transposed";
    for (const Phase& phase : phases_) {
      for (const size_t run : phase.weight_runs) arrangement += fmt::format(" {}", run);
      arrangement += ';';
    }
    pack(recipe, arrangement);
  }

  size_t work_bytes(size_t rows) const override {
    return (divide_rounding_up(rows + as_size(rows_.extent), as_size(rows_.divisor)) + 1) *
           padded_.row_bytes();
  }

  void run(const Job& job) const override {
    const int64_t first = rows_.begin(static_cast<int64_t>(job.rows.begin));
    const std::byte* input = padded_.gather(
        job.input, first, rows_.end(static_cast<int64_t>(job.rows.end)), job.work, zero_byte(job));
    const size_t stride = as_size(filter_.columns.stride);
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      const size_t first_phase = y % as_size(filter_.rows.stride) * as_size(column_phases());
      for (size_t x = 0; x < as_size(column_phases()); ++x) {
        const Phase& phase = phases_[first_phase + x];
        const Windows windows{phase.input_runs, filter_.group_inputs, filter_.inputs()};
        Product product{};
        product.windows = &windows;
        product.input =
            input + as_size(rows_.begin(static_cast<int64_t>(y)) - first) * padded_.row_bytes();
        product.pixels = divide_rounding_up(as_size(filter_.columns.output) - x, stride);
        product.destination = job.destination(y).advanced(x * filter_.outputs(), output_format_);
        product.output_step = stride * filter_.outputs();
        multiply(job, phase, product);
      }
    }
  }

 private:
  int64_t column_phases() const { return std::min(filter_.columns.stride, filter_.columns.output); }

  /// The phase of output (y, x). Its runs count from the first input row that may reach `y`.
  Phase phase_of(InstructionSet set, int64_t y, int64_t x) const {
    std::vector<size_t> input_runs;
    std::vector<size_t> weight_runs;
    const std::vector<Tap> columns = taps_reaching(filter_.columns, x);
    for (const Tap& row : taps_reaching(filter_.rows, y)) {
      for (const Tap& column : columns) {
        const size_t pixel = as_size(row.input - rows_.begin(y)) * padded_.width() +
                             as_size(column.input - columns_.begin(0));
        input_runs.push_back(pixel * filter_.inputs());
        weight_runs.push_back(as_size(row.index * filter_.columns.size + column.index) *
                              filter_.tap_step);
      }
    }
    return {Gemm(set, operands_, filter_.group_outputs, filter_.group_inputs, input_runs.size()),
            std::move(input_runs), std::move(weight_runs)};
  }

  RowWindow rows_;
  RowWindow columns_;
  PaddedRows padded_;
  Format output_format_;
};

void describe_filter(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  const OperandTypes operands = operands_of(operation, filter, set);
  const Gemm gemm(set, operands, filter.group_outputs, filter.taps() * filter.group_inputs);
  size_t depth = filter.taps() * filter.group_inputs;
  if (filter.transposed) depth /= as_size(filter.rows.stride * filter.columns.stride);
  const size_t finishing = operands == OperandTypes::Float ? 1 : 3;
  const size_t steps =
      static_cast<size_t>(gemm.kernel().cost * static_cast<double>(depth)) + finishing;
  tensor.window = filter.transposed ? reaching(filter.rows) : RowWindow::of(filter.rows);
  tensor.is_pointwise = filter.is_pointwise() && !filter.transposed;
  tensor.row_cycles =
      vector_cycles(tensor.shape.width * filter.groups * steps, filter.group_outputs, set);
  tensor.weight_bytes = filter.groups * gemm.packed_bytes();
  tensor.fewest_pixels = kFewestPixels;
  if (!tensor.is_pointwise)
    tensor.repeated_cycles = vector_cycles(4, operation.input(0).elements(), set);
  tensor.channel_shares = filter.groups == 1 ? gemm.panels() : filter.groups;
}

template <class Kind>
std::unique_ptr<ChainOp> make(const OpRecipe& recipe) {
  return std::make_unique<Kind>(recipe, *Filter::of(recipe.layer.operation()));
}

bool is_filter(const Operation& operation, InstructionSet /*set*/) {
  return Filter::of(operation).has_value();
}

bool is_dynamic(const Operation& operation, InstructionSet /*set*/) {
  const std::optional<Filter> filter = Filter::of(operation);
  return filter && filter->is_dynamic();
}

bool is_transposed(const Operation& operation, InstructionSet /*set*/) {
  const std::optional<Filter> filter = Filter::of(operation);
  return filter && filter->transposed;
}

}  // namespace

const Method kGemm{"gemm", is_filter, describe_filter, make<ConvolutionOp>, true, format_read};
const Method kDynamic{"dynamic gemm",      is_dynamic, describe_filter,
                      make<ConvolutionOp>, true,       format_read};
const Method kTransposed{"transposed",       is_transposed, describe_filter,
                         make<TransposedOp>, true,          format_read};

}  // namespace lamina::cpu
