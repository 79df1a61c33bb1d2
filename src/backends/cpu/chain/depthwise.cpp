// Depthwise convolutions in floats. Quantised ones that cannot be stacked use them too: their sums
// are whole numbers that a float holds exactly, and one FMA beats unpacking 16-bit products.
#include "cpu/chain/depthwise.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "cpu/chain/method.h"

namespace lamina::cpu {
namespace {

constexpr size_t kGroupBytes = size_t{32} * 1024;
constexpr int64_t kExactInFloat = int64_t{1} << 24;
constexpr int64_t kLargestProduct = int64_t{255} * 255;

template <class Stored>
void pack(const Filter& filter, const Quantization& quantization, size_t lanes, const Stored* from,
          float* to) {
  const size_t channels = filter.outputs();
  const size_t filled = std::min(lanes, channels);
  for (size_t vector = 0; vector < divide_rounding_up(channels, lanes); ++vector) {
    const size_t first = std::min(vector * lanes, channels - filled);
    for (size_t tap = 0; tap < filter.taps(); ++tap, to += lanes) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        const size_t channel = first + (lane < filled ? lane : lane % filled);
        to[lane] = static_cast<float>(from[channel * filter.output_step + tap * filter.tap_step]) -
                   static_cast<float>(quantization.zero_point(channel));
      }
    }
  }
}

Prepared prepare_weights(const OpRecipe& recipe, const Filter& filter) {
  const TensorInfo& info = recipe.layer.operation().input(1);
  const size_t lanes = depthwise_lanes(recipe.set, filter.outputs());
  return recipe.layer.prepare(
      1, fmt::format("cpu depthwise {} {}", lanes, filter.weight_key(info)),
      round_up(filter.outputs(), lanes) * filter.taps() * sizeof(float),
      [=](const void* from, std::byte* bytes) {
        auto* to = reinterpret_cast<float*>(bytes);
        if (info.type == DataType::Float32) {
          pack(filter, info.quantization, lanes, static_cast<const float*>(from), to);
        } else if (info.type == DataType::Int8) {
          pack(filter, info.quantization, lanes, static_cast<const int8_t*>(from), to);
        } else {
          pack(filter, info.quantization, lanes, static_cast<const uint8_t*>(from), to);
        }
      });
}

/// Whether sums that start from a quantised layer's biases stay exact in a float.
bool has_small_biases(const ChainLayer& layer, const Filter& filter) {
  const ConstantData constant = layer.context.constant(2);
  if (!constant) return false;
  const int64_t room = kExactInFloat - static_cast<int64_t>(filter.taps()) * kLargestProduct;
  const Tensor biases = constant.value();
  return std::ranges::all_of(biases.values<int32_t>(),
                             [&](int64_t bias) { return std::abs(bias) <= room; });
}

class DepthwiseOp final : public ChainOp {
 public:
  DepthwiseOp(const OpRecipe& recipe, const Filter& filter)
      : rows_(filter.rows),
        line_(line_of(filter)),
        multiplier_(filter.group_outputs),
        lanes_(depthwise_lanes(recipe.set, line_.channels)),
        // Each input row is read for several output rows.
        groups_(line_.channels, line_.input_width * as_size(rows_.size + 1) + filter.taps(),
                recipe.set),
        kernel_(depthwise_kernel(recipe.set, line_)),
        fused_(recipe.epilogue.repeated_to(lanes_)),
        epilogue_(fused_.epilogue(recipe.output)),
        weights_(prepare_weights(recipe, filter)) {
    const ChainLayer& layer = recipe.layer;
    if (recipe.output == Format::Float) {
      biases_ = layer.repeated_biases<float, float>(std::max(line_.channels, lanes_));
    } else if (has_small_biases(layer, filter)) {
      biases_ = layer.repeated_biases<int32_t, float>(std::max(line_.channels, lanes_));
    } else {
      late_biases_ = layer.repeated_biases<int32_t, int32_t>(std::max(line_.channels, lanes_));
    }
  }

  size_t work_bytes(size_t rows) const override {
    if (multiplier_ == 1) return 0;
    const RowWindow window = RowWindow::of(rows_);
    const int64_t reach = window.end(static_cast<int64_t>(rows)) - window.begin(0);
    return as_size(std::min(reach, rows_.input)) * row_floats() * sizeof(float);
  }

  void run(const Job& job) const override {
    const Rows input = multiplier_ == 1 ? job.input : repeat_channels(job);
    DepthwiseRow row{};
    row.line = line_;
    row.row_step = as_size(rows_.dilation) * row_floats();
    row.ring_size = input.capacity * row_floats();
    row.ring_end = reinterpret_cast<const float*>(input.data) + row.ring_size;
    row.vector_weights = as_size(rows_.size) * line_.window * lanes_;
    row.biases = biases_.in<float>(job);
    row.late_biases = late_biases_.in<int32_t>(job);
    row.epilogue = &epilogue_;
    groups_.for_each(job.channels, job.rows.size() > 1, [&](Interval vectors) {
      row.vectors = vectors;
      run_rows(job, input, row);
    });
  }

 private:
  void run_rows(const Job& job, const Rows& input, DepthwiseRow& row) const {
    const size_t row_work =
        row.vectors.size() * lanes_ * line_.input_width * as_size(rows_.size) * line_.window;
    const bool is_long = row_work * job.rows.size() > kLongWork;
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      int64_t top = static_cast<int64_t>(y) * rows_.stride - rows_.pad_before;
      Interval taps{0, as_size(rows_.size)};
      for (; !taps.empty() && top < 0; top += rows_.dilation) ++taps.begin;
      while (!taps.empty() &&
             top + static_cast<int64_t>(taps.size() - 1) * rows_.dilation >= rows_.input) {
        --taps.end;
      }
      row.rows = taps.size();
      row.input = taps.empty() ? nullptr : input.at<float>(as_size(top));
      row.weights = weights_.in<float>(job) + taps.begin * line_.window * lanes_;
      row.destination = job.destination(y);
      kernel_(row);
      if (is_long) checkpoint(row_work);
    }
  }

  size_t row_floats() const { return line_.input_width * line_.channels; }

  /// Gives each output channel an input channel of its own.
  Rows repeat_channels(const Job& job) const {
    const RowWindow window = RowWindow::of(rows_);
    const auto inside = [&](int64_t row) {
      return as_size(std::clamp<int64_t>(row, 0, rows_.input));
    };
    const Interval rows{inside(window.begin(static_cast<int64_t>(job.rows.begin))),
                        inside(window.end(static_cast<int64_t>(job.rows.end)))};
    auto* to = reinterpret_cast<float*>(job.work);
    for (size_t y = rows.begin; y < rows.end; ++y) {
      for (const float value : std::span(job.input.at<float>(y), row_floats() / multiplier_)) {
        to = std::fill_n(to, multiplier_, value);
      }
    }
    return {job.work, row_floats() * sizeof(float), rows.size(), rows.begin};
  }

  WindowAxis rows_;
  DepthwiseLine line_;
  size_t multiplier_;
  size_t lanes_;
  ChannelGroups groups_;
  ConvolveRow kernel_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared weights_;
  Prepared biases_;
  Prepared late_biases_;
};

bool suits_depthwise(const Operation& operation, InstructionSet /*set*/) {
  const std::optional<Filter> filter = Filter::of(operation);
  if (!filter || filter->is_volume || filter->group_inputs != 1) return false;
  if (filter->groups == 1 &&
      (filter->outputs() != 1 || filter->taps() == 1 || filter->columns.stride != 1))
    return false;
  const DataType type = operation.input(0).type;
  return type == DataType::Float32 || (is_8_bit(type) && static_cast<int64_t>(filter->taps()) <=
                                                             kExactInFloat / kLargestProduct);
}

void describe_depthwise(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  tensor.window = RowWindow::of(filter.rows);
  tensor.is_pointwise = false;
  const size_t pixels = tensor.shape.width;
  tensor.row_cycles = filter.columns.stride == 1 && filter.outputs() < float_lanes(set)
                          ? vector_cycles(2 * filter.taps() + 4, pixels * filter.outputs(), set)
                          : vector_cycles(pixels * (filter.taps() + 4), filter.outputs(), set);
  tensor.weight_bytes = filter.taps() * filter.outputs() * sizeof(float);
  tensor.channel_shares = ChannelGroups(filter.outputs(), 1, set).shares();
}

std::unique_ptr<ChainOp> make_depthwise(const OpRecipe& recipe) {
  return std::make_unique<DepthwiseOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

DepthwiseLine line_of(const Filter& filter) {
  const WindowAxis& axis = filter.columns;
  return {filter.outputs(),     as_size(axis.input),    as_size(axis.output),    as_size(axis.size),
          as_size(axis.stride), as_size(axis.dilation), as_size(axis.pad_before)};
}

ChannelGroups::ChannelGroups(size_t channels, size_t cells, InstructionSet set)
    : channels_(channels),
      lanes_(depthwise_lanes(set, channels)),
      // The last vector overlaps its neighbour, so threads get at least two each.
      shares_(std::max<size_t>(divide_rounding_up(channels, lanes_) / 2, 1)),
      group_vectors_(kGroupBytes / (std::max<size_t>(cells, 1) * lanes_ * sizeof(float))) {
  // One vector at a time would fetch no two adjacent lines.
  if (group_vectors_ < 2) group_vectors_ = SIZE_MAX / 2;
}

Interval ChannelGroups::vectors_of(Share share) const {
  const Interval shares = share.of(shares_);
  return {shares.begin * 2,
          shares.end == shares_ ? divide_rounding_up(channels_, lanes_) : shares.end * 2};
}

const Method kDepthwise{"depthwise",
                        suits_depthwise,
                        describe_depthwise,
                        make_depthwise,
                        true,
                        always<Format::CentredFloat>};

}  // namespace lamina::cpu
