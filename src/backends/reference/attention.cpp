#include "numerics/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "layers/index_geometry.h"
#include "reference/decoded.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

size_t extent_from_end(const Shape& shape, size_t axis) {
  return axis < shape.rank() ? static_cast<size_t>(shape[shape.rank() - 1 - axis]) : 1;
}

void softmax_in_place(std::span<double> scores) {
  double largest = -std::numeric_limits<double>::infinity();
  for (const double score : scores) largest = std::max(largest, score);
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
}

class AttentionWorkload final : public Workload {
 public:
  explicit AttentionWorkload(KernelContext& context)
      : operation_(context.operation()),
        visibility_(operation_.as<Attention>(), operation_.input(0).shape,
                    operation_.input(1).shape,
                    operation_.has_input(4) ? operation_.input(4).elements() : 0),
        query_(context, scratch_, 0),
        key_(context, scratch_, 1),
        value_(context, scratch_, 2),
        mask_(context, scratch_, 3),
        scores_(scratch_.reserve<double>(extent_from_end(operation_.input(1).shape, 1))),
        scores_shape_(operation_.output().shape) {
    scores_shape_[scores_shape_.rank() - 1] = static_cast<int64_t>(scores_.size);
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const double* query = query_.read(run).data();
    const double* key = key_.read(run).data();
    const double* value = value_.read(run).data();
    const std::span<const double> mask = mask_.read(run);
    const std::span<double> scores = scores_.in(run);
    const TensorInfo& output = operation_.output();
    const ElementWriter writer(output, run.output());
    const auto& layer = operation_.as<Attention>();
    const size_t depth = extent_from_end(operation_.input(0).shape, 0);
    const size_t keys = scores.size();
    const size_t width = extent_from_end(output.shape, 0);
    const size_t queries = extent_from_end(output.shape, 1);
    const size_t sharing =
        extent_from_end(output.shape, 2) / extent_from_end(operation_.input(1).shape, 2);
    for (size_t row = 0; row < output.elements() / width; ++row) {
      const size_t head = row / queries;
      const size_t first_key = head / sharing * keys;
      const auto [begin, end] = visibility_.keys(visibility_.length(run, head), row % queries);
      for (size_t k = begin; k < end; ++k) {
        scores[k] =
            layer.scale * dot(query + (row * depth), key + ((first_key + k) * depth), depth);
        if (layer.softcap > 0) scores[k] = layer.softcap * std::tanh(scores[k] / layer.softcap);
        if (mask.empty()) continue;
        scores[k] +=
            mask[broadcast_source((row * keys) + k, operation_.input(3).shape, scores_shape_)];
        // A large mask swallows the score, as it does where the layers are separate.
        if (output.type != DataType::Float64) scores[k] = static_cast<float>(scores[k]);
      }
      softmax_in_place(scores.subspan(begin, end - begin));
      for (size_t k = begin; layer.zeroes_nan && k < end; ++k) {
        if (std::isnan(scores[k])) scores[k] = 0;
      }
      checkpoint(keys * (depth + width));
      for (size_t v = 0; v < width; ++v) {
        double sum = 0;
        for (size_t k = begin; k < end; ++k)
          sum += scores[k] * value[((first_key + k) * width) + v];
        writer.set_real((row * width) + v, sum);
      }
    }
  }

 private:
  Operation operation_;
  Visibility visibility_;
  ScratchPlan scratch_;
  Decoded<double> query_;
  Decoded<double> key_;
  Decoded<double> value_;
  Decoded<double> mask_;
  /// One query's.
  ScratchArray<double> scores_;
  /// Of all queries' together.
  Shape scores_shape_;
};

/// The row of the tables that a row of the input is turned by.
size_t angles_row(const Operation& operation, const RunContext& run, size_t row) {
  const auto rows_of = [&](size_t slot) {
    const Shape& shape = operation.input(slot).shape;
    return Shape(shape.extents().first(shape.rank() - 1));
  };
  if (!operation.has_input(3)) return broadcast_source(row, rows_of(1), rows_of(0));
  const TensorInfo& positions = operation.input(3);
  const int64_t position = ElementReader(positions, run.input(3))
                               .integer(broadcast_source(row, positions.shape, rows_of(0)));
  return static_cast<size_t>(checked_index(position, 0, operation.input(1).shape[0]));
}

void rotate(const Operation& operation, const RunContext& run) {
  const auto& layer = operation.as<RotaryEmbedding>();
  const ElementReader x(operation.input(0), run.input(0));
  const ElementReader cos(operation.input(1), run.input(1));
  const ElementReader sin(operation.input(2), run.input(2));
  const ElementWriter y(operation.output(), run.output());
  const size_t width = extent_from_end(operation.output().shape, 0);
  const size_t depth = layer.depth > 0 ? static_cast<size_t>(layer.depth) : width;
  const size_t angles = extent_from_end(operation.input(1).shape, 0);
  for (size_t first = 0; first < operation.output().elements(); first += width) {
    const size_t first_angle = angles_row(operation, run, first / width) * angles;
    for (size_t pair = 0; pair < depth / 2; ++pair) {
      const size_t a = layer.interleaved ? 2 * pair : pair;
      const size_t b = a + (layer.interleaved ? 1 : depth / 2);
      const auto turn = [&](size_t own, double other) {
        const size_t angle = first_angle + (angles == depth ? own : pair);
        y.set_real(first + own,
                   (x.real(first + own) * cos.real(angle)) + (other * sin.real(angle)));
      };
      turn(a, -x.real(first + b));
      turn(b, x.real(first + a));
    }
    for (size_t i = first + depth; i < first + width; ++i) y.set_real(i, x.real(i));
    checkpoint(width);
  }
}

/// The columns of a head's matrix have no effect on each other, so each goes through all the tokens
/// alone.
class LinearAttentionWorkload final : public Workload {
 public:
  explicit LinearAttentionWorkload(KernelContext& context)
      : operation_(context.operation()),
        sizes_(operation_),
        column_(scratch_.reserve<double>(sizes_.depth)) {
    for (size_t slot = 0; slot < kSlots; ++slot) tensors_.emplace_back(context, scratch_, slot);
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    Tensors tensors;
    for (size_t slot = 0; slot < kSlots; ++slot) tensors[slot] = tensors_[slot].read(run);
    const std::span<double> column = column_.in(run);
    for (size_t index = 0; index < sizes_.samples * sizes_.heads * sizes_.width; ++index) {
      const size_t head = index / sizes_.width;
      const size_t v = index % sizes_.width;
      for (size_t d = 0; d < sizes_.depth; ++d) column[d] = tensors[kState][place(head, d, v)];
      for (size_t token = 0; token < sizes_.tokens; ++token)
        advance(run, tensors, sizes_.row(head, token), v);
      store_column(run, 1, head, v);
    }
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kState, kDecay, kRate, kSlots };
  using Tensors = std::array<std::span<const double>, kSlots>;

  size_t place(size_t matrix, size_t d, size_t v) const {
    return (((matrix * sizes_.depth) + d) * sizes_.width) + v;
  }

  void advance(const RunContext& run, const Tensors& in, size_t row, size_t v) const {
    const auto& layer = operation_.as<LinearAttention>();
    const std::span<double> column = column_.in(run);
    const size_t depth = sizes_.depth;
    const double* const key = in[kKey].data() + (row * depth);
    for (size_t d = 0; sizes_.decays > 0 && d < depth; ++d)
      column[d] *= in[kDecay][(row * sizes_.decays) + (d % sizes_.decays)];
    double update = in[kValue][(row * sizes_.width) + v];
    if (sizes_.rows_per_rate > 0)
      update = in[kRate][row / sizes_.rows_per_rate] * (update - dot(key, column.data(), depth));
    for (size_t d = 0; d < depth; ++d) column[d] += key[d] * update;

    const ElementWriter results(operation_.output(), run.output());
    for (size_t query = row * sizes_.queries; query < (row + 1) * sizes_.queries; ++query) {
      const double sum = dot(in[kQuery].data() + (query * depth), column.data(), depth);
      results.set_real((query * sizes_.width) + v, layer.scale * sum);
    }
    if (layer.keeps_states) store_column(run, 2, row, v);
    checkpoint((1 + depth) * (1 + sizes_.queries));
  }

  void store_column(const RunContext& run, size_t slot, size_t matrix, size_t v) const {
    const ElementWriter writer(operation_.output(slot), run.output(slot));
    for (size_t d = 0; d < sizes_.depth; ++d)
      writer.set_real(place(matrix, d, v), column_.in(run)[d]);
  }

  Operation operation_;
  LinearAttentionSizes sizes_;
  ScratchPlan scratch_;
  ScratchArray<double> column_;
  std::vector<Decoded<double>> tensors_;
};

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add<LinearAttention>("linear attention", {}, [](KernelContext& context) {
    return std::make_unique<LinearAttentionWorkload>(context);
  });
  table.add<Attention>("attention", {}, [](KernelContext& context) {
    return std::make_unique<AttentionWorkload>(context);
  });
  table.add<RotaryEmbedding>("rotary embedding", {}, [](KernelContext& context) {
    return make_workload(
        [operation = context.operation()](const RunContext& run) { rotate(operation, run); });
  });
  table.add<CacheUpdate>("cache update", {}, [](KernelContext& context) {
    return make_cache_update(context.operation());
  });
}

}  // namespace lamina::reference
