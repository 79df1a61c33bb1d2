#include "cpu/workloads/attention.h"

#include <array>
#include <cstring>

#include "cpu/products/gemm.h"
#include "cpu/simd/binary.h"
#include "cpu/simd/normalize.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"

namespace lamina::cpu {
namespace {

size_t extent_from_end(const Shape& shape, size_t axis) {
  return axis < shape.rank() ? static_cast<size_t>(shape[shape.rank() - 1 - axis]) : 1;
}

/// Where the rows of each head's matrix are.
struct HeadRows {
  size_t rows;
  size_t width;
  /// How many heads take turns.
  size_t turns;

  HeadRows(const Shape& shape, bool interleaved)
      : rows(extent_from_end(shape, 1)),
        width(extent_from_end(shape, 0)),
        turns(interleaved ? extent_from_end(shape, 2) : 1) {}

  size_t step() const { return turns * width; }
  size_t start(size_t head, size_t row) const {
    return (head / turns * rows + row) * step() + head % turns * width;
  }
};

/// One head at a time, and a block of its queries at a time, so that scores never leave the cache.
class FusedAttention final : public Workload {
 public:
  FusedAttention(const Operation& operation, Interleaving interleaved, size_t threads,
                 InstructionSet set)
      : shape_(operation.input(0).shape),
        mask_(operation.has_input(3) ? operation.input(3).shape : Shape()),
        query_(shape_, interleaved[0]),
        key_(operation.input(1).shape, interleaved[1]),
        value_(operation.input(2).shape, interleaved[2]),
        output_(operation.output().shape, interleaved[kInterleavedOutput]),
        heads_(static_cast<size_t>(shape_.elements(0, shape_.rank() - 2))),
        block_(block_rows(query_.rows, key_.rows)),
        threads_(threads),
        scale_(operation.as<Attention>().scale),
        score_(set, OperandTypes::Float, key_.rows, key_.width),
        blend_(set, OperandTypes::Float, value_.width, value_.rows),
        multiply_(binary_kernels(set, BinaryOperation::Mul).floats),
        add_(binary_kernels(set, BinaryOperation::Add).floats),
        softmax_(normalize_kernels(set).softmax) {}

  size_t scratch_bytes() const override { return threads_ * bytes_per_worker(); }
  bool flushes_denormals() const override { return true; }

  void run(const RunContext& run) const override {
    const size_t queries = query_.rows;
    if (key_.rows == 0) {
      std::memset(run.output(), 0, heads_ * queries * output_.width * sizeof(float));
      return;
    }
    // Four multiply-adds take about as long as copying an element.
    const size_t work = key_.rows * (key_.width + value_.width) / 4;
    share_out(run.threads, heads_ * queries, work, [&](Interval rows, size_t worker) {
      std::byte* scratch = run.scratch + worker * bytes_per_worker();
      for (size_t head = rows.begin / queries; head * queries < rows.end; ++head) {
        const size_t first = head * queries;
        attend(run, head,
               {std::max(rows.begin, first) - first, std::min(rows.end - first, queries)}, scratch);
      }
    });
  }

 private:
  /// As many queries as keep their scores in L1, but enough to make a pass over the keys pay.
  static size_t block_rows(size_t queries, size_t keys) {
    constexpr size_t kScores = 6 * 1024;
    constexpr size_t kLeast = 48;
    constexpr size_t kWholeTiles = 12;
    const size_t most = std::max(kScores / std::max<size_t>(keys, 1), kLeast);
    return round_up(
        divide_rounding_up(queries, std::max<size_t>(divide_rounding_up(queries, most), 1)),
        kWholeTiles);
  }

  size_t bytes_per_worker() const {
    return score_.packed_bytes() + blend_.packed_bytes() +
           round_up(block_ * (key_.rows + key_.width) * sizeof(float), 64);
  }

  void attend(const RunContext& run, size_t head, Interval queries, std::byte* scratch) const {
    const size_t keys = key_.rows;
    const size_t depth = key_.width;
    std::byte* packed_keys = scratch;
    std::byte* packed_values = packed_keys + score_.packed_bytes();
    auto* scores = reinterpret_cast<float*>(packed_values + blend_.packed_bytes());
    float* scaled = scores + block_ * keys;
    score_.pack({run.input<float>(1) + key_.start(head, 0), 1, key_.step()}, packed_keys);
    blend_.pack({run.input<float>(2) + value_.start(head, 0), value_.step(), 1}, packed_values);
    for (size_t row = queries.begin; row < queries.end; row += block_) {
      const size_t count = std::min(block_, queries.end - row);
      const BlockOperand query{run.input<float>(0) + query_.start(head, row), query_.step()};
      multiply_({{query, {&scale_, 0, true}}, scaled, depth, count, depth}, {});
      score_.multiply(scaled, depth, count, packed_keys, nullptr, scores, keys);
      if (run.input(3) != nullptr) {
        const BlockOperand mask = mask_rows(run.input<float>(3), head, row);
        add_({{BlockOperand{scores, keys}, mask}, scores, keys, count, keys}, {});
      }
      softmax_({scores, scores, count, keys, 1}, 1);
      blend_.multiply(scores, keys, count, packed_values, nullptr,
                      run.output<float>() + output_.start(head, row), output_.step());
    }
  }

  BlockOperand mask_rows(const float* mask, size_t head, size_t query) const {
    const size_t width = extent_from_end(mask_, 0);
    const size_t height = extent_from_end(mask_, 1);
    const size_t row_step = height == 1 ? 0 : width;
    size_t stride = height * width;
    for (size_t axis = 2; axis < mask_.rank(); ++axis) {
      const size_t extent = extent_from_end(mask_, axis);
      if (extent != 1) mask += head % extent * stride;
      head /= extent_from_end(shape_, axis);
      stride *= extent;
    }
    return {mask + query * row_step, row_step, width == 1};
  }

  Shape shape_;
  Shape mask_;
  HeadRows query_;
  HeadRows key_;
  HeadRows value_;
  HeadRows output_;
  size_t heads_;
  size_t block_;
  size_t threads_;
  float scale_;
  Gemm score_;
  Gemm blend_;
  BroadcastKernel multiply_;
  BroadcastKernel add_;
  void (*softmax_)(const AxisLines&, float);
};

}  // namespace

std::unique_ptr<Workload> make_attention(const Operation& operation, Interleaving interleaved,
                                         size_t threads, InstructionSet set) {
  return std::make_unique<FusedAttention>(operation, interleaved, threads, set);
}

void add_attention_kernels(const Registrar& registrar) {
  registrar.add_float<Attention>("attention", [](KernelContext& context, InstructionSet set) {
    return make_attention(context.operation(), {}, context.threads(), set);
  });
}

}  // namespace lamina::cpu
