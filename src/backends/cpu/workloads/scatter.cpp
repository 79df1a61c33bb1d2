// Layers that copy a tensor and then write over parts of it. Updates apply in order, so only the
// copy is shared among threads.

#include <array>
#include <cstring>

#include "cpu/simd/combine.h"
#include "cpu/workloads/copy.h"
#include "cpu/workloads/locator.h"
#include "numerics/movement_walks.h"
#include "numerics/run_size.h"

namespace lamina::cpu {
namespace {

/// To the output from input 0, which may be one element to repeat.
Copy initial_copy(const Operation& operation, InstructionSet set) {
  const TensorInfo& output = operation.output();
  const int64_t step = operation.input(0).elements() == 1 ? 0 : 1;
  return {Walk().loop(output.shape.elements(), {1, step}), size_of(output.type), set};
}

std::unique_ptr<Workload> make_overwriting(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return make_workload([initial = initial_copy(operation, set),
                        locator = Locator(operation)](const RunContext& run) {
    initial.run(run.input(0), run.output(), run.threads);
    locator.blocks().for_each_in_order([&](const Offsets& at, size_t rows, size_t columns) {
      with_run_size(locator.run_bytes(), [&](auto bytes) {
        locator.locate(run.input(1), at, rows, columns,
                       [=, from = run.input<std::byte>(2), to = run.output<std::byte>()](
                           size_t dense, size_t addressed) {
                         std::memcpy(to + addressed, from + dense, bytes);
                       });
      });
    });
  });
}

/// Lists the places of a few runs at a time, for a kernel that knows their type.
class Combining final : public Workload {
 public:
  Combining(const Operation& operation, InstructionSet set)
      : initial_(initial_copy(operation, set)),
        locator_(operation),
        combine_(
            combine_kernel(set, scatter_function(operation.layer()), operation.output().type)) {}

  void run(const RunContext& run) const override {
    initial_.run(run.input(0), run.output(), run.threads);
    locator_.blocks().for_each_in_order([&](const Offsets& at, size_t rows, size_t columns) {
      const Blocks& blocks = locator_.blocks();
      const size_t height = std::max<size_t>(kListed / columns, 1);
      for (size_t row = 0; row < rows; row += height) {
        for (size_t column = 0; column < columns; column += kListed) {
          Offsets corner = at;
          for (size_t i = 0; i < corner.size(); ++i) {
            corner[i] += static_cast<int64_t>(row) * blocks.rows.strides[i] +
                         static_cast<int64_t>(column) * blocks.columns.strides[i];
          }
          combine(run, corner, std::min(height, rows - row), std::min(kListed, columns - column));
        }
      }
    });
  }

 private:
  static constexpr size_t kListed = 256;

  struct List {
    RunPlaces* end;
    void operator()(size_t dense, size_t addressed) { *end++ = {dense, addressed}; }
  };

  void combine(const RunContext& run, const Offsets& at, size_t rows, size_t columns) const {
    std::array<RunPlaces, kListed> places;
    RunPlaces* const end =
        locator_.locate(run.input(1), at, rows, columns, List{places.data()}).end;
    combine_(run.output(), run.input(2), {places.data(), end}, locator_.length());
  }

  Copy initial_;
  Locator locator_;
  CombineRuns combine_;
};

std::unique_ptr<Workload> make_combining(KernelContext& context, InstructionSet set) {
  return std::make_unique<Combining>(context.operation(), set);
}

std::unique_ptr<Workload> make_slice_update(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const size_t size = size_of(operation.output().type);
  return make_workload([operation, size, initial = initial_copy(operation, set),
                        update = Copy(update_walk(operation), size, set)](const RunContext& run) {
    initial.run(run.input(0), run.output(), run.threads);
    if (operation.input(1).elements() == 0) return;
    const auto origin = static_cast<size_t>(update_origin(operation, run.input(2)));
    update.run(run.input(1), run.output<std::byte>() + origin * size, run.threads);
  });
}

/// Input `slot` is quantised as the output is.
Rule is_stored_as_output(size_t slot) {
  return [slot](const Operation& operation) -> std::optional<Refusal> {
    const Quantization& found = operation.input(slot).quantization;
    const Quantization& wanted = operation.output().quantization;
    if (found == wanted) return std::nullopt;
    return Refusal{"requantization",
                   input(slot).name(),
                   "quantised with " + to_string(found),
                   {"the output's " + to_string(wanted)}};
  };
}

template <class Scatter>
void add_scatter(const Registrar& registrar) {
  using enum DataType;
  registrar.add<Scatter>(
      "scatter", make_overwriting,
      {field_in("function", {"Update"}), is_stored_as_output(0), is_stored_as_output(2)});
  registrar.add<Scatter>("scatter", make_combining,
                         {field_in("function", {"Add", "Sub", "Mul", "Max", "Min"}),
                          type_in(input(0), {Float32, Float64, Int8, UInt8, Int16, UInt16, Int32,
                                             UInt32, Int64, UInt64}),
                          is_not_quantized(input(0))});
}

}  // namespace

void add_scatter_kernels(const Registrar& registrar) {
  add_scatter<ScatterNd>(registrar);
  add_scatter<ScatterElements>(registrar);
  add_scatter<SegmentReduce>(registrar);
  registrar.add<UpdateSlice>("copy", make_slice_update);
}

}  // namespace lamina::cpu
