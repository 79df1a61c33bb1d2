#include "cpu/fusion/joint_stages.h"

#include <algorithm>

#include "cpu/simd/binary.h"
#include "cpu/simd/convert.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/conversion.h"

namespace lamina::cpu {
namespace {

using Nodes = std::span<const Node* const>;

template <class T, class Enum>
bool does(const Node* node, Enum operation) {
  const T* layer = node->layer.get_if<T>();
  return layer != nullptr && layer->operation == operation;
}

/// Whether each of the first `count` layers is the only reader of the one before.
bool start_with_line(const Region& region, Nodes layers, size_t count) {
  const auto breaks = [&](const Node* node, const Node* next) {
    return region.readers(node->outputs[0]) != 1 ||
           std::ranges::count(next->inputs, node->outputs[0]) == 0;
  };
  return layers.size() >= count &&
         region.graph.info(layers[0]->outputs[0]).type == DataType::Float32 &&
         std::ranges::adjacent_find(layers.first(count), breaks) == layers.first(count).end();
}

/// What `sum` adds to the result of `term`.
TensorId addend_of(const Node* sum, const Node* term) {
  return sum->inputs[sum->inputs[0] == term->outputs[0] ? 1 : 0];
}

const float* floats_at(const void* operand) { return static_cast<const float*>(operand); }

std::optional<JointStage> product_and_sum(const Region& region, Nodes layers, InstructionSet set) {
  if (!start_with_line(region, layers, 2) ||
      !does<ElementwiseBinary>(layers[0], BinaryOperation::Mul) ||
      !does<ElementwiseBinary>(layers[1], BinaryOperation::Add)) {
    return std::nullopt;
  }
  const auto stage = [kernel = affine_kernel(set)](const Pass::Operands& in, void* to,
                                                   size_t count) {
    kernel(floats_at(in[0]), floats_at(in[1]), floats_at(in[2]), static_cast<float*>(to), count);
  };
  return {
      {2, {layers[0]->inputs[0], layers[0]->inputs[1], addend_of(layers[1], layers[0])}, stage}};
}

std::optional<JointStage> spelt_quantization(const Region& region, Nodes layers,
                                             InstructionSet set) {
  if (!start_with_line(region, layers, 4) ||
      !does<ElementwiseBinary>(layers[0], BinaryOperation::Div) ||
      !does<ElementwiseUnary>(layers[1], UnaryOperation::Round) ||
      !does<ElementwiseBinary>(layers[2], BinaryOperation::Add) || !layers[3]->layer.is<Cast>()) {
    return std::nullopt;
  }
  const DataType type = layers[3]->layer.as<Cast>().type;
  if (!is_integer(type) || size_of(type) > 2) return std::nullopt;
  const auto stage = [kernel = code_kernels(set, size_of(type)).spelt_quantize,
                      format = code_format({.type = type})](const Pass::Operands& in, void* to,
                                                            size_t count) {
    kernel(floats_at(in[0]), floats_at(in[1]), floats_at(in[2]), format, to, count);
  };
  return {
      {4, {layers[0]->inputs[0], layers[0]->inputs[1], addend_of(layers[2], layers[1])}, stage}};
}

}  // namespace

std::optional<JointStage> JointStage::at_start_of(const Region& region, Nodes layers,
                                                  InstructionSet set) {
  std::optional<JointStage> stage = product_and_sum(region, layers, set);
  return stage ? stage : spelt_quantization(region, layers, set);
}

}  // namespace lamina::cpu
