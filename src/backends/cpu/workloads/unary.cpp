// Layers that map each element to one element: functions, and conversions between types.
#include "cpu/simd/unary.h"

#include <cmath>
#include <limits>

#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/conversion.h"

namespace lamina::cpu {
namespace {

// Against a copy's one, in the units of `kWorkPerTask`.
constexpr size_t kFunctionWork = 3;
constexpr size_t kConversionWork = 2;

/// A workload that calls `row(from, to, count)` on parts of the tensor.
template <class From, class To, class Row>
std::unique_ptr<Workload> make_map(const KernelContext& context, size_t work, Row row) {
  return make_workload([=, count = context.operation().output().elements()](const RunContext& run) {
    share_elements(run.threads, count, work, [&](Interval part) {
      row(run.input<From>(0) + part.begin, run.output<To>() + part.begin, part.size());
    });
  });
}

std::unique_ptr<Workload> make_function(const KernelContext& context, UnaryKernel row, float a = 0,
                                        float b = 0) {
  return make_map<float, float>(
      context, kFunctionWork,
      [=](const float* from, float* to, size_t count) { row(from, to, count, a, b); });
}

std::unique_ptr<Workload> make_activation(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<Activation>();
  return make_function(context, unary_kernel(set, layer.function), layer.a, layer.b);
}

std::unique_ptr<Workload> make_unary(KernelContext& context, InstructionSet set) {
  return make_function(context,
                       unary_kernel(set, context.operation().as<ElementwiseUnary>().operation));
}

std::unique_ptr<Workload> make_floor(KernelContext& context, InstructionSet set) {
  return make_function(context, floor_kernel(set));
}

std::unique_ptr<Workload> make_table(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return ByteTable::of(operation, set).value().workload(operation.output().elements());
}

std::unique_ptr<Workload> make_quantize(KernelContext& context, InstructionSet set) {
  const TensorInfo& output = context.operation().output();
  return make_map<float, uint8_t>(
      context, kConversionWork,
      [row = convert_kernels(set).quantize, scale = output.quantization.scale(),
       format = byte_format(output)](const float* from, uint8_t* to, size_t count) {
        row(from, scale, format, to, count);
      });
}

std::unique_ptr<Workload> make_from_bytes(const KernelContext& context, InstructionSet set,
                                          const TensorInfo& input) {
  return make_map<uint8_t, float>(
      context, kConversionWork,
      [row = convert_kernels(set).dequantize, scale = input.quantization.scale(),
       format = byte_format(input)](const uint8_t* from, float* to, size_t count) {
        row(from, format, scale, to, count);
      });
}

std::unique_ptr<Workload> make_dequantize(KernelContext& context, InstructionSet set) {
  return make_from_bytes(context, set, context.operation().input(0));
}

std::unique_ptr<Workload> make_from_halves(KernelContext& context, InstructionSet set) {
  return make_map<uint16_t, float>(context, kConversionWork, convert_kernels(set).from_halves);
}

std::unique_ptr<Workload> make_to_halves(KernelContext& context, InstructionSet set) {
  return make_map<float, uint16_t>(context, kConversionWork, convert_kernels(set).to_halves);
}

/// A bool's byte, which may hold any value.
enum class Flag : uint8_t {};

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<From, Flag>) {
    return static_cast<To>(value != Flag{});
  } else if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// The types that exported models cast between, for masks, indices and images.
const std::vector<DataType>& cast_types() {
  using enum DataType;
  static const std::vector kTypes{Float32, Int8, UInt8, Int32, Int64, Bool};
  return kTypes;
}

template <class Visitor>
auto visit_cast_type(DataType type, const Visitor& visitor) {
  if (type == DataType::Float32) return visitor(float{});
  if (type == DataType::Int8) return visitor(int8_t{});
  if (type == DataType::UInt8) return visitor(uint8_t{});
  if (type == DataType::Int32) return visitor(int32_t{});
  return type == DataType::Int64 ? visitor(int64_t{}) : visitor(Flag{});
}

std::unique_ptr<Workload> make_cast(KernelContext& context, InstructionSet set) {
  const TensorInfo& input = context.operation().input(0);
  const DataType to = context.operation().output().type;
  if (input.type == to && to != DataType::Bool) return make_view(input.bytes());
  if (lamina::is_8_bit(input.type) && to == DataType::Float32) {
    return make_from_bytes(context, set, {.type = input.type});
  }
  using Row = void (*)(const RunContext&, Interval);
  const Row row = visit_cast_type(input.type, [to]<class From>(From) {
    return visit_cast_type(to, []<class To>(To) -> Row {
      return [](const RunContext& run, Interval part) {
        const From* from = run.input<From>(0);
        std::transform(from + part.begin, from + part.end, run.output<To>() + part.begin,
                       [](From value) { return cast<To>(value); });
      };
    });
  });
  return make_workload([row, count = input.elements()](const RunContext& run) {
    share_elements(run.threads, count, kFunctionWork, [&](Interval part) { row(run, part); });
  });
}

}  // namespace

void add_unary_kernels(const Registrar& registrar) {
  const Rule has_row = field_where("operation", enum_names(UnaryOperation{}), [&](size_t value) {
    return unary_kernel(registrar.set(), static_cast<UnaryOperation>(value)) != nullptr;
  });
  registrar.add_float<Activation>("activation", make_activation);
  registrar.add_bytes<Activation>("table", make_table);
  registrar.add_float<ElementwiseUnary>("unary", make_unary, {has_row});
  registrar.add_bytes<ElementwiseUnary>("table", make_table);
  registrar.add_float<Floor>("floor", make_floor);
  registrar.add_bytes<Floor>("table", make_table);
}

void add_conversion_kernels(const Registrar& registrar) {
  const std::vector to_bytes{is_8_bit(output(0)), is_per_tensor(output(0))};
  const Rule to_floats = type_in(output(0), {DataType::Float32});
  const Rule from_halves = type_in(input(0), {DataType::Float16});
  registrar.add_float<Quantize>("quantize", make_quantize, to_bytes);
  registrar.add_bytes<Quantize>("table", make_table, to_bytes);
  registrar.add_bytes<Dequantize>("dequantize", make_dequantize, {to_floats});
  registrar.add<Dequantize>("from float16", make_from_halves, {from_halves, to_floats});
  registrar.add<ConvertFp16ToFp32>("from float16", make_from_halves);
  registrar.add<ConvertFp32ToFp16>("to float16", make_to_halves);
  registrar.add<Cast>("cast", make_cast,
                      {type_in(input(0), cast_types()), type_in(output(0), cast_types())});
  registrar.add<Cast>("from float16", make_from_halves, {from_halves, to_floats});
  registrar.add<Cast>(
      "to float16", make_to_halves,
      {type_in(input(0), {DataType::Float32}), type_in(output(0), {DataType::Float16})});
}

}  // namespace lamina::cpu
