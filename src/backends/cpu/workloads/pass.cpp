#include "cpu/workloads/pass.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/simd/spread.h"
#include "cpu/workloads/parallel.h"

namespace lamina::cpu {

class Pass::Tiled final : public Workload {
 public:
  explicit Tiled(Pass&& pass) : pass_(std::move(pass)), layouts_(pass_.sources_.size()) {
    merge_axes();
    assign_buffers();
    cut_tiles();
  }

  void run(const RunContext& run) const override {
    share_out(run.threads, tiles_, height_ * sizes_[cut_] * pass_.work_,
              [&](Interval tiles, size_t) { run_tiles(run.inputs, run.output(), tiles); });
  }

  size_t tiles() const { return tiles_; }

  void run_tiles(std::span<const void* const> inputs, void* output, Interval tiles) const {
    alignas(kCacheLine) std::byte pool[kPoolBytes];
    const void* values[kMostValues];
    Expansion expansions[kMostSources];
    std::fill_n(expansions, layouts_.size(), Expansion{});
    for (size_t index = tiles.begin; index < tiles.end; ++index) {
      const Tile tile = tile_at(index);
      for (size_t i = 0; i < layouts_.size(); ++i) {
        const Source& source = pass_.sources_[i];
        const void* data = source.slot == kConstant ? source.constant.data() : inputs[source.slot];
        values[index_of(source.value)] =
            fetch(layouts_[i], data, tile, expansions[i], pool + buffer_of(source.value));
      }
      for (const Stage& stage : pass_.stages_) {
        const auto& [a, b, c] = stage.operands;
        std::byte* to = &stage == &pass_.stages_.back()
                            ? static_cast<std::byte*>(output) + tile.first * bytes_of(stage.value)
                            : pool + buffer_of(stage.value);
        stage.kernel({values[index_of(a)], values[index_of(b)], values[index_of(c)]}, to,
                     tile.rows * sizes_[cut_]);
        values[index_of(stage.value)] = to;
      }
    }
  }

  static constexpr size_t kConstant = SIZE_MAX;

 private:
  static constexpr size_t kCacheLine = 64;
  /// Long enough to hide the cost of a call, and short enough that several fit in L1.
  static constexpr size_t kBufferBytes = 4096;
  static constexpr size_t kPoolBytes = 6 * (kBufferBytes + kSpreadOverrun);
  /// The elements of a tile that needs no buffer, and is only a share for a thread.
  static constexpr size_t kLongTile = 8192;

  using Axes = std::array<size_t, Shape::kMaxRank>;

  struct SourceLayout {
    /// In bytes, and zero along an axis that it broadcasts.
    Axes strides{};
    size_t element_bytes = 0;
    SpreadKernel spread = nullptr;
    bool broadcasts = false;
    /// Whether it broadcasts within a tile.
    bool expands = false;
  };
  /// Some rows of the axis `cut_`, with all of the later axes.
  struct Tile {
    Axes position;
    size_t first;
    size_t rows;
  };
  /// What a source's buffer holds, which the next tile can often use again.
  struct Expansion {
    const std::byte* from;
    size_t rows;
  };

  static size_t index_of(Value value) { return static_cast<size_t>(value); }
  size_t bytes_of(Value value) const { return pass_.element_bytes_[index_of(value)]; }
  size_t buffer_of(Value value) const { return buffers_[index_of(value)] * buffer_pitch_; }

  /// Neighbouring axes are one if the same sources broadcast along both.
  void merge_axes() {
    std::array<std::bitset<kMostSources>, Shape::kMaxRank> repeats{};
    const Shape& shape = pass_.shape_;
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      std::bitset<kMostSources> repeated;
      for (size_t i = 0; i < layouts_.size(); ++i) {
        const Shape& own = pass_.sources_[i].shape;
        const size_t missing = shape.rank() - own.rank();
        repeated[i] = axis < missing || own[axis - missing] == 1;
      }
      if (rank_ == 0 || repeats[rank_ - 1] != repeated) extents_[rank_++] = 1;
      extents_[rank_ - 1] *= static_cast<size_t>(shape[axis]);
      repeats[rank_ - 1] = repeated;
    }
    if (rank_ == 0) extents_[rank_++] = 1;
    for (size_t axis = rank_, size = 1; axis-- > 0; size *= extents_[axis]) sizes_[axis] = size;
    for (size_t i = 0; i < layouts_.size(); ++i) {
      SourceLayout& layout = layouts_[i];
      layout.element_bytes = bytes_of(pass_.sources_[i].value);
      layout.spread = spread_kernel(pass_.set_, layout.element_bytes);
      for (size_t axis = rank_, stride = layout.element_bytes; axis-- > 0;) {
        layout.broadcasts |= repeats[axis][i];
        if (!repeats[axis][i])
          layout.strides[axis] = std::exchange(stride, stride * extents_[axis]);
      }
    }
  }

  /// A source that broadcasts keeps its buffer. A result gives its own back after its last reader.
  void assign_buffers() {
    std::array<const Stage*, kMostValues> last_readers{};
    for (const Stage& stage : pass_.stages_) {
      for (const Value operand : stage.operands) last_readers[index_of(operand)] = &stage;
    }
    std::bitset<kMostValues> taken;
    const auto take = [&](Value value) {
      size_t buffer = 0;
      while (taken[buffer]) ++buffer;
      taken.set(buffer);
      buffers_[index_of(value)] = static_cast<uint8_t>(buffer);
      buffer_count_ = std::max(buffer_count_, buffer + 1);
      widest_ = std::max(widest_, bytes_of(value));
    };
    for (size_t i = 0; i < layouts_.size(); ++i) {
      last_readers[index_of(pass_.sources_[i].value)] = nullptr;
      if (layouts_[i].broadcasts && !pass_.sources_[i].is_one_for_tile)
        take(pass_.sources_[i].value);
    }
    for (const Stage& stage : std::span(pass_.stages_).first(pass_.stages_.size() - 1)) {
      take(stage.value);
      for (const Value operand : stage.operands) {
        if (last_readers[index_of(operand)] == &stage) taken.reset(buffers_[index_of(operand)]);
      }
    }
  }

  void cut_tiles() {
    size_t capacity = kLongTile;
    if (buffer_count_ > 0) {
      buffer_pitch_ = std::min(kBufferBytes + kSpreadOverrun,
                               kPoolBytes / buffer_count_ / kCacheLine * kCacheLine);
      capacity = (buffer_pitch_ - kSpreadOverrun) / widest_;
    }
    for (size_t i = 0; i < layouts_.size(); ++i) {
      for (size_t axis = 0; pass_.sources_[i].is_one_for_tile && axis < rank_; ++axis) {
        if (layouts_[i].strides[axis] != 0) capacity = std::min(capacity, sizes_[axis]);
      }
    }
    while (sizes_[cut_] > capacity) ++cut_;
    height_ = capacity / sizes_[cut_];
    // So many rows leave no partial vector, even of bytes.
    const size_t whole = kCacheLine / std::gcd(sizes_[cut_], kCacheLine);
    if (height_ > whole) height_ -= height_ % whole;
    height_ = std::min(height_, extents_[cut_]);
    pieces_ = divide_rounding_up(extents_[cut_], height_);
    tiles_ = std::accumulate(extents_.begin(), extents_.begin() + static_cast<ptrdiff_t>(cut_),
                             pieces_, std::multiplies<>());
    for (size_t i = 0; i < layouts_.size(); ++i) {
      if (pass_.sources_[i].is_one_for_tile) continue;
      for (size_t axis = height_ == 1 ? cut_ + 1 : cut_; axis < rank_; ++axis) {
        layouts_[i].expands |= layouts_[i].strides[axis] == 0;
      }
    }
  }

  Tile tile_at(size_t index) const {
    Tile tile;
    size_t outer = cut_ == 0 ? 0 : index / pieces_;
    const size_t row = (index - outer * pieces_) * height_;
    tile.position[cut_] = row;
    tile.first = (outer * extents_[cut_] + row) * sizes_[cut_];
    tile.rows = std::min(height_, extents_[cut_] - row);
    for (size_t axis = cut_; axis-- > 1; outer /= extents_[axis]) {
      tile.position[axis] = outer % extents_[axis];
    }
    if (cut_ > 0) tile.position[0] = outer;
    return tile;
  }

  /// A source's elements for a tile, side by side.
  const void* fetch(const SourceLayout& layout, const void* data, const Tile& tile, Expansion& held,
                    std::byte* buffer) const {
    const auto* from = static_cast<const std::byte*>(data);
    for (size_t axis = 0; axis <= cut_; ++axis) from += tile.position[axis] * layout.strides[axis];
    if (!layout.expands) return from;
    if (held.from != from || held.rows < tile.rows) {
      expand(layout, cut_, tile.rows, from, buffer);
      held = {from, tile.rows};
    }
    return buffer;
  }

  /// Writes out `rows` indices of `axis`.
  void expand(const SourceLayout& layout, size_t axis, size_t rows, const std::byte* from,
              std::byte* to) const {
    const size_t stride = layout.strides[axis];
    const size_t row_bytes = sizes_[axis] * layout.element_bytes;
    if (axis + 1 == rank_) {
      if (stride == 0) return layout.spread(from, 1, rows, to);
      std::memcpy(to, from, rows * row_bytes);
    } else if (stride == 0) {
      expand(layout, axis + 1, extents_[axis + 1], from, to);
      for (size_t done = row_bytes; done < rows * row_bytes; done *= 2) {
        std::memcpy(to + done, to, std::min(done, rows * row_bytes - done));
      }
    } else if (axis + 2 == rank_ && layout.strides[axis + 1] == 0) {
      layout.spread(from, rows, sizes_[axis], to);
    } else {
      for (size_t row = 0; row < rows; ++row) {
        expand(layout, axis + 1, extents_[axis + 1], from + row * stride, to + row * row_bytes);
      }
    }
  }

  Pass pass_;
  std::vector<SourceLayout> layouts_;

  size_t rank_ = 0;
  Axes extents_{};
  /// The elements in one index of each axis.
  Axes sizes_{};

  /// By value.
  std::array<uint8_t, kMostValues> buffers_{};
  size_t buffer_count_ = 0;
  size_t buffer_pitch_ = 0;
  /// The largest element in any buffer.
  size_t widest_ = 1;

  /// The axis `cut_` has `pieces_` tiles of `height_` rows.
  size_t cut_ = 0;
  size_t height_ = 0;
  size_t pieces_ = 0;
  size_t tiles_ = 0;
};

Pass::Value Pass::next_value(DataType type) {
  element_bytes_.push_back(static_cast<uint8_t>(size_of(type)));
  return static_cast<Value>(element_bytes_.size() - 1);
}

Pass::Value Pass::input(const Shape& shape, DataType type) {
  sources_.push_back({next_value(type), shape, inputs_++});
  return sources_.back().value;
}

Pass::Value Pass::constant(Tensor values) {
  const Shape shape = values.shape();
  const Value value = next_value(values.type());
  sources_.push_back({value, shape, Tiled::kConstant, std::move(values)});
  return value;
}

Pass::Value Pass::tile_constant(Tensor values) {
  const Value value = constant(std::move(values));
  sources_.back().is_one_for_tile = true;
  return value;
}

Pass::Value Pass::stage(Kernel kernel, std::initializer_list<Value> operands, DataType result,
                        size_t work) {
  Stage stage{next_value(result), std::move(kernel), {}};
  stage.operands.fill(*operands.begin());
  std::ranges::copy(operands, stage.operands.begin());
  stages_.push_back(std::move(stage));
  work_ += work;
  return stages_.back().value;
}

std::unique_ptr<Workload> Pass::workload() && {
  const auto elements = static_cast<size_t>(shape_.elements());
  if (stages_.empty()) return make_view(elements * element_bytes_[0]);
  if (elements == 0) return make_workload([](const RunContext&) {});
  return std::make_unique<Tiled>(std::move(*this));
}

void Pass::run_once(std::span<const void* const> inputs, void* output) && {
  if (stages_.empty()) {
    std::memcpy(output, inputs[0], static_cast<size_t>(shape_.elements()) * element_bytes_[0]);
    return;
  }
  const Tiled tiled(std::move(*this));
  tiled.run_tiles(inputs, output, {0, tiled.tiles()});
}

}  // namespace lamina::cpu
