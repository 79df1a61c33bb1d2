// Every elementwise layer runs as a Pass, alone or with its neighbours.
#include "cpu/simd/logic.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/stages.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/conversion.h"

namespace lamina::cpu {
namespace {

template <class... Layers>
bool is_any_of(const Layer& layer) {
  return (layer.is<Layers>() || ...);
}

bool is_unary(const Layer& layer) { return is_any_of<Activation, ElementwiseUnary, Floor>(layer); }

std::unique_ptr<Workload> make_pass(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  Pass pass(operation.output().shape, set);
  LayerStages::Inputs inputs{};
  for (size_t slot = 0; operation.has_input(slot); ++slot) {
    inputs[slot] = pass.input(operation.input(slot).shape, operation.input(slot).type);
  }
  LayerStages(pass, context).add(inputs);
  return std::move(pass).workload();
}

Rule is_code(SlotRef slot) {
  using enum DataType;
  return type_in(slot, {Int8, UInt8, Int16, UInt16});
}

/// Every type but the 16-bit floats, which are offered again as float32.
template <Descriptor T>
void add_for_numbers(const Registrar& registrar, const std::string& name,
                     const std::string& on_bytes) {
  using enum DataType;
  const Rule plain =
      type_in(input(0), {Float64, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Bool});
  registrar.add_float<T>(name.c_str(), make_pass);
  registrar.add_bytes<T>(on_bytes.c_str(), make_pass);
  registrar.add<T>((name + " 16-bit").c_str(), make_pass, on_16_bit_codes());
  registrar.add<T>(name.c_str(), make_pass, {plain, is_not_quantized(input(0))});
}

void add_conversions(const Registrar& registrar) {
  using enum DataType;
  const Rule from_floats = type_in(input(0), {Float32, Float16, BFloat16, Float64});
  registrar.add<Quantize>("quantize", make_pass, {from_floats, is_code(output(0))});
  registrar.add<Quantize>(
      "requantize", make_pass,
      {is_code(input(0)), is_per_tensor(input(0)), is_code(output(0)), is_per_tensor(output(0))});
  registrar.add<Dequantize>("dequantize", make_pass, {is_code(input(0))});
  registrar.add<Dequantize>("dequantize", make_pass,
                            {type_in(input(0), {Int32}), is_symmetric(input(0))});
  registrar.add<Dequantize>("from float16", make_pass, {type_in(input(0), {Float16})});
  registrar.add<ConvertFp16ToFp32>("from float16", make_pass);
  registrar.add<ConvertFp32ToFp16>("to float16", make_pass);
  registrar.add<Cast>("cast", make_pass);
  registrar.add_float<FakeQuantization>("fake quantization", make_pass);
}

}  // namespace

bool has_stages(const Operation& operation) {
  const Layer& layer = operation.layer();
  if (layer.is<Bitcast>()) {
    const DataType type = operation.output().type;
    return bits_of(operation.input(0).type) == bits_of(type) && !is_4_bit(type);
  }
  return is_unary(layer) ||
         is_any_of<ElementwiseBinary, Comparison, LogicalBinary, Prelu, Select, Quantize,
                   Dequantize, Cast, ConvertFp16ToFp32, ConvertFp32ToFp16, FakeQuantization>(layer);
}

Pass::Value LayerStages::add(const Inputs& inputs) const {
  const Layer& layer = operation_.layer();
  const TensorInfo& first = operation_.input(0);
  const DataType type = operation_.output().type;
  const auto [a, b, c] = inputs;
  if (is_unary(layer)) return unary(a);
  if (layer.is<ElementwiseBinary>()) return binary(a, b);
  if (layer.is<Prelu>()) return prelu(a, b);
  if (layer.is<Comparison>()) return comparison(a, b);
  if (const auto* logic = layer.get_if<LogicalBinary>()) {
    return pair(logical_kernel(set_, logic->operation), a, b, type);
  }
  if (layer.is<Select>()) {
    const Value if_true = requantize(b, operation_.input(1));
    return select(a, if_true, requantize(c, operation_.input(2)), type);
  }
  if (layer.is<Quantize>()) {
    return first.is_quantized() ? requantize(a, first)
                                : quantize(cast(a, first.type, DataType::Float32));
  }
  if (layer.is<Dequantize>() && first.is_quantized()) {
    return cast(dequantize(a, first), DataType::Float32, type);
  }
  if (layer.is<FakeQuantization>()) return fake_quantize(a);
  return layer.is<Bitcast>() ? a : cast(a, first.type, type);
}

Pass::Value LayerStages::map(MapKernel kernel, Value x, DataType result, size_t work) const {
  return pass_.stage(
      [kernel](const Pass::Operands& in, void* to, size_t count) { kernel(in[0], to, count); }, {x},
      result, work);
}

Pass::Value LayerStages::pair(PairKernel kernel, Value a, Value b, DataType result,
                              size_t work) const {
  return pass_.stage([kernel](const Pass::Operands& in, void* to,
                              size_t count) { kernel(in[0], in[1], to, count); },
                     {a, b}, result, work);
}

Pass::Value LayerStages::scalar(DataType type, double value) const {
  Tensor tensor(TensorInfo{{}, type});
  ElementWriter(tensor.info(), tensor.data()).set_real(0, value);
  return pass_.constant(std::move(tensor));
}

void add_elementwise_kernels(const Registrar& registrar) {
  using enum DataType;
  add_for_numbers<Activation>(registrar, "activation", "table");
  add_for_numbers<ElementwiseUnary>(registrar, "unary", "table");
  add_for_numbers<Floor>(registrar, "floor", "table");
  add_for_numbers<ElementwiseBinary>(registrar, "binary", "binary");
  add_for_numbers<Prelu>(registrar, "prelu", "prelu");
  add_for_numbers<Comparison>(registrar, "comparison", "comparison");
  registrar.add<LogicalBinary>("logical", make_pass);
  // Float16 is offered again as float32, like its neighbours, which spares them a rounding.
  const Rule selectable = type_in(input(1), {Float32, BFloat16, Float64, Int8, UInt8, Int16, UInt16,
                                             Int32, UInt32, Int64, UInt64, Bool});
  registrar.add<Select>("select", make_pass, {selectable, keeps_quantization(1)});
  registrar.add<Select>("select", make_pass, {is_code(input(1))});
  add_conversions(registrar);
}

}  // namespace lamina::cpu
