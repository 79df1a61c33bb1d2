#include "cpu/chain/method.h"

namespace lamina::cpu {

const Method* method_for(const Operation& operation, InstructionSet set) {
  for (const Method* method :
       {&kCompressed, &kDynamic, &kQuantizedRows, &kOverlapAdd, &kTransposed, &kStackedDepthwise,
        &kDepthwise, &kWinograd, &kLine, &kGemm, &kQuantizedAdd, &kMaxPool, &kChannelPad,
        &kActivation, &kArithmetic, &kTable, &kChannelsLast}) {
    if (method->suits(operation, set)) return method;
  }
  return nullptr;
}

Format input_format(const Method& method, const Operation& operation, InstructionSet set) {
  const bool converts =
      (operation.output().is_quantized() && method.reads != nullptr) || &method == &kDynamic;
  return converts ? method.reads(operation, set) : format_of(operation.input(0));
}

ChainTensor describe(const Method& method, const Operation& operation, InstructionSet set,
                     Format output) {
  ChainTensor tensor{ImageShape::of(operation.output()), size_of(output)};
  method.describe(operation, set, tensor);
  return tensor;
}

}  // namespace lamina::cpu
