#include <cstring>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina::cpu {
namespace {

class Gathering final : public Workload {
 public:
  explicit Gathering(const Operation& operation)
      : data_(operation.input(0).shape),
        axis_(resolve_axis(operation.as<Gather>().axis, data_.rank())),
        wide_indices_(operation.input(1).type == DataType::Int64) {
    const Shape& indices = operation.input(1).shape;
    const size_t batch = batch_axes(operation.as<Gather>(), indices.rank());
    const AxisExtents extents = AxisExtents::of(data_, axis_, axis_ + 1);
    lines_ = extents.outer;
    lines_per_batch_ = static_cast<size_t>(data_.elements(batch, axis_));
    indices_ = static_cast<size_t>(indices.elements(batch, indices.rank()));
    cell_elements_ = extents.inner;
    cell_bytes_ = extents.inner * size_of(operation.input(0).type);
  }

  void run(const RunContext& run) const override {
    share_out(run.threads, lines_ * indices_, cell_elements_, [&](Interval cells, size_t) {
      if (cell_bytes_ == sizeof(float)) {
        gather(run, cells, std::integral_constant<size_t, sizeof(float)>());
      } else {
        gather(run, cells, cell_bytes_);
      }
    });
  }

 private:
  /// A `bytes` that is known at compile time turns the copy into one move.
  template <class Size>
  void gather(const RunContext& run, Interval cells, Size bytes) const {
    const auto extent = static_cast<size_t>(data_[axis_]);
    std::byte* to = run.output<std::byte>() + cells.begin * bytes;
    for (size_t line = cells.begin / indices_; line * indices_ < cells.end; ++line) {
      const std::byte* from = run.input<std::byte>(0) + line * extent * bytes;
      const size_t first = line * indices_;
      const size_t first_index = line / lines_per_batch_ * indices_;
      const size_t end = std::min(first + indices_, cells.end);
      for (size_t cell = std::max(first, cells.begin); cell < end; ++cell, to += bytes) {
        std::memcpy(to, from + position(run, first_index + cell - first) * bytes, bytes);
      }
    }
  }

  size_t position(const RunContext& run, size_t i) const {
    const int64_t index = wide_indices_ ? run.input<int64_t>(1)[i] : run.input<int32_t>(1)[i];
    return static_cast<size_t>(checked_index(index, axis_, data_[axis_]));
  }

  Shape data_;
  size_t axis_;
  bool wide_indices_;
  size_t lines_;
  size_t lines_per_batch_;
  size_t indices_;
  size_t cell_elements_;
  size_t cell_bytes_;
};

class ElementGathering final : public Workload {
 public:
  explicit ElementGathering(const Operation& operation)
      : data_(operation.input(0).shape),
        indices_(operation.input(1).shape),
        axis_(resolve_axis(operation.as<GatherElements>().axis, data_.rank())),
        wide_indices_(operation.input(1).type == DataType::Int64),
        element_bytes_(size_of(operation.input(0).type)) {}

  void run(const RunContext& run) const override {
    const auto width = static_cast<size_t>(indices_.back());
    share_out(run.threads, static_cast<size_t>(indices_.elements()) / width, width,
              [&](Interval rows, size_t) {
                if (element_bytes_ == sizeof(float)) {
                  gather(run, rows, std::integral_constant<size_t, sizeof(float)>());
                } else {
                  gather(run, rows, element_bytes_);
                }
              });
  }

 private:
  template <class Size>
  void gather(const RunContext& run, Interval rows, Size bytes) const {
    const int64_t width = indices_.back();
    const int64_t extent = data_[axis_];
    const int64_t index_step = data_.elements(axis_ + 1, data_.rank());
    const int64_t column_step = axis_ + 1 == data_.rank() ? 0 : 1;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const std::byte* from =
          run.input<std::byte>(0) + first_element(static_cast<int64_t>(row)) * bytes;
      for (int64_t column = 0, cell = static_cast<int64_t>(row) * width; column < width;
           ++column, ++cell) {
        int64_t index = wide_indices_ ? run.input<int64_t>(1)[cell] : run.input<int32_t>(1)[cell];
        if (index < 0 || index >= extent) index = checked_index(index, axis_, extent);
        std::memcpy(run.output<std::byte>() + cell * bytes,
                    from + (index * index_step + column * column_step) * bytes, bytes);
      }
    }
  }

  /// Of the data that a row of indices reads, at index 0.
  int64_t first_element(int64_t row) const {
    int64_t element = 0;
    int64_t step = data_.back();
    for (size_t axis = data_.rank() - 1; axis-- > 0; row /= indices_[axis], step *= data_[axis]) {
      if (axis != axis_) element += row % indices_[axis] * step;
    }
    return element;
  }

  Shape data_;
  Shape indices_;
  size_t axis_;
  bool wide_indices_;
  size_t element_bytes_;
};

std::unique_ptr<Workload> make_element_gather(KernelContext& context, InstructionSet /*set*/) {
  return std::make_unique<ElementGathering>(context.operation());
}

std::unique_ptr<Workload> make_gather(KernelContext& context, InstructionSet /*set*/) {
  return std::make_unique<Gathering>(context.operation());
}

}  // namespace

void add_gather_kernels(const Registrar& registrar) {
  registrar.add<Gather>("gather", make_gather);
  registrar.add<GatherElements>("gather elements", make_element_gather);
}

}  // namespace lamina::cpu
