// Transposed convolutions with too few output channels to fill a vector, as end a vocoder or a
// segmentation model. One product gives all that an input pixel spreads over its window, and each
// output then adds up what falls on it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "cpu/chain/method.h"
#include "cpu/products/gemm.h"
#include "cpu/products/partial_sums.h"

namespace lamina::cpu {
namespace {

/// The most windows that overlap along an axis.
constexpr size_t kMostOverlaps = 16;

size_t count_overlaps(const WindowAxis& axis) {
  return as_size(divide_rounding_up(axis.size, axis.stride));
}

/// Whole vectors, so that the product stores no partial ones.
size_t count_columns(const Filter& filter, InstructionSet set) {
  return round_up(filter.taps() * filter.outputs(), float_lanes(set));
}

/// A chunk is the outputs of one stride. This many keep their products in cache.
size_t count_block_chunks(const Filter& filter, size_t columns) {
  constexpr size_t kBlockFloats = size_t{16} * 1024;
  return round_up(
      std::clamp<size_t>(kBlockFloats / (columns * count_overlaps(filter.rows)), 96, 512),
      kOverlapTile);
}

class OverlapAddOp final : public ChainOp {
 public:
  OverlapAddOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        lanes_(float_lanes(recipe.set)),
        columns_(count_columns(filter, recipe.set)),
        chunk_floats_(as_size(filter.columns.stride) * filter.outputs()),
        block_chunks_(count_block_chunks(filter, columns_)),
        gemm_(recipe.set, OperandTypes::Float, columns_, filter.inputs()),
        add_overlaps_(partial_sum_kernels(recipe.set).add_overlaps) {
    const std::string key = filter.weight_key(recipe.layer.operation().input(1));
    const std::string format = fmt::format("cpu overlap add {} {}", name_of(recipe.set), key);
    weights_ =
        recipe.layer.prepare(1, format, gemm_.packed_bytes(), [&](const void* from, std::byte* to) {
          const std::vector<float> matrix = by_tap(static_cast<const float*>(from));
          gemm_.pack({matrix.data(), 1, filter.inputs()}, to);
        });
    biases_ = recipe.layer.repeated_biases<float, float>(round_up(chunk_floats_, lanes_));
  }

  size_t work_bytes(size_t /*rows*/) const override {
    return (count_overlaps(filter_.rows) * row_floats() + block_chunks_ * chunk_floats_ + lanes_) *
           sizeof(float);
  }

  /// Threads that share a row take a part of its columns each.
  void run(const Job& job) const override {
    const WindowAxis& axis = filter_.columns;
    const Interval share = job.channels.of(as_size(axis.output));
    const RowWindow chunk_of{1, 1, -axis.pad_before, axis.stride};
    for (auto x = static_cast<int64_t>(share.begin); as_size(x) < share.end;) {
      const int64_t chunk = chunk_of.begin(x);
      const int64_t start = chunk * axis.stride - axis.pad_before;
      const int64_t end = std::min(start + static_cast<int64_t>(block_chunks_) * axis.stride,
                                   static_cast<int64_t>(share.end));
      run_block(job, {chunk,
                      as_size(chunk_of.end(end) - chunk),
                      as_size(x - start),
                      {as_size(x), as_size(end)}});
      checkpoint(job.rows.size() * block_chunks_ * columns_ * filter_.inputs());
      x = end;
    }
  }

 private:
  struct Block {
    int64_t first_chunk;
    size_t chunks;
    size_t skipped;  ///< Outputs of the first chunk that are not wanted.
    Interval outputs;
  };

  /// The products of an input row: those of a block's own pixels, and of some before them.
  size_t row_floats() const { return (block_chunks_ + count_overlaps(filter_.columns)) * columns_; }

  void run_block(const Job& job, const Block& block) const {
    const WindowAxis& axis = filter_.rows;
    const size_t ring_rows = count_overlaps(axis);
    auto* const ring = reinterpret_cast<float*>(job.work);
    float* const line = ring + ring_rows * row_floats();
    const RowWindow reaching = RowWindow::reaching(axis);
    const size_t outputs = filter_.outputs();
    int64_t computed = 0;
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      const auto cell = static_cast<int64_t>(y);
      std::array<Overlap, kMostOverlaps * kMostOverlaps> overlaps;
      Overlap* next = overlaps.data();
      for (int64_t row = std::max<int64_t>(reaching.begin(cell), 0);
           row < std::min(reaching.end(cell + 1), axis.input); ++row) {
        const int64_t tap = cell + axis.pad_before - row * axis.stride;
        if (tap >= axis.size) continue;
        float* const products = ring + as_size(row) % ring_rows * row_floats();
        if (row >= computed) multiply_row(job, block, as_size(row), products);
        computed = std::max(computed, row + 1);
        next = list_overlaps(products + as_size(tap * filter_.columns.size) * outputs, next);
      }
      add_overlaps_(
          {{overlaps.data(), next}, columns_, biases_.in<float>(job), chunk_floats_, block.chunks},
          line);
      std::memcpy(job.output.at<float>(y) + block.outputs.begin * outputs,
                  line + block.skipped * outputs, block.outputs.size() * outputs * sizeof(float));
    }
  }

  /// Pixels beyond the input's ends give zeros.
  void multiply_row(const Job& job, const Block& block, size_t row, float* products) const {
    const auto earlier = static_cast<int64_t>(count_overlaps(filter_.columns)) - 1;
    const int64_t first = block.first_chunk - earlier;
    const int64_t end = block.first_chunk + static_cast<int64_t>(block.chunks);
    const int64_t inside = std::clamp<int64_t>(0, first, end);
    const int64_t outside = std::clamp(filter_.columns.input, inside, end);
    const auto at = [&](int64_t pixel) { return products + as_size(pixel - first) * columns_; };
    std::fill(products, at(inside), 0.0F);
    std::fill(at(outside), at(end), 0.0F);
    if (inside == outside) return;
    gemm_.multiply(job.input.at<float>(row) + as_size(inside) * filter_.inputs(), filter_.inputs(),
                   as_size(outside - inside), weights_.in(job), nullptr, at(inside), columns_);
  }

  /// What one row of the windows adds to the first chunk: a later stride of each earlier pixel's.
  Overlap* list_overlaps(const float* products, Overlap* to) const {
    const size_t count = count_overlaps(filter_.columns);
    const size_t window_floats = as_size(filter_.columns.size) * filter_.outputs();
    for (size_t back = 0; back < count; ++back) {
      *to++ = {products + (count - 1 - back) * columns_ + back * chunk_floats_,
               std::min(chunk_floats_, window_floats - back * chunk_floats_)};
    }
    return to;
  }

  /// The weights of each column, with columns in the order [tap][output channel].
  std::vector<float> by_tap(const float* weights) const {
    std::vector<float> columns(columns_ * filter_.inputs());
    float* to = columns.data();
    for (size_t tap = 0; tap < filter_.taps(); ++tap) {
      for (size_t output = 0; output < filter_.outputs(); ++output)
        to = std::copy_n(weights + tap * filter_.tap_step + output * filter_.output_step,
                         filter_.inputs(), to);
    }
    return columns;
  }

  Filter filter_;
  size_t lanes_;
  size_t columns_;
  size_t chunk_floats_;
  size_t block_chunks_;
  Gemm gemm_;
  void (*add_overlaps_)(const OverlappingChunks&, float*);
  Prepared weights_;
  Prepared biases_;
};

bool suits_overlap_add(const Operation& operation, InstructionSet set) {
  const std::optional<Filter> filter = Filter::of(operation);
  const auto suits = [](const WindowAxis& axis) {
    return (axis.dilation == 1 || axis.size == 1) && count_overlaps(axis) <= kMostOverlaps;
  };
  return filter && filter->transposed && !filter->is_volume && filter->groups == 1 &&
         suits(filter->rows) && suits(filter->columns) && filter->outputs() < float_lanes(set) &&
         operation.input(0).type == DataType::Float32 && operation.input(1).constant &&
         operation.input(1).elements() > 0;
}

void describe_overlap_add(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  const size_t columns = count_columns(filter, set);
  tensor.window = RowWindow::reaching(filter.rows);
  tensor.is_pointwise = false;
  tensor.row_cycles =
      vector_cycles(as_size(filter.columns.input) * (filter.inputs() + 8), columns, set) /
      static_cast<double>(filter.rows.stride);
  tensor.weight_bytes = columns * filter.inputs() * sizeof(float);
  // Each call works out the products of the rows above it again.
  tensor.fewest_pixels =
      tensor.shape.width * as_size(filter.rows.stride) * (4 * count_overlaps(filter.rows) - 3);
  tensor.channel_shares = std::max<size_t>(as_size(filter.columns.input) / (8 * kMostOverlaps), 1);
  tensor.repeated_cycles = 0;
}

std::unique_ptr<ChainOp> make_overlap_add(const OpRecipe& recipe) {
  return std::make_unique<OverlapAddOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kOverlapAdd{"overlap add", suits_overlap_add, describe_overlap_add, make_overlap_add,
                         false};

}  // namespace lamina::cpu
