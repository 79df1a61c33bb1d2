#include "lamina/layers/conversion.h"

#include <algorithm>
#include <cmath>

#include "core/visit_type.h"
#include "numerics/quantization_grid.h"
#include "reference/kernels.h"
#include "reference/loops.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// Gives an element's index, its channel in the input's quantisation, and that in the output's.
Walk channel_walk(const Operation& operation) {
  const Shape& shape = operation.output().shape;
  Walk walk;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const auto step = [&](const TensorInfo& info) {
      return info.quantization.is_per_axis() && info.quantization.axis() == axis ? 1 : 0;
    };
    walk.loop(shape[axis],
              {stride_of(shape, axis), step(operation.input(0)), step(operation.output())});
  }
  return walk;
}

void run_requantize(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Quantization& from = operation.input(0).quantization;
  const TensorInfo& to = operation.output();
  const ElementReader x(operation.input(0), run.input(0));
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) {
    const auto steps = static_cast<float>(x.stored(at[0]) - from.zero_point(at[1]));
    y.set(at[0], Store::of(to, at[2])(steps * (from.scale(at[1]) / to.quantization.scale(at[2]))));
  });
}

/// The reader dequantises and the writer quantises.
void run_real_copy(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) { y.set(at[0], x.get<double>(at[0])); });
}

// Conversions to float32 read directly, since folding runs them on whole weight tensors.

void run_dequantize_to_float32(const Operation& operation, const Walk& walk,
                               const RunContext& run) {
  const Quantization& quantization = operation.input(0).quantization;
  auto* y = run.output<float>();
  visit_storage_type(operation.input(0).type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const auto* x = run.input<T>(0);
      walk.for_each([&](const Offsets& at) {
        const double steps = static_cast<double>(x[at[0]]) - quantization.zero_point(at[1]);
        y[at[0]] = static_cast<float>(steps) * quantization.scale(at[1]);
      });
    }
  });
}

void run_cast(const Operation& operation, const Walk& walk, const RunContext& run) {
  const TensorInfo& from = operation.input(0);
  const DataType to = operation.output().type;
  if (to == DataType::Float32 && from.type != DataType::Bool) {
    return visit_storage_type(from.type, [&]<class T>(T) {
      std::transform(run.input<T>(0), run.input<T>(0) + from.elements(), run.output<float>(),
                     [](T value) { return static_cast<float>(value); });
    });
  }
  const ElementReader x(from, run.input(0));
  const Sink y(operation, run);
  const bool wraps = !is_float(from.type) && !is_float(to);
  walk.for_each([&](const Offsets& at) {
    if (wraps) return y.set(at[0], x.integer(at[0]));
    y.set(at[0], x.stored(at[0]));
  });
}

std::unique_ptr<Workload> make_quantize(KernelContext& context) {
  const Operation& operation = context.operation();
  return make_loops(context, channel_walk(operation),
                    operation.input(0).is_quantized() ? run_requantize : run_real_copy);
}

std::unique_ptr<Workload> make_dequantize(KernelContext& context) {
  const Operation& operation = context.operation();
  if (!operation.input(0).is_quantized()) return make_elementwise<run_cast>(context);
  const bool to_float32 = operation.output().type == DataType::Float32;
  return make_loops(context, channel_walk(operation),
                    to_float32 ? run_dequantize_to_float32 : run_real_copy);
}

std::unique_ptr<Workload> make_bitcast(KernelContext& context) {
  const Operation& operation = context.operation();
  const size_t bytes = operation.output().bytes();
  if (size_of(operation.output().type) <= size_of(operation.input(0).type)) return make_view(bytes);
  // The input's address need not be aligned for the wider type.
  return make_workload(
      [bytes](const RunContext& run) { std::memcpy(run.output(), run.input(0), bytes); });
}

void run_fake_quantization(const Operation& operation, const Walk& walk, const RunContext& run) {
  const QuantizationGrid grid = QuantizationGrid::of(operation.as<FakeQuantization>());
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) {
    const float clamped = minimum(maximum(x.get<float>(at[1]), grid.min), grid.max);
    y.set(at[0], (std::round((clamped - grid.min) * (1 / grid.scale)) * grid.scale) + grid.min);
  });
}

}  // namespace

void add_conversion_kernels(KernelTable& table) {
  table.add<Quantize>("quantize", {}, make_quantize);
  table.add<Dequantize>("dequantize", {}, make_dequantize);
  table.add<Cast>("cast", {}, make_elementwise<run_cast>);
  table.add<ConvertFp16ToFp32>("cast", {}, make_elementwise<run_cast>);
  table.add<ConvertFp32ToFp16>("cast", {}, make_elementwise<run_cast>);
  table.add<Bitcast>("bitcast", {}, make_bitcast);
  table.add<FakeQuantization>("fake_quantization", {}, make_elementwise<run_fake_quantization>);
}

}  // namespace lamina::reference
