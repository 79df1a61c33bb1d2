// 8-bit depthwise convolutions on processors that sum four products of bytes at once. Four rows of
// the input are stacked, so that one instruction takes a whole column of a small window.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "cpu/chain/depthwise.h"
#include "cpu/chain/method.h"
#include "cpu/products/stacked_rows.h"
#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

struct Stacking {
  size_t stacks;  ///< For each column of the window.
  /// So many output rows find their windows in the same stacks, and each has its own weights.
  size_t outputs;
  /// A weight less its zero point may not fit in a byte, and is then a sum of so many.
  size_t parts;

  Stacking(const Filter& filter, const TensorInfo& weights)
      : stacks(divide_rounding_up(as_size(filter.rows.size), kStackRows)),
        outputs(filter.rows.dilation > 1 ? 1
                                         : 1 + (stacks * kStackRows - as_size(filter.rows.size)) /
                                                   as_size(filter.rows.stride)),
        parts(1) {
    const IntegerRange range = range_of(weights.type);
    for (const int64_t zero_point : weights.quantization.zero_points()) {
      parts =
          std::max({parts, as_size(divide_rounding_up(range.max - zero_point, int64_t{INT8_MAX})),
                    as_size(divide_rounding_up(zero_point - range.min, -int64_t{INT8_MIN}))});
    }
  }

  /// The instructions for one column of a window.
  size_t products() const { return stacks * parts; }
};

/// Padding is written out, since it is not zero.
DepthwiseLine padded_line_of(const Filter& filter) {
  DepthwiseLine line = line_of(filter);
  line.input_width = (line.output_width - 1) * line.stride + (line.window - 1) * line.dilation + 1;
  line.pad_before = 0;
  return line;
}

class CentredWeights {
 public:
  CentredWeights(const KernelContext& context, const Filter& filter)
      : filter_(filter),
        info_(context.operation().input(1)),
        values_(context.constant(1).value()) {}

  int32_t operator()(size_t channel, size_t tap) const {
    const ByteCoding coding =
        ByteCoding::of(format_of(info_), info_.quantization.zero_point(channel));
    const auto* const bytes = static_cast<const uint8_t*>(values_.data());
    return (bytes[channel * filter_.output_step + tap * filter_.tap_step] ^ coding.flip) -
           coding.offset;
  }

 private:
  const Filter& filter_;
  const TensorInfo& info_;
  Tensor values_;
};

class StackedDepthwiseOp final : public ChainOp {
 public:
  StackedDepthwiseOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        stacking_(filter, recipe.layer.operation().input(1)),
        line_(padded_line_of(filter)),
        groups_(line_.channels, line_.input_width * stacking_.stacks, recipe.set),
        coding_(coding_of(recipe.layer.operation().input(0))),
        stack_(stacking_kernel(recipe.set)),
        kernel_(stacked_depthwise_kernel(recipe.set, line_)),
        fused_(recipe.epilogue),
        epilogue_(fused_.epilogue(recipe.output)) {
    const ChainLayer& layer = recipe.layer;
    const std::string key = filter.weight_key(layer.operation().input(1));
    weights_ = layer.pack(
        {1},
        fmt::format("cpu stacked depthwise {} {} {} {}", groups_.lanes(), stacking_.outputs,
                    filter.rows.stride, key),
        stacking_.outputs * output_weights() * sizeof(uint32_t),
        [&](std::byte* to) { pack_weights(layer.context, reinterpret_cast<int8_t*>(to)); });
    biases_ = layer.pack(
        {1, 2}, fmt::format("cpu biases less {} {}", coding_.product_zero_point(), key),
        line_.channels * sizeof(int32_t),
        [&](std::byte* to) { pack_biases(layer.context, reinterpret_cast<int32_t*>(to)); });
  }

  /// The stacks, and then a row of padding.
  size_t work_bytes(size_t /*rows*/) const override {
    return stacking_.stacks * row_words() * sizeof(uint32_t) + input_row_bytes();
  }

  void run(const Job& job) const override {
    auto* const stacks = reinterpret_cast<uint32_t*>(job.work);
    write_padding(job, stacks);
    DepthwiseRow row{};
    row.line = line_;
    row.input = reinterpret_cast<const float*>(stacks);
    // Each part of the weights goes round the same stacks again.
    row.rows = stacking_.products();
    row.row_step = row_words();
    row.ring_size = stacking_.stacks * row_words();
    row.ring_end = row.input + row.ring_size;
    row.vector_weights = vector_weights();
    row.biases = biases_.in<float>(job);
    row.epilogue = &epilogue_;
    groups_.for_each(job.channels, true, [&](Interval vectors) {
      row.vectors = vectors;
      const size_t row_work = vectors.size() * vector_weights() * line_.output_width;
      for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
        const size_t shift = (y - job.rows.begin) % stacking_.outputs;
        if (shift == 0) stack(job, y, groups_.channels_of(vectors), stacks);
        row.weights = weights_.in<float>(job) + shift * output_weights();
        row.destination = job.destination(y);
        kernel_(row);
        if (row_work * job.rows.size() > kLongWork) checkpoint(row_work);
      }
    });
  }

 private:
  size_t row_words() const { return line_.input_width * line_.channels; }
  size_t input_row_bytes() const { return as_size(filter_.columns.input) * line_.channels; }
  size_t vector_weights() const { return stacking_.products() * line_.window * groups_.lanes(); }
  size_t output_weights() const {
    return divide_rounding_up(line_.channels, groups_.lanes()) * vector_weights();
  }
  /// The columns of the stacks that are not padding.
  Interval inside() const {
    const auto clamp = [&](int64_t column) { return std::min(as_size(column), line_.input_width); };
    return {clamp(filter_.columns.pad_before),
            clamp(filter_.columns.pad_before + filter_.columns.input)};
  }

  /// [output row][vector][part][stack][window column][lane][row of the stack]
  void pack_weights(const KernelContext& context, int8_t* to) const {
    const CentredWeights weight(context, filter_);
    const size_t lanes = groups_.lanes();
    const size_t stack_bytes = line_.window * lanes * kStackRows;
    std::fill_n(to, stacking_.outputs * output_weights() * kStackRows, 0);
    for (size_t output = 0; output < stacking_.outputs; ++output) {
      for (size_t vector = 0; vector * lanes < line_.channels;
           ++vector, to += vector_weights() * kStackRows) {
        const size_t first = groups_.channels_of({vector, vector + 1}).begin;
        for (size_t tap = 0; tap < filter_.taps(); ++tap) {
          const size_t row = tap / line_.window + output * as_size(filter_.rows.stride);
          int8_t* const column = to + row / kStackRows * stack_bytes +
                                 tap % line_.window * lanes * kStackRows + row % kStackRows;
          for (size_t lane = 0; lane < lanes; ++lane) {
            int32_t rest = weight(first + lane, tap);
            for (int8_t* part = column + lane * kStackRows; rest != 0;
                 part += stacking_.stacks * stack_bytes) {
              *part = static_cast<int8_t>(std::clamp(rest, INT8_MIN, INT8_MAX));
              rest -= *part;
            }
          }
        }
      }
    }
  }

  /// They take in what the input's zero point adds to each sum, and wrap as the sums do.
  void pack_biases(const KernelContext& context, int32_t* to) const {
    const CentredWeights weight(context, filter_);
    const std::vector<int64_t> biases = context.constant(2)
                                            ? context.constant(2).value().to_integers()
                                            : std::vector<int64_t>(line_.channels);
    for (size_t channel = 0; channel < line_.channels; ++channel) {
      int64_t sum = 0;
      for (size_t tap = 0; tap < filter_.taps(); ++tap) sum += weight(channel, tap);
      to[channel] = static_cast<int32_t>(biases[channel] - sum * coding_.product_zero_point());
    }
  }

  void write_padding(const Job& job, uint32_t* stacks) const {
    const uint8_t zero = coding_.for_products().zero_byte();
    const size_t pixel_bytes = line_.channels * sizeof(uint32_t);
    for (size_t index = 0; index < stacking_.stacks; ++index, stacks += row_words()) {
      std::memset(stacks, zero, inside().begin * pixel_bytes);
      std::memset(stacks + inside().end * line_.channels, zero,
                  (line_.input_width - inside().end) * pixel_bytes);
    }
    const RowWindow window = RowWindow::of(filter_.rows);
    if (window.begin(static_cast<int64_t>(job.rows.begin)) < 0 ||
        window.end(static_cast<int64_t>(job.rows.end)) > filter_.rows.input)
      std::memset(stacks, coding_.zero_byte(), input_row_bytes());
  }

  /// For output row `y`, and those after it that share its stacks.
  void stack(const Job& job, size_t y, Interval channels, uint32_t* to) const {
    const RowWindow window = RowWindow::of(filter_.rows);
    const auto* const padding =
        reinterpret_cast<const uint8_t*>(to + stacking_.stacks * row_words());
    // A row that no window of the job has may not exist yet. Its weights are zero, so any will do.
    const int64_t last =
        window.end(static_cast<int64_t>(std::min(y + stacking_.outputs, job.rows.end))) - 1;
    RowsToStack some{{},
                     coding_.product_flip(),
                     to + inside().begin * line_.channels + channels.begin,
                     inside().size(),
                     channels.size(),
                     line_.channels};
    if (channels.size() == line_.channels) some.channels *= std::exchange(some.pixels, 1);
    int64_t row = window.begin(static_cast<int64_t>(y));
    for (size_t index = 0; index < stacking_.stacks; ++index, some.to += row_words()) {
      for (const uint8_t*& from : some.rows) {
        const int64_t read = std::min(std::exchange(row, row + filter_.rows.dilation), last);
        from = (read < 0 || read >= filter_.rows.input ? padding
                                                       : job.input.at<uint8_t>(as_size(read))) +
               channels.begin;
      }
      stack_(some);
    }
  }

  Filter filter_;
  Stacking stacking_;
  DepthwiseLine line_;
  ChannelGroups groups_;
  ByteCoding coding_;
  StackRows stack_;
  ConvolveRow kernel_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared weights_;
  Prepared biases_;
};

bool suits_stacks(const Operation& operation, InstructionSet set) {
  if (!has_byte_dots(set) || !is_8_bit(operation.input(0).type) ||
      !kDepthwise.suits(operation, set))
    return false;
  const Filter filter = *Filter::of(operation);
  return filter.is_by_channel() && filter.outputs() >= depthwise_lanes(set, SIZE_MAX) &&
         filter.columns.pad_before >= 0 && operation.output().elements() > 0 &&
         operation.input(1).constant && (!operation.has_input(2) || operation.input(2).constant) &&
         Stacking(filter, operation.input(1)).products() < as_size(filter.rows.size);
}

void describe_stacks(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  kDepthwise.describe(operation, set, tensor);
  const Filter filter = *Filter::of(operation);
  const Stacking stacking(filter, operation.input(1));
  const size_t products = stacking.products() * as_size(filter.columns.size);
  const size_t stacked = 4 * stacking.stacks * as_size(filter.columns.stride) / stacking.outputs;
  tensor.row_cycles =
      vector_cycles(tensor.shape.width * (products + stacked + 5), filter.outputs(), set);
  tensor.weight_bytes = stacking.outputs * products * filter.outputs() * sizeof(uint32_t);
}

std::unique_ptr<ChainOp> make_stacks(const OpRecipe& recipe) {
  return std::make_unique<StackedDepthwiseOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kStackedDepthwise{"stacked depthwise", suits_stacks, describe_stacks,
                               make_stacks,         true,         nullptr};

}  // namespace lamina::cpu
