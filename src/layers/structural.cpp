#include "lamina/layers/structural.h"

#include "layers/define.h"

namespace lamina {
namespace {

Outputs infer(const OneOf<Input, Output, MemCopy, MemImport, Debug> auto&, const Operands& in) {
  return {in[0]};
}

Outputs infer(const Constant&, const Operands& in) {
  in.require(in[0].constant, 0, "a constant");
  return {in[0]};
}

Outputs infer(const OneOf<Map, Unmap> auto&, const Operands&) { return {}; }

Outputs infer(const OneOf<PreCompiled, Fused> auto& layer, const Operands&) {
  return layer.outputs;
}

Outputs infer(const StandIn& layer, const Operands& in) {
  Outputs declared = layer.outputs;
  if (!layer.inference) return declared;
  InputInfos inputs(in.size());
  bool are_ranked = true;
  bool are_static = true;
  for (size_t slot = 0; slot < in.size(); ++slot) {
    if (!in.has(slot)) continue;
    inputs[slot] = in[slot];
    are_ranked &= in[slot].shape.is_ranked();
    are_static &= in[slot].shape.is_static();
  }
  if (!are_ranked) {
    for (TensorInfo& output : declared) output.shape = Shape::unranked();
    return declared;
  }
  Outputs outputs = layer.inference(layer, inputs);
  if (!declared.empty() && outputs.size() != declared.size())
    invalid("it has {} outputs, but its backend gives {}", declared.size(), outputs.size());
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    TensorInfo& output = outputs[slot];
    output.constant = false;
    if (are_static && !output.shape.is_static())
      invalid("its backend gives output {} the shape {}", slot, to_string(output.shape));
    // Only the file can know an output's scale.
    if (!declared.empty() && declared[slot].quantization && declared[slot].type == output.type)
      output.quantization = declared[slot].quantization;
  }
  return outputs;
}

}  // namespace

LAMINA_DEFINE_LAYER(Input);
LAMINA_DEFINE_LAYER(Output);
LAMINA_DEFINE_LAYER(Constant);
LAMINA_DEFINE_LAYER(MemCopy);
LAMINA_DEFINE_LAYER(MemImport);
LAMINA_DEFINE_LAYER(Map, .outputs = {}, .is_pure = false);
LAMINA_DEFINE_LAYER(Unmap, .outputs = {}, .is_pure = false);
LAMINA_DEFINE_LAYER(Debug, .is_pure = false);
LAMINA_DEFINE_LAYER(StandIn, .inputs = {variadic_slot("inputs")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .takes_4_bit = true, .is_pure = false);
LAMINA_DEFINE_LAYER(PreCompiled, .inputs = {variadic_slot("inputs")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .is_pure = false);
LAMINA_DEFINE_LAYER(Fused, .inputs = {variadic_slot("inputs")},
                    .outputs = {variadic_slot("outputs")}, .takes_unranked = true,
                    .is_pure = false);

}  // namespace lamina
