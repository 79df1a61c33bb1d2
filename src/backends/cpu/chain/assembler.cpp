#include "cpu/chain/assembler.h"

#include <utility>

#include "cpu/chain/simple_ops.h"
#include "graph/epsilon.h"

namespace lamina::cpu {

Assembler::Value Assembler::add_input(const TensorInfo& info, size_t index) {
  const size_t tensor = chain_->add_source({ImageShape::of(info), size_of(info.type)}, index);
  values_.push_back({info, {{format_of(info), tensor}}});
  return values_.size() - 1;
}

Assembler::Value Assembler::add_layer(const Layer& layer) {
  const Operation& operation = layer.context.operation();
  const Format input = input_format(layer.method, operation, set_);
  Format output = format_of(operation.output());
  if (operation.output().is_quantized() && layer.method.reads != nullptr) {
    const bool obliges = can_requantize_to(layer.wanted) && Filter::of(operation);
    output = obliges ? layer.wanted : Format::CentredInt16;
  }
  ChainTensor tensor = describe(layer.method, operation, set_, output);
  tensor.input = tensor_in(layer.input, input);
  // A residual is added to floats, even by a product that reads its input quantised.
  if (layer.second != kNoValue)
    tensor.second = tensor_in(layer.second, output == Format::Float ? output : input);
  std::unique_ptr<ChainOp> op = layer.method.make(
      {set_, {*chain_, layer.context, layer.first_input}, layer.epilogue, output});
  values_.push_back({operation.output(), {{output, chain_->add_op(tensor, std::move(op))}}});
  return values_.size() - 1;
}

size_t Assembler::tensor_in(Value value, Format format) {
  auto& [info, forms] = values_[value];
  for (const Form& form : forms) {
    if (form.format == format) return form.tensor;
  }
  ChainTensor tensor{ImageShape::of(info), size_of(format), forms[0].tensor};
  tensor.row_multiple = chain_->tensor(tensor.input).row_multiple;
  tensor.row_cycles = vector_cycles(2, tensor.shape.row_elements(), set_);
  const bool is_dynamic = !info.is_quantized();
  if (is_dynamic) chain_->measure_range(set_);
  forms.push_back(
      {format, chain_->add_op(tensor, is_dynamic ? make_dynamic_quantization(set_, format)
                                                 : make_conversion(set_, forms[0].format, format,
                                                                   coding_of(info)))});
  return forms.back().tensor;
}

std::unique_ptr<Workload> Assembler::finish(size_t outputs, size_t threads, bool has_epsilon) {
  const TensorInfo& output = values_.back().info;
  tensor_in(values_.size() - 1, format_of(output));
  chain_->finish(outputs, batch_of(output), threads, !output.is_quantized() && !has_epsilon);
  return std::move(chain_);
}

std::unique_ptr<Workload> make_filter(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  Assembler assembler(set);
  assembler.add_layer({*method_for(operation, set), context, 0, FusedEpilogue(operation),
                       assembler.add_input(operation.input(0), 0), Assembler::kNoValue,
                       format_of(operation.output())});
  return assembler.finish(1, context.threads(), is_epsilon(context.constant(2)));
}

}  // namespace lamina::cpu
