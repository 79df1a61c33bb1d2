#include <algorithm>

#include "cpu/simd/attention.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "layers/index_geometry.h"
#include "numerics/attention.h"

namespace lamina::cpu {
namespace {

Shape rows_shape(const Shape& shape) { return Shape(shape.extents().first(shape.rank() - 1)); }

class Rotary final : public Workload {
 public:
  Rotary(const RotaryEmbedding& layer, const Shape& input, const Shape& table,
         const TensorInfo* positions, InstructionSet set)
      : layer_(layer),
        set_(set),
        rows_(rows_shape(input)),
        angle_rows_(positions != nullptr ? positions->shape : rows_shape(table)),
        table_rows_(table[0]),
        has_wide_positions_(positions != nullptr && positions->type == DataType::Int64),
        width_(static_cast<size_t>(input.back())),
        angles_(static_cast<size_t>(table.back())) {
    for (size_t back = 1; back <= rows_.rank(); ++back) {
      if (back <= angle_rows_.rank() && angle_rows_[angle_rows_.rank() - back] != 1) break;
      alike_ *= static_cast<size_t>(rows_[rows_.rank() - back]);
    }
  }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    return std::make_unique<Rotary>(layer_, tensors.inputs[0]->shape, tensors.inputs[1]->shape,
                                    tensors.inputs.size() > 3 ? tensors.inputs[3] : nullptr, set_);
  }

  void run(const RunContext& run) const override {
    const size_t depth = layer_.depth > 0 ? static_cast<size_t>(layer_.depth) : width_;
    const RotateRow rotate = rotation_kernel(set_);
    share_out(run.threads, static_cast<size_t>(rows_.elements()) / alike_, 2 * alike_ * width_,
              [&](Interval runs, size_t) {
                for (size_t row = runs.begin * alike_; row < runs.end * alike_;) {
                  const size_t first_angle = angle_row(run, row) * angles_;
                  for (const size_t end = row + alike_; row < end; ++row) {
                    const float* const from = run.input<float>(0) + row * width_;
                    float* const to = run.output<float>() + row * width_;
                    rotate({depth / 2, layer_.interleaved, angles_ == depth}, from,
                           run.input<float>(1) + first_angle, run.input<float>(2) + first_angle,
                           to);
                    std::copy(from + depth, from + width_, to + depth);
                  }
                }
              });
  }

 private:
  size_t angle_row(const RunContext& run, size_t row) const {
    const size_t index = broadcast_source(row, angle_rows_, rows_);
    if (run.input(3) == nullptr) return index;
    const int64_t position =
        has_wide_positions_ ? run.input<int64_t>(3)[index] : run.input<int32_t>(3)[index];
    return static_cast<size_t>(checked_index(position, 0, table_rows_));
  }

  RotaryEmbedding layer_;
  InstructionSet set_;
  Shape rows_;
  Shape angle_rows_;
  int64_t table_rows_;
  bool has_wide_positions_;
  size_t width_;
  size_t angles_;
  /// How many adjacent rows turn by the same angles.
  size_t alike_ = 1;
};

}  // namespace

void add_rotary_kernels(const Registrar& registrar) {
  registrar.add_float<RotaryEmbedding>(
      "rotary embedding",
      [](KernelContext& context, InstructionSet set) -> std::unique_ptr<Workload> {
        const Operation& operation = context.operation();
        return std::make_unique<Rotary>(
            operation.as<RotaryEmbedding>(), operation.input(0).shape, operation.input(1).shape,
            operation.has_input(3) ? &operation.input(3) : nullptr, set);
      });
}

}  // namespace lamina::cpu
