// Finding where a pool's maxima lie, and putting values back in those places.

#include <cstring>

#include "cpu/simd/pool.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/window_runs.h"

namespace lamina::cpu {
namespace {

class MaximaFinder final : public Workload {
 public:
  MaximaFinder(const Operation& operation, InstructionSet set)
      : axes_(pooled_axes(operation.as<ArgMaxPooling>(), operation.input(0).shape)),
        runs_{window_runs(axes_[0], false), window_runs(axes_[1], false),
              window_runs(axes_[2], false)},
        steps_(NumberingSteps::of(operation.as<ArgMaxPooling>().numbering, axes_,
                                  operation.input(0).shape.back())),
        input_(operation.input(0)),
        index_bytes_(size_of(operation.output().type)),
        channels_(size(input_.shape.back())),
        kernel_(maxima_kernel(set, input_.type, operation.output().type)) {}

  void run(const RunContext& run) const override {
    size_t work = 2 * size(axes_[2].output) * channels_;
    for (const WindowAxis& axis : axes_) work *= size(std::min(axis.size, axis.input));
    const size_t rows = size(input_.shape[0] * axes_[0].output * axes_[1].output);
    share_out(run.threads, rows, work, [&](Interval part, size_t) {
      for (size_t row = part.begin; row < part.end; ++row) {
        for (const WindowRun& columns : runs_[2]) search(run, row, columns);
      }
    });
  }

 private:
  static size_t size(int64_t number) { return static_cast<size_t>(number); }

  void search(const RunContext& run, size_t row, const WindowRun& columns) const {
    const size_t plane = row / size(axes_[1].output);
    const size_t image = plane / size(axes_[0].output);
    const std::array outputs{plane % size(axes_[0].output), row % size(axes_[1].output),
                             columns.first_output};
    std::byte* to = run.output<std::byte>() +
                    (row * size(axes_[2].output) + outputs[2]) * channels_ * index_bytes_;
    // A step that overflows belongs to an axis with one tap or one window, and is never taken.
    const auto narrowed = [](int64_t number) { return static_cast<int32_t>(number); };
    MaximaSearch search{.output = to,
                        .channels = channels_,
                        .pixels = columns.outputs,
                        .input_step = size(axes_[2].stride) * channels_,
                        .per_pixel = narrowed(axes_[2].stride * steps_.cell[2]),
                        .per_channel = narrowed(steps_.channel),
                        .format = code_format(input_)};
    int64_t first = static_cast<int64_t>(image) * steps_.sample;
    size_t offset = 0;
    size_t step = channels_;
    for (size_t i = axes_.size(); i-- > 0; step *= size(axes_[i].input)) {
      const WindowRun& found = i == 2 ? columns : *run_with(runs_[i], outputs[i]);
      if (found.taps == 0) {
        std::memset(to, 0xFF, columns.outputs * channels_ * index_bytes_);
        return;
      }
      const size_t cell =
          found.first_cell + (outputs[i] - found.first_output) * size(axes_[i].stride);
      offset += cell * step;
      first +=
          steps_.first(i, {static_cast<int64_t>(found.first_tap), static_cast<int64_t>(cell), 0});
      search.taps[i] = {found.taps, size(axes_[i].dilation) * step};
      search.per_tap[i] = narrowed(steps_.next(i, axes_[i].dilation));
    }
    search.input = run.input<std::byte>(0) + (image * step + offset) * size_of(input_.type);
    search.first = narrowed(first);
    kernel_(search);
  }

  WindowAxes axes_;
  std::array<std::vector<WindowRun>, 3> runs_;
  NumberingSteps steps_;
  TensorInfo input_;
  size_t index_bytes_;
  size_t channels_;
  MaximaKernel kernel_;
};

std::unique_ptr<Workload> make_maxima_finder(KernelContext& context, InstructionSet set) {
  return std::make_unique<MaximaFinder>(context.operation(), set);
}

int64_t numbered_cells(const Operation& operation) {
  const auto& layer = operation.as<ArgMaxPooling>();
  const bool is_local = layer.numbering == CellNumbering::InWindow;
  return (is_local ? Shape(layer.window) : operation.input(0).shape).elements();
}

/// Indices mostly ascend, so the output is cleared just ahead of them, and is then still in cache.
void unpool(const float* values, std::span<const int64_t> indices, std::span<float> to) {
  constexpr size_t kAhead = 2048;
  size_t cleared = 0;
  const auto clear_up_to = [&](size_t end) {
    std::memset(to.data() + cleared, 0, (end - cleared) * sizeof(float));
    checkpoint(end - cleared);
    cleared = end;
  };
  for (size_t i = 0; i < indices.size(); ++i) {
    auto place = static_cast<size_t>(indices[i]);
    if (place >= cleared) [[unlikely]] {
      place = static_cast<size_t>(checked_index(indices[i], 0, std::ssize(to)));
      if (place >= cleared) clear_up_to(std::min(place + kAhead, to.size()));
    }
    to[place] = values[i];
  }
  clear_up_to(to.size());
}

std::unique_ptr<Workload> make_unpooling(KernelContext& context, InstructionSet) {
  return make_workload([count = context.operation().input(0).elements(),
                        size = context.operation().output().elements()](const RunContext& run) {
    unpool(run.input<float>(0), {run.input<int64_t>(1), count}, {run.output<float>(), size});
  });
}

}  // namespace

void add_unpooling_kernels(const Registrar& registrar) {
  registrar.add<ArgMaxPooling>(
      "arg max pooling", make_maxima_finder,
      {type_in(input(0), {DataType::Float32, DataType::Int8, DataType::UInt8}), is_channels_last(),
       has_few_window_runs<ArgMaxPooling>(),
       covers_at_most("the numbering", numbered_cells, INT32_MAX)});
  registrar.add_float<MaxUnpooling>("unpooling", make_unpooling);
}

}  // namespace lamina::cpu
