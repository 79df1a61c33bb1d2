#include "cpu/workloads/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/simd/attention.h"
#include "cpu/simd/move.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "numerics/attention.h"

namespace lamina::cpu {
namespace {

/// Their scores stay in L1 beside a block's queries or results, and they fill whole tiles.
constexpr size_t kChunkKeys = 72;
/// With few queries, all that share a key meet this many keys while those are in L1.
constexpr size_t kStreamedKeys = 16;
constexpr size_t kMostStreamingRows = 32;

/// Where the rows of each head's matrix are.
class HeadRows {
 public:
  HeadRows(const Shape& shape, const AxisOrder& order) : shape_(shape) {
    size_t stride = 1;
    for (size_t place = shape.rank(); place-- > 0;) {
      const size_t axis = order.axes[place];
      // A mask is broadcast along an axis of one.
      strides_[axis] = shape[axis] == 1 ? 0 : stride;
      stride *= static_cast<size_t>(shape[axis]);
    }
  }

  const Shape& shape() const { return shape_; }
  size_t heads() const { return static_cast<size_t>(shape_.elements(0, shape_.rank() - 2)); }
  size_t rows() const { return static_cast<size_t>(shape_[shape_.rank() - 2]); }
  size_t width() const { return static_cast<size_t>(shape_.back()); }
  size_t step() const { return strides_[shape_.rank() - 2]; }

  /// `head` counts over the leading axes of `whole`, to which these broadcast.
  size_t start(size_t head, const Shape& whole) const {
    size_t offset = 0;
    for (size_t axis = shape_.rank() - 2; axis-- > 0 && head > 0;
         head /= static_cast<size_t>(whole[axis]))
      offset += head % static_cast<size_t>(whole[axis]) * strides_[axis];
    return offset;
  }
  size_t start(size_t head) const { return start(head, shape_); }

 private:
  Shape shape_;
  std::array<size_t, Shape::kMaxRank> strides_{};
};

Shape with_rank_of(const Shape& shape, const Shape& whole) {
  Shape result;
  for (size_t axis = shape.rank(); axis < whole.rank(); ++axis) result.push_back(1);
  for (const int64_t extent : shape) result.push_back(extent);
  return result;
}

/// As the layer sees them.
struct AttentionShapes {
  Shape query;
  Shape key;
  Shape value;
  Shape mask;
  size_t lengths;
  Shape output;
};

/// A *row* is one query of one head. Those that share their keys are adjacent, and form a *group*.
/// Scores exist only for a few rows, or a chunk of keys, so memory is at most linear in the length.
class FusedAttention final : public Workload {
 public:
  FusedAttention(const Attention& layer, const AttentionShapes& shapes,
                 const AttentionSurroundings& around, size_t threads, InstructionSet set)
      : layer_(layer),
        around_(around),
        set_(set),
        threads_(threads),
        kernels_(attention_kernels(set, around.has_halves)),
        query_(shapes.query, around.orders[0]),
        key_(shapes.key, around.orders[1]),
        value_(shapes.value, around.orders[2]),
        mask_(with_rank_of(shapes.mask, shapes.query), {}),
        sight_(with_rank_of(around.sight, shapes.query), {}),
        output_(shapes.output, around.orders[kOutputOrder]),
        visibility_(layer, shapes.query, shapes.key, shapes.lengths),
        rows_(query_.heads() * query_.rows()),
        group_rows_(rows_ / key_.heads()),
        // A block that fills less than half of a vector wastes more than it saves.
        has_blocks_(2 * group_rows_ > float_lanes(set) && key_.width() > 0) {}

  size_t scratch_bytes() const override { return threads_ * worker_floats() * sizeof(float); }

  bool flushes_denormals() const override { return true; }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    const auto given = [&](size_t slot) {
      return slot < tensors.inputs.size() ? tensors.inputs[slot] : nullptr;
    };
    const auto seen = [&](const TensorInfo* stored, size_t operand) {
      Shape shape = stored->shape;
      for (size_t place = 0; place < shape.rank(); ++place)
        shape[around_.orders[operand].axes[place]] = stored->shape[place];
      return shape;
    };
    const AttentionShapes shapes{seen(given(0), 0),
                                 seen(given(1), 1),
                                 seen(given(2), 2),
                                 given(3) != nullptr ? given(3)->shape : Shape(),
                                 given(4) != nullptr ? given(4)->elements() : 0,
                                 seen(tensors.outputs[0], kOutputOrder)};
    AttentionSurroundings around = around_;
    if (given(kSightSlot) != nullptr) around.sight = given(kSightSlot)->shape;
    if (!has_one_for_each_row(around.sight, shapes.query)) return nullptr;
    return std::make_unique<FusedAttention>(layer_, shapes, around, tensors.threads, set_);
  }

  void run(const RunContext& run) const override {
    // Four multiply-adds take about as long as copying an element, if the keys are at hand.
    const size_t row_work = key_.rows() * (key_.width() + value_.width()) / (has_blocks_ ? 4 : 1);
    const auto scratch = [&](size_t worker) {
      return reinterpret_cast<float*>(run.scratch) + worker * worker_floats();
    };
    if (!has_blocks_) {
      return share_out(run.threads, rows_, row_work, [&](Interval rows, size_t worker) {
        stream(run, rows, scratch(worker));
        clear_blind_rows(run, rows);
      });
    }
    const size_t lanes = float_lanes(set_);
    const size_t vectors = divide_rounding_up(group_rows_, lanes);
    const size_t blocks = divide_rounding_up(group_rows_, kernels_.block_queries);
    const auto attend_block = [&](size_t task, size_t worker) {
      const Interval own = Share{task % blocks, blocks}.of(vectors);
      const size_t first = task / blocks * group_rows_;
      const Interval rows{first + own.begin * lanes,
                          first + std::min(own.end * lanes, group_rows_)};
      attend(run, rows, scratch(worker));
      clear_blind_rows(run, rows);
      checkpoint(row_work * kernels_.block_queries);
    };
    const size_t tasks = key_.heads() * blocks;
    if (count_tasks(run.threads, tasks, rows_ * row_work) > 1)
      return run.threads.parallel_for(tasks, attend_block);
    for (size_t task = 0; task < tasks; ++task) attend_block(task, 0);
  }

 private:
  /// What one row reads and writes, when it goes alone.
  struct Row {
    const float* query;
    const void* keys;
    const void* values;
    const float* mask;
    float* output;
    KeyRange seen;
  };

  size_t streaming_rows() const { return has_blocks_ ? 1 : std::min(rows_, kMostStreamingRows); }

  size_t worker_floats() const {
    constexpr size_t kRangeRows = 2;
    const size_t block_rows =
        key_.width() + value_.width() + 2 * kChunkKeys + kStatisticsRows + kRangeRows;
    return round_up(
        std::max(has_blocks_ ? block_rows * kernels_.block_queries + widened_floats() : 0,
                 streaming_rows() * key_.rows()),
        16);
  }

  Scoring scoring() const { return {layer_.scale, layer_.softcap}; }

  /// An element of the key or the value.
  const void* cached(const void* first, size_t index) const {
    return static_cast<const std::byte*>(first) + index * (around_.has_halves ? 2 : sizeof(float));
  }

  size_t widened_floats() const {
    return around_.has_halves ? kChunkKeys * (key_.width() + value_.width()) : 0;
  }

  Row row_at(const RunContext& run, size_t row) const {
    const size_t head = row / query_.rows();
    const size_t query = row % query_.rows();
    const float* const mask = run.input<float>(3);
    return {
        run.input<float>(0) + query_.start(head) + query * query_.step(),
        cached(run.input(1), key_.start(row / group_rows_)),
        cached(run.input(2), value_.start(row / group_rows_)),
        mask != nullptr ? mask + mask_.start(head, query_.shape()) + query * mask_.step() : nullptr,
        run.output<float>() + output_.start(head) + query * output_.step(),
        visibility_.keys(visibility_.length(run, head), query)};
  }

  /// A few rows at a time go through their keys together, and then through their values.
  void stream(const RunContext& run, Interval all, float* scores) const {
    const size_t keys = key_.rows();
    for (size_t first = all.begin; first < all.end; first += streaming_rows()) {
      Row room[kMostStreamingRows];
      const std::span rows(room, std::min(streaming_rows(), all.end - first));
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = row_at(run, first + i);
      for_each_part(rows, &Row::keys, key_,
                    [&](size_t i, size_t key, const KeyRows& part, const KeyRows& ahead) {
                      kernels_.score(rows[i].query, part, scores + i * keys + key, ahead);
                    });
      for (size_t i = 0; i < rows.size(); ++i) {
        const auto [begin, end] = rows[i].seen;
        const bool is_scalar = mask_.width() == 1;
        const float* mask =
            rows[i].mask != nullptr && !is_scalar ? rows[i].mask + begin : rows[i].mask;
        kernels_.weigh(scores + i * keys + begin, end - begin, scoring(), mask, is_scalar);
        // If one weight is NaN, all are.
        if (layer_.zeroes_nan && begin < end && std::isnan(scores[i * keys + begin]))
          std::fill_n(scores + i * keys + begin, end - begin, 0.0F);
        std::fill_n(rows[i].output, output_.width(), 0.0F);
      }
      for_each_part(rows, &Row::values, value_,
                    [&](size_t i, size_t key, const KeyRows& part, const KeyRows& ahead) {
                      kernels_.blend(scores + i * keys + key, part, rows[i].output, ahead);
                    });
    }
  }

  /// Calls `visit(row, first key, part, what to fetch)`, in the order in which a cache of either
  /// layout lies in memory. The rows of a group take turns to fetch what it needs later.
  template <class Visit>
  void for_each_part(std::span<const Row> rows, const void* Row::* matrix, const HeadRows& layout,
                     const Visit& visit) const {
    constexpr size_t kAhead = 2 * kStreamedKeys;
    const size_t turns = std::min(group_rows_, rows.size());
    const size_t turn_keys = divide_rounding_up(kStreamedKeys, turns);
    const auto part = [&](const Row& row, size_t begin, size_t count) {
      const size_t first = std::clamp(begin, row.seen.begin, row.seen.end);
      return KeyRows{cached(row.*matrix, first * layout.step()), layout.step(),
                     std::clamp(begin + count, first, row.seen.end) - first, layout.width()};
    };
    KeyRange reach{SIZE_MAX, 0};
    for (const Row& row : rows)
      reach = {std::min(reach.begin, row.seen.begin), std::max(reach.end, row.seen.end)};
    for (size_t key = reach.begin; key < reach.end; key += kStreamedKeys) {
      for (size_t i = 0, turn = 0; i < rows.size(); ++i, turn = turn + 1 == turns ? 0 : turn + 1) {
        const KeyRows own = part(rows[i], key, kStreamedKeys);
        if (own.count > 0)
          visit(i, std::max(key, rows[i].seen.begin), own,
                part(rows[i], key + kAhead + turn * turn_keys, turn_keys));
      }
    }
  }

  /// Calls `visit(lane, count, first row)` for each head's part of a block.
  template <class Visit>
  void for_each_head(const RunContext& run, Interval rows, const Visit& visit) const {
    for (size_t row = rows.begin; row < rows.end;) {
      const size_t count = std::min(query_.rows() - row % query_.rows(), rows.end - row);
      visit(row - rows.begin, count, row_at(run, row));
      row += count;
    }
  }

  void clear_blind_rows(const RunContext& run, Interval rows) const {
    if (around_.blind == BlindQueries::None) return;
    constexpr float kHidden = -std::numeric_limits<float>::infinity();
    for_each_head(run, rows, [&](size_t lane, size_t count, const Row& first) {
      const size_t row = rows.begin + lane;
      const size_t sight =
          sight_.start(row / query_.rows(), query_.shape()) + row % query_.rows() * sight_.step();
      for (size_t i = 0; i < count; ++i) {
        float* const output = first.output + i * output_.step();
        // A row that the mask hides has come out as NaN or zeros, which spares looking at most.
        const bool is_blind =
            around_.blind == BlindQueries::Given
                ? run.input<uint8_t>(kSightSlot)[sight + i * sight_.step()] == 0
                : !(std::abs(*output) > 0) &&
                      kernels_.lies_within({first.mask + i * mask_.step(), 0, 1, mask_.width()},
                                           kHidden, kHidden);
        if (is_blind) std::fill_n(output, output_.width(), 0.0F);
      }
    });
  }

  void transpose(const float* from, size_t from_step, size_t rows, size_t columns, float* to,
                 size_t to_step) const {
    const auto bytes = [](size_t floats) { return static_cast<ptrdiff_t>(floats * sizeof(float)); };
    move_kernels(set_).transpose({reinterpret_cast<const std::byte*>(from), bytes(from_step),
                                  reinterpret_cast<std::byte*>(to), bytes(to_step), rows},
                                 columns, sizeof(float));
  }

  bool mask_lies_within(const RunContext& run, Interval rows, const KeyChunk& chunk, float low,
                        float high) const {
    bool holds = mask_.width() > 1;
    for_each_head(run, rows, [&](size_t, size_t count, const Row& row) {
      holds = holds && kernels_.lies_within({row.mask + chunk.first_key, mask_.step(),
                                             mask_.step() == 0 ? 1 : count, chunk.keys.count},
                                            low, high);
    });
    return holds;
  }

  /// Whether the mask is sure to give each of the chunk's keys a weight of zero. That takes
  /// products too small to make up for it, an earlier score far above it, and values that zero can
  /// hide.
  bool is_masked_out(const RunContext& run, Interval rows, const QueryBlock& block,
                     const KeyChunk& chunk) const {
    constexpr float kHiding = -1e30F;
    constexpr float kLeastTop = -1e29F;
    constexpr float kLargestFactor = 1e6F;
    constexpr float kLargest = std::numeric_limits<float>::max();
    const auto are_small = [&](const KeyRows& factors) {
      return kernels_.lies_within(factors, -kLargestFactor, kLargestFactor);
    };
    const float* const tops = block.statistics + kTopScoresRow * kernels_.block_queries;
    return !chunk.is_first &&
           mask_lies_within(run, rows, chunk, -std::numeric_limits<float>::infinity(), kHiding) &&
           std::abs(layer_.scale) * static_cast<float>(key_.width()) < kLargestFactor &&
           kernels_.lies_within({tops, 0, 1, block.queries}, kLeastTop, kLargest) &&
           are_small({block.transposed, kernels_.block_queries, key_.width(), block.queries}) &&
           are_small(chunk.keys) && kernels_.lies_within(chunk.values, -kLargest, kLargest);
  }

  /// Points the chunk at its part of the mask, which it may first lay out in `room`.
  void place_mask(const RunContext& run, Interval rows, const Row& first, float* room,
                  KeyChunk& chunk) const {
    const size_t pitch = kernels_.block_queries;
    const size_t keys = chunk.keys.count;
    const auto key = static_cast<size_t>(chunk.first_key);
    chunk.is_mask_for_all =
        mask_.width() > 1 && mask_.step() == 0 && row_at(run, rows.end - 1).mask == first.mask;
    chunk.mask = chunk.is_mask_for_all ? first.mask + key : room;
    if (chunk.is_mask_for_all) return;
    chunk.mask_step = mask_.step();
    chunk.mask_ahead =
        first.mask + (key + keys < mask_.width() ? key + keys : rows.size() * mask_.step());
    for_each_head(run, rows, [&](size_t lane, size_t count, const Row& row) {
      if (mask_.width() > 1)
        return transpose(row.mask + key, mask_.step(), count, keys, room + lane, pitch);
      for (size_t i = 0; i < count * keys; ++i)
        room[i / count * pitch + lane + i % count] = row.mask[i % count * mask_.step()];
    });
  }

  /// One block of a group's rows.
  void attend(const RunContext& run, Interval rows, float* scratch) const {
    const size_t pitch = kernels_.block_queries;
    float* next = scratch;
    const auto take = [&](size_t count) { return std::exchange(next, next + count * pitch); };
    float* const transposed = take(key_.width());
    float* const mask = take(kChunkKeys);
    auto* const begins = reinterpret_cast<int32_t*>(take(1));
    auto* const ends = reinterpret_cast<int32_t*>(take(1));
    const QueryBlock block{
        rows.size(), transposed, take(kChunkKeys), take(value_.width()), take(kStatisticsRows),
        begins,      ends};

    const Row first = row_at(run, rows.begin);
    KeyRange reach = first.seen;
    KeyRange common = first.seen;
    for_each_head(run, rows, [&](size_t lane, size_t count, const Row& row) {
      transpose(row.query, query_.step(), count, key_.width(), transposed + lane, pitch);
      const size_t length = visibility_.length(run, (rows.begin + lane) / query_.rows());
      for (size_t i = lane, query = (rows.begin + lane) % query_.rows(); i < lane + count;
           ++i, ++query) {
        const KeyRange seen = visibility_.keys(length, query);
        begins[i] = static_cast<int32_t>(seen.begin);
        ends[i] = static_cast<int32_t>(seen.end);
        reach = {std::min(reach.begin, seen.begin), std::max(reach.end, seen.end)};
        common = {std::max(common.begin, seen.begin), std::min(common.end, seen.end)};
      }
    });
    for (size_t key = reach.begin; key < reach.end; key += kChunkKeys) {
      const size_t count = std::min(kChunkKeys, reach.end - key);
      KeyChunk chunk{
          {cached(first.keys, key * key_.step()), key_.step(), count, key_.width()},
          {cached(first.values, key * value_.step()), value_.step(), count, value_.width()},
          static_cast<int32_t>(key),
          key == reach.begin,
          key < common.begin || key + count > common.end,
          nullptr,
          false};
      if (around_.has_halves) {
        chunk.keys = kernels_.widen(chunk.keys, next);
        chunk.values = kernels_.widen(chunk.values, next + kChunkKeys * key_.width());
      }
      if (first.mask != nullptr && !mask_lies_within(run, rows, chunk, 0, 0)) {
        if (is_masked_out(run, rows, block, chunk)) continue;
        place_mask(run, rows, first, mask, chunk);
      }
      kernels_.attend(block, chunk, scoring());
    }
    // A weight of zero does not hide a value that is not finite, and a row may have seen no key.
    const bool hides_keys = reach.begin < common.begin || reach.end > common.end;
    if (reach.begin == reach.end ||
        (!kernels_.finish(block, value_.width()) && (hides_keys || layer_.zeroes_nan)))
      return stream(run, rows, scratch);
    for_each_head(run, rows, [&](size_t lane, size_t count, const Row& row) {
      transpose(block.results + lane, pitch, value_.width(), count, row.output, output_.step());
    });
  }

  Attention layer_;
  AttentionSurroundings around_;
  InstructionSet set_;
  size_t threads_;
  const AttentionKernels& kernels_;
  HeadRows query_;
  HeadRows key_;
  HeadRows value_;
  HeadRows mask_;
  HeadRows sight_;
  HeadRows output_;
  Visibility visibility_;
  size_t rows_;
  size_t group_rows_;
  bool has_blocks_;
};

}  // namespace

bool has_one_for_each_row(const Shape& shape, const Shape& whole) {
  if (shape.rank() > whole.rank()) return false;
  for (size_t back = 1; back <= shape.rank(); ++back) {
    const int64_t extent = shape[shape.rank() - back];
    if (extent != 1 && (back == 1 || extent != whole[whole.rank() - back])) return false;
  }
  return true;
}

std::unique_ptr<Workload> make_attention(const Operation& operation,
                                         const AttentionSurroundings& around, size_t threads,
                                         InstructionSet set) {
  const AttentionShapes shapes{operation.input(0).shape,
                               operation.input(1).shape,
                               operation.input(2).shape,
                               operation.has_input(3) ? operation.input(3).shape : Shape(),
                               operation.has_input(4) ? operation.input(4).elements() : 0,
                               operation.output().shape};
  return std::make_unique<FusedAttention>(operation.as<Attention>(), shapes, around, threads, set);
}

void add_attention_kernels(const Registrar& registrar) {
  registrar.add_float<Attention>("attention", [](KernelContext& context, InstructionSet set) {
    return make_attention(context.operation(), {}, context.threads(), set);
  });
  registrar.add<CacheUpdate>("cache update", [](KernelContext& context, InstructionSet) {
    return make_cache_update(context.operation());
  });
}

}  // namespace lamina::cpu
