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

Outputs infer(const OneOf<StandIn, PreCompiled, Fused> auto& layer, const Operands&) {
  return layer.outputs;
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
