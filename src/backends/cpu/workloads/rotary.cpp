#include "cpu/simd/rotary.h"

#include <algorithm>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "layers/index_geometry.h"
#include "numerics/attention.h"

namespace lamina::cpu {
namespace {

Shape rows_shape(const Shape& shape) { return Shape(shape.extents().first(shape.rank() - 1)); }

/// A *line* is adjacent rows that either share their angles, or have adjacent ones or positions.
class Rotary final : public Workload {
 public:
  Rotary(const RotaryEmbedding& layer, const TensorInfo& input, const Shape& table,
         const TensorInfo* positions, InstructionSet set)
      : layer_(layer),
        set_(set),
        rotate_(rotation_kernel(set, input.type)),
        element_bytes_(size_of(input.type)),
        rows_(rows_shape(input.shape)),
        angle_rows_(positions != nullptr ? positions->shape : rows_shape(table)),
        table_rows_(table[0]),
        has_wide_positions_(positions != nullptr && positions->type == DataType::Int64),
        width_(static_cast<size_t>(input.shape.back())),
        angles_(static_cast<size_t>(table.back())) {
    for (size_t back = 1; back <= rows_.rank(); ++back) {
      const bool is_shared =
          back > angle_rows_.rank() || angle_rows_[angle_rows_.rank() - back] == 1;
      if (line_ > 1 && is_shared != shares_angles_) break;
      shares_angles_ = is_shared;
      line_ *= static_cast<size_t>(rows_[rows_.rank() - back]);
    }
  }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    return std::make_unique<Rotary>(layer_, *tensors.inputs[0], tensors.inputs[1]->shape,
                                    tensors.inputs.size() > 3 ? tensors.inputs[3] : nullptr, set_);
  }

  void run(const RunContext& run) const override {
    share_out(run.threads, static_cast<size_t>(rows_.elements()), 2 * width_,
              [&](Interval rows, size_t) {
                for (size_t row = rows.begin; row < rows.end;) {
                  const size_t most = std::min({line_ - row % line_, rows.end - row, kMostRows});
                  row += rotate_from(run, row, most);
                }
              });
  }

 private:
  /// They stay in L1 if the kernel passes over them twice.
  static constexpr size_t kMostRows = 32;

  /// Returns how many rows it took: as many as have evenly spaced angles.
  size_t rotate_from(const RunContext& run, size_t row, size_t most) const {
    const size_t index = broadcast_source(row, angle_rows_, rows_);
    const size_t first = angle_row(run, index);
    size_t count = shares_angles_ ? most : 1;
    while (count < most && angle_row(run, index + count) == first + count) ++count;
    const size_t depth = layer_.depth > 0 ? static_cast<size_t>(layer_.depth) : width_;
    const size_t offset = row * width_ * element_bytes_;
    const size_t angle_offset = first * angles_ * element_bytes_;
    rotate_({.pairs = depth / 2,
             .width = width_,
             .interleaved = layer_.interleaved,
             .has_angle_for_each = angles_ == depth,
             .rows = count,
             .angle_step = shares_angles_ ? 0 : angles_,
             .from = run.input<std::byte>(0) + offset,
             .cos = run.input<std::byte>(1) + angle_offset,
             .sin = run.input<std::byte>(2) + angle_offset,
             .to = run.output<std::byte>() + offset});
    return count;
  }

  size_t angle_row(const RunContext& run, size_t index) const {
    if (run.input(3) == nullptr) return index;
    const int64_t position =
        has_wide_positions_ ? run.input<int64_t>(3)[index] : run.input<int32_t>(3)[index];
    return static_cast<size_t>(checked_index(position, 0, table_rows_));
  }

  RotaryEmbedding layer_;
  InstructionSet set_;
  RotateRows rotate_;
  size_t element_bytes_;
  Shape rows_;
  Shape angle_rows_;
  int64_t table_rows_;
  bool has_wide_positions_;
  size_t width_;
  size_t angles_;
  size_t line_ = 1;
  bool shares_angles_ = true;
};

std::unique_ptr<Workload> make_rotary(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return std::make_unique<Rotary>(operation.as<RotaryEmbedding>(), operation.input(0),
                                  operation.input(1).shape,
                                  operation.has_input(3) ? &operation.input(3) : nullptr, set);
}

}  // namespace

void add_rotary_kernels(const Registrar& registrar) {
  registrar.add_float<RotaryEmbedding>("rotary embedding", make_rotary);
  if (rotation_kernel(registrar.set(), DataType::Float16) != nullptr) {
    registrar.add<RotaryEmbedding>("rotary embedding float16", make_rotary,
                                   {type_in(input(0), {DataType::Float16})});
  }
}

}  // namespace lamina::cpu
