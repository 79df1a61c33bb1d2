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
  if (operation.output().is_quantized() && can_requantize_to(layer.wanted) && Filter::of(operation))
    output = layer.wanted;
  if (&layer.method == &kDynamic) {
    const auto* convolution = operation.layer().get_if<CompressedConvolution2d>();
    chain_->measure_range(set_, convolution != nullptr && convolution->by_sample);
  }
  ChainTensor tensor = describe(layer.method, operation, set_, output);
  tensor.input = tensor_in(layer.input, input);
  // A product reads 16-bit values in pairs, so an odd run could end past the caller's buffer.
  if (operation.input(0).type == DataType::Int16 && chain_->tensor(tensor.input).is_source() &&
      Filter::of(operation)->group_inputs % 2 != 0 && !Filter::of(operation)->is_by_channel()) {
    tensor.input = add_pass(operation.input(0), input, tensor.input, make_copy_op());
  }
  // A residual is added to floats, even by a product that reads its input quantised.
  if (layer.second != kNoValue)
    tensor.second = tensor_in(layer.second, output == Format::Float ? output : input);
  std::unique_ptr<ChainOp> op = layer.method.make(
      {set_, {*chain_, layer.context, layer.first_input}, layer.epilogue, output});
  values_.push_back({operation.output(), {{output, chain_->add_op(tensor, std::move(op))}}});
  return values_.size() - 1;
}

std::string_view Assembler::shortcut(Value value) const {
  return chain_->op(values_[value].forms[0].tensor)->shortcut();
}

size_t Assembler::tensor_in(Value value, Format format) {
  auto& [info, forms] = values_[value];
  for (const Form& form : forms) {
    if (form.format == format) return form.tensor;
  }
  std::unique_ptr<ChainOp> op = info.is_quantized() ? make_conversion(set_, format, coding_of(info))
                                                    : make_dynamic_quantization(set_, format);
  forms.push_back({format, add_pass(info, format, forms[0].tensor, std::move(op))});
  return forms.back().tensor;
}

size_t Assembler::add_pass(const TensorInfo& info, Format format, size_t input,
                           std::unique_ptr<ChainOp> op) {
  ChainTensor tensor{ImageShape::of(info), size_of(format), input};
  tensor.row_multiple = chain_->tensor(input).row_multiple;
  tensor.row_cycles = vector_cycles(2, tensor.shape.row_elements(), set_);
  return chain_->add_op(tensor, std::move(op));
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
