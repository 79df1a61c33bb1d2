#include "numerics/attention.h"

#include <cstring>

#include "core/errors.h"
#include "layers/extents.h"

namespace lamina {
namespace {

class CacheCopy final : public Workload {
 public:
  CacheCopy(const CacheUpdate& layer, const TensorInfo& cache, const TensorInfo& update,
            const TensorInfo& starts, const TensorInfo& output)
      : layer_(layer), has_one_start_(starts.elements() == 1) {
    const Shape& shape = output.shape;
    const size_t axis = resolve_axis(layer.axis, shape.rank());
    const size_t batch_axis = resolve_axis(layer.batch_axis, shape.rank());
    const auto count = [&](size_t first, size_t end) {
      return static_cast<size_t>(shape.elements(first, end));
    };
    planes_ = count(0, axis);
    row_bytes_ = count(axis + 1, shape.rank()) * size_of(output.type);
    held_ = static_cast<size_t>(cache.shape[axis]);
    added_ = static_cast<size_t>(update.shape[axis]);
    length_ = static_cast<size_t>(shape[axis]);
    samples_ = static_cast<size_t>(shape[batch_axis]);
    pieces_ = batch_axis < axis ? 1 : count(axis + 1, batch_axis + 1);
    planes_per_sample_ = batch_axis < axis ? count(batch_axis + 1, axis) : 1;
  }

  bool extends_input() const override { return planes_ == 1; }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    return std::make_unique<CacheCopy>(layer_, *tensors.inputs[0], *tensors.inputs[1],
                                       *tensors.inputs[2], *tensors.outputs[0]);
  }

  void run(const RunContext& run) const override {
    const size_t piece_bytes = row_bytes_ / pieces_;
    for (size_t plane = 0; plane < planes_; ++plane) {
      std::byte* const to = run.output<std::byte>() + (plane * length_ * row_bytes_);
      const std::byte* const cache = run.input<std::byte>(0) + (plane * held_ * row_bytes_);
      if (cache != to && held_ > 0) std::memcpy(to, cache, held_ * row_bytes_);
      std::memset(to + (held_ * row_bytes_), 0, (length_ - held_) * row_bytes_);
      const std::byte* const update = run.input<std::byte>(1) + (plane * added_ * row_bytes_);
      for (size_t piece = 0; piece < pieces_; ++piece) {
        const size_t first =
            start(run, ((plane / planes_per_sample_ * pieces_) + piece) % samples_);
        for (size_t row = 0; row < added_; ++row) {
          const size_t offset = (row * row_bytes_) + (piece * piece_bytes);
          std::memcpy(to + (first * row_bytes_) + offset, update + offset, piece_bytes);
        }
      }
    }
  }

 private:
  size_t start(const RunContext& run, size_t sample) const {
    const int32_t first = run.input<int32_t>(2)[has_one_start_ ? 0 : sample];
    if (first < 0 || static_cast<size_t>(first) + added_ > length_) {
      throw RunError(fmt::format("an update of {} rows at {} is out of range for a cache of {}",
                                 added_, first, length_));
    }
    return static_cast<size_t>(first);
  }

  CacheUpdate layer_;
  bool has_one_start_;
  size_t planes_;
  size_t row_bytes_;
  size_t held_;
  size_t added_;
  size_t length_;
  size_t samples_;
  /// If the batch axis is the inner one, each row has a piece for each sample in turn.
  size_t pieces_;
  size_t planes_per_sample_;
};

}  // namespace

size_t broadcast_source(size_t index, const Shape& from, const Shape& to) {
  size_t source = 0;
  size_t stride = 1;
  for (size_t back = 1; back <= from.rank(); ++back) {
    const auto extent = static_cast<size_t>(from[from.rank() - back]);
    const auto wanted = static_cast<size_t>(to[to.rank() - back]);
    if (extent != 1) source += index % wanted * stride;
    index /= wanted;
    stride *= extent;
  }
  return source;
}

Visibility::Visibility(const Attention& layer, const Shape& query, const Shape& key, size_t lengths)
    : causal_(layer.causal),
      window_(layer.window),
      queries_(query[query.rank() - 2]),
      keys_(key[key.rank() - 2]),
      heads_per_length_(
          lengths == 0 ? 0 : static_cast<size_t>(query.elements(0, query.rank() - 2)) / lengths) {}

size_t Visibility::length(const RunContext& run, size_t head) const {
  if (heads_per_length_ == 0) return static_cast<size_t>(keys_);
  const int32_t length = run.input<int32_t>(4)[head / heads_per_length_];
  if (length < 0 || length > keys_)
    throw RunError(fmt::format("length {} is out of range for {} keys", length, keys_));
  return static_cast<size_t>(length);
}

LinearAttentionSizes::LinearAttentionSizes(const Operation& operation)
    : samples(static_cast<size_t>(operation.input(0).shape[0])),
      tokens(static_cast<size_t>(operation.input(0).shape[1])),
      heads(static_cast<size_t>(operation.input(1).shape[2])),
      queries(static_cast<size_t>(operation.input(0).shape[2]) / heads),
      depth(static_cast<size_t>(operation.input(0).shape[3])),
      width(static_cast<size_t>(operation.input(2).shape[3])),
      decays(operation.has_input(4) ? static_cast<size_t>(operation.input(4).shape[3]) : 0),
      rows_per_rate(
          operation.has_input(5) ? heads / static_cast<size_t>(operation.input(5).shape[2]) : 0) {}

std::unique_ptr<Workload> make_cache_update(const Operation& operation) {
  return std::make_unique<CacheCopy>(operation.as<CacheUpdate>(), operation.input(0),
                                     operation.input(1), operation.input(2), operation.output());
}

}  // namespace lamina
