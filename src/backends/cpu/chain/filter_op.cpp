#include "cpu/chain/filter_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/chain/tiling.h"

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

/// So many products of 16-bit data and centred 8-bit weights always fit in int32.
constexpr size_t kMostWideTerms = 256;

OperandTypes matrix_operands(const Operation& operation, const Filter& filter, InstructionSet set) {
  using enum OperandTypes;
  const DataType type = operation.input(0).type;
  if (type == DataType::Float32 && !filter.is_dynamic()) return Float;
  if (type == DataType::Int32) return Int32;
  if (type == DataType::Int16 || filter.is_by_channel()) return Int16;
  const TensorInfo& weights = operation.input(1);
  // On x86, a sum over each window takes longer than a shallow or narrow product saves.
  constexpr size_t kFewestToSumWindows = 64;
  const size_t run = filter.group_inputs * filter.run_taps();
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

ProductForm form_of(const Operation& operation, const Filter& filter, InstructionSet set) {
  if (filter.is_by_channel()) return ProductForm::ByChannel;
  const DataType type = operation.input(0).type;
  if ((type != DataType::Float32 && !is_8_bit(type)) || (filter.transposed && is_8_bit(type)))
    return ProductForm::Matrix;
  const size_t phases =
      filter.transposed ? as_size(filter.rows.stride * filter.lines.stride * filter.columns.stride)
                        : 1;
  return fastest_form(set, matrix_operands(operation, filter, set), filter.group_outputs,
                      filter.group_inputs * filter.run_taps(),
                      divide_rounding_up(filter.taps() / filter.run_taps(), phases));
}

OperandTypes filter_operands(const Operation& operation, const Filter& filter, InstructionSet set) {
  const OperandTypes operands = matrix_operands(operation, filter, set);
  return operands != OperandTypes::Float &&
                 form_of(operation, filter, set) == ProductForm::AlongDepth
             ? OperandTypes::Int16
             : operands;
}

Gemm gemm_of(const Filter& filter, OperandTypes operands, ProductForm form, size_t runs,
             InstructionSet set) {
  return {set,
          operands,
          form == ProductForm::ByChannel ? filter.outputs() : filter.group_outputs,
          filter.group_inputs * filter.run_taps(),
          runs,
          form};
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

Prepared wide_biases(const ChainLayer& layer, size_t count) {
  if (!layer.operation().has_input(2)) {
    return Prepared(
        std::make_shared<const Tensor>(TensorInfo{{static_cast<int64_t>(count)}, DataType::Int64}));
  }
  return layer.operation().input(2).type == DataType::Int32
             ? layer.repeated_biases<int32_t, int64_t>(count)
             : layer.repeated_biases<int64_t, int64_t>(count);
}

/// Calls `use(piece, is_last)` for pieces of the windows that have at most `kMostWideTerms` each.
template <class Use>
void for_each_piece(const Windows& windows, const size_t* packed_runs, const Use& use) {
  const size_t runs = windows.run_starts.size();
  const size_t length = windows.run_length;
  if (runs * length <= kMostWideTerms) return use(windows, true);
  Windows piece = windows;
  for (size_t run = 0; run < runs; run += piece.run_starts.size()) {
    if (length <= kMostWideTerms) {
      piece.run_starts =
          windows.run_starts.subspan(run, std::min(kMostWideTerms / length, runs - run));
      piece.weight_starts = packed_runs + run;
      use(piece, run + piece.run_starts.size() == runs);
      continue;
    }
    for (size_t k = 0; k < length; k += kMostWideTerms) {
      const size_t input_start = windows.run_starts[run] + k;
      const size_t weight_start = packed_runs[run] + k;
      piece.run_starts = {&input_start, 1};
      piece.weight_starts = &weight_start;
      piece.run_length = std::min(kMostWideTerms, length - k);
      use(piece, run + 1 == runs && k + piece.run_length == length);
    }
  }
}

}  // namespace

FilterOp::FilterOp(const OpRecipe& recipe, const Filter& filter, bool in_halves)
    : filter_(filter),
      operands_(in_halves ? OperandTypes::InHalves
                          : filter_operands(recipe.layer.operation(), filter, recipe.set)),
      output_format_(recipe.output),
      set_(recipe.set),
      form_(in_halves ? ProductForm::Matrix : form_of(recipe.layer.operation(), filter, set_)),
      is_wide_(recipe.layer.operation().input(0).type == DataType::Int16),
      is_centred_(!filter.is_dynamic() && !has_zero_points(recipe.layer.operation().input(1))),
      coding_(coding_of(recipe.layer.operation().input(0))),
      fused_(recipe.epilogue),
      epilogue_(fused_.epilogue(recipe.output)),
      biases_(is_wide_ ? wide_biases(recipe.layer, wide_step()) : recipe.layer.copy(2)),
      scales_(recipe.layer.copy(3)),
      own_work_bytes_(is_wide_ ? kFewestPixels * wide_step() * (sizeof(int32_t) + sizeof(int64_t))
                               : 0) {}

void FilterOp::add_phase(std::vector<size_t> input_runs, std::vector<size_t> weight_runs) {
  const Gemm gemm = gemm_of(filter_, operands_, form_, input_runs.size(), set_);
  own_work_bytes_ = std::max(own_work_bytes_, round_up(gemm.work_bytes(SIZE_MAX), 64));
  std::vector<size_t> packed_runs(input_runs.size());
  for (size_t run = 0; run < packed_runs.size(); ++run)
    packed_runs[run] = run * gemm.packed_run_length();
  phases_.push_back({gemm, std::move(input_runs), std::move(weight_runs), std::move(packed_runs)});
}

void FilterOp::pack(const OpRecipe& recipe, std::string_view arrangement, bool expects_zeros) {
  // One row has no shortcut. Large weights still take the form that other plans will want.
  constexpr size_t kLargestUnshared = size_t{384} * 1024;
  const Operation& operation = recipe.layer.operation();
  const bool is_small_row = operation.output().elements() == filter_.outputs() &&
                            operation.input(1).bytes() <= kLargestUnshared;
  if (operands_ != OperandTypes::Float || form_ == ProductForm::ByChannel ||
      form_ == ProductForm::AlongDepth || !operation.input(1).constant || phases_.empty() ||
      is_small_row)
    return pack_phases(recipe, arrangement);
  // Plans of every size share the first form, unless the weights are sparse.
  if (!pack_frugally(recipe, arrangement, {expects_zeros}))
    pack_frugally(recipe, arrangement, {expects_zeros, false});
}

bool FilterOp::pack_frugally(const OpRecipe& recipe, std::string_view arrangement,
                             FrugalGemm::Options options) {
  for (Phase& phase : phases_) phase.frugal.emplace(set_, phase.gemm, options);
  pack_phases(recipe, fmt::format("{} {}", arrangement, phases_[0].frugal->format()));
  const size_t pixels = recipe.layer.operation().output().elements() /
                        std::max<size_t>(filter_.outputs() * phases_.size(), 1);
  for (const Phase& phase : phases_) {
    for (size_t group = 0; group < products(); ++group) {
      const std::byte* const packed =
          weights_.constant() + phase.offset + group * phase.packed_bytes();
      if (!phase.frugal->suits(packed, pixels)) return false;
      own_work_bytes_ = std::max(own_work_bytes_, phase.frugal->work_bytes(packed));
      shortcut_ = phase.frugal->method(packed, pixels);
    }
  }
  return true;
}

void FilterOp::pack_phases(const OpRecipe& recipe, std::string_view arrangement) {
  size_t bytes = 0;
  for (Phase& phase : phases_) {
    phase.offset = std::exchange(bytes, bytes + products() * phase.packed_bytes());
  }
  const TensorInfo& info = recipe.layer.operation().input(1);
  const std::string format =
      fmt::format("cpu gemm {} {} {} {} {}", name_of(recipe.set), static_cast<int>(operands_),
                  static_cast<int>(form_), arrangement, filter_.weight_key(info));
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

void FilterOp::pack_groups(const TensorInfo& info, const void* weights,
                           std::span<const int32_t> zero_points, std::byte* to) const {
  const size_t columns = filter_.outputs() / products();
  for (const Phase& phase : phases_) {
    for (size_t group = 0; group < products(); ++group) {
      const size_t first = group * columns;
      const WeightSource source{
          static_cast<const std::byte*>(weights) + first * filter_.output_step * size_of(info.type),
          filter_.input_step,
          filter_.output_step,
          format_of(info),
          phase.weight_runs,
          zero_points.size() > 1 ? zero_points.subspan(first, columns) : zero_points};
      std::byte* const packed = to + phase.offset + group * phase.packed_bytes();
      phase.frugal ? phase.frugal->pack(source, packed) : phase.gemm.pack(source, packed);
    }
  }
}

int32_t FilterOp::zero_point(const Job& job) const {
  if (operands_ != OperandTypes::Bytes) return 0;
  return (filter_.is_dynamic() ? ByteCoding::of(Format::UInt8, job.range.zero_point) : coding_)
      .product_zero_point();
}

size_t FilterOp::wide_step() const {
  return round_up(filter_.outputs(), float_lanes(set_)) + float_lanes(set_);
}

void FilterOp::multiply(const Job& job, const Phase& phase, Product product) const {
  if (is_wide_) return multiply_wide(job, phase, product);
  if (filter_.is_dynamic()) {
    product.dequantization = {scales_.in<float>(job), biases_.in<float>(job), job.range.scale,
                              product.dequantization.pixel_factors};
  } else {
    product.biases = biases_.in(job);
  }
  product.epilogue = &epilogue_;
  product.work = job.work;
  product.is_centred = is_centred_;
  product.input_zero_point = zero_point(job);
  multiply_groups(job, phase, product);
}

void FilterOp::multiply_groups(const Job& job, const Phase& phase, Product product) const {
  const auto* input = static_cast<const std::byte*>(product.input);
  const std::byte* weights = weights_.in(job) + phase.offset;
  product.columns = products() == 1 ? job.channels : Share{};
  const Interval groups = products() == 1 ? Interval{0, 1} : job.channels.of(filter_.groups);
  for (size_t group = groups.begin; group < groups.end; ++group) {
    product.input = input + group * filter_.group_inputs * input_bytes(operands_);
    product.weights = weights + group * phase.packed_bytes();
    product.first_channel = group * filter_.group_outputs;
    phase.frugal ? phase.frugal->multiply(product) : phase.gemm.multiply(product);
  }
}

void FilterOp::multiply_wide(const Job& job, const Phase& phase, const Product& whole) const {
  static constexpr Epilogue kSums{Format::Int32};
  const PartialSumKernels& kernels = partial_sum_kernels(set_);
  const size_t step = wide_step();
  auto* const totals = reinterpret_cast<int64_t*>(job.work);
  auto* const latest = reinterpret_cast<int32_t*>(totals + kFewestPixels * step);
  const Interval groups = job.channels.of(filter_.groups);
  const Interval channels = products() == 1 ? phase.gemm.columns_of(job.channels)
                                            : Interval{groups.begin * filter_.group_outputs,
                                                       groups.end * filter_.group_outputs};
  Product part = whole;
  part.epilogue = &kSums;
  part.destination = {latest};
  part.output_step = step;
  for (; part.first_pixel < whole.pixels; part.first_pixel += part.pixels) {
    part.pixels = std::min(kFewestPixels, whole.pixels - part.first_pixel);
    WideSums sums{latest, biases_.in<int64_t>(job), step, 0, part.pixels, channels};
    for_each_piece(*whole.windows, phase.packed_runs.data(),
                   [&](const Windows& piece, bool is_last) {
                     part.windows = &piece;
                     multiply_groups(job, phase, part);
                     if (is_last) return;
                     kernels.add_wide(sums, totals);
                     sums.earlier = totals;
                     sums.earlier_step = step;
                   });
    kernels.requantize_wide(
        sums, epilogue_,
        static_cast<int16_t*>(whole.destination.data) + part.first_pixel * whole.output_step,
        whole.output_step);
    checkpoint(part.pixels * filter_.taps() * filter_.group_inputs * channels.size());
  }
}

Format filter_format(const Operation& operation, InstructionSet set) {
  const Filter filter = *Filter::of(operation);
  if (filter_operands(operation, filter, set) != OperandTypes::Bytes) return Format::CentredInt16;
  // A tensor of the right type is read where it lies, unless the product would read past its end.
  const bool whole_steps = filter.group_inputs % (kMostBytesPastRun + 1) == 0;
  const bool suits = operation.input(0).type == (kNeon ? DataType::Int8 : DataType::UInt8);
  return whole_steps && suits ? format_of(operation.input(0)) : Format::ProductByte;
}

bool is_long_line(const Operation& operation) {
  const Filter filter = *Filter::of(operation);
  const size_t floats = as_size(filter.columns.input) * filter.inputs() +
                        as_size(filter.columns.output) * filter.outputs();
  return filter.is_line() && (filter.transposed || !filter.is_pointwise()) &&
         operation.input(1).type == DataType::Float32 && floats * sizeof(float) > l2_bytes() / 2;
}

bool can_skip_zeros(const Operation& operation, InstructionSet set) {
  const std::optional<Filter> filter = Filter::of(operation);
  return filter && !filter->transposed && operation.input(1).type == DataType::Float32 &&
         operation.input(1).constant && !filter->is_by_channel() &&
         SkippingGemm::can_pay(set,
                               gemm_of(*filter, OperandTypes::Float, ProductForm::Matrix, 1, set));
}

void describe_filter(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  const OperandTypes operands = filter_operands(operation, filter, set);
  const ProductForm form = form_of(operation, filter, set);
  const Gemm gemm = gemm_of(filter, operands, form, filter.taps() / filter.run_taps(), set);
  const size_t products = form == ProductForm::ByChannel ? 1 : filter.groups;
  size_t depth = filter.taps() * filter.group_inputs;
  if (filter.transposed)
    depth /= as_size(filter.rows.stride * filter.lines.stride * filter.columns.stride);
  if (form == ProductForm::AlongDepth)
    depth = depth * std::bit_ceil(filter.group_outputs) / float_lanes(set);
  const size_t finishing = operands == OperandTypes::Float ? 1 : 3;
  const size_t steps =
      static_cast<size_t>(gemm.kernel().cost * static_cast<double>(depth)) + finishing;
  tensor.is_pointwise = filter.is_pointwise() && !filter.transposed;
  tensor.row_cycles =
      vector_cycles(tensor.shape.width * products * steps, filter.outputs() / products, set);
  tensor.weight_bytes = products * gemm.packed_bytes();
  // Weights that must come from beyond L2 for each call need more pixels to hide behind.
  const bool is_far = operands == OperandTypes::Float && tensor.weight_bytes > l2_bytes() / 2;
  tensor.fewest_pixels = kFewestPixels * (is_far ? 3 : 1);
  if (operands == OperandTypes::Float && form == ProductForm::Matrix &&
      PairedGemm::can_pay(set, gemm))
    tensor.row_cycles *= PairedGemm::cost(gemm);
  if (!tensor.is_pointwise)
    tensor.repeated_cycles = vector_cycles(4, operation.input(0).elements(), set);
  tensor.channel_shares = products == 1 ? gemm.panels() : products;
}

}  // namespace lamina::cpu
