#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "definition.h"
#include "lamina/graph.h"

namespace lamina::nnapi {

class Site;
using Tensors = std::vector<TensorId>;

/// One NNAPI operation: what it takes, and how it becomes layers.
///
/// `forms` lists its signatures, each "inputs>outputs" with a letter for each operand:
///
///   F float32   H float16   I int32   B bool   U uint8   Z int8   Y symmetric int8
///   P per-channel int8   S symmetric int16   W uint16   X any tensor   M a model   . anything
///   T the data's type, which is one of `types`   K a filter, A a bias and R boxes for T
///
/// Lower-case letters are parameters, whose values the conversion reads:
///
///   i INT32   b BOOL   s FLOAT32   f a float as wide as T   e an element of T   v TENSOR_INT32
///
/// After a letter, ? allows the operand to have no value, a number repeats it and * repeats it as
/// often as it takes. The list may end at a |.
struct Translator {
  int32_t code;
  std::string_view name;
  std::string_view types;
  std::string_view forms;
  /// Null for control flow.
  Tensors (*convert)(Site&) = nullptr;
  /// Of the inputs.
  size_t max_rank = Shape::kMaxRank;

  bool is_control_flow() const {
    return code == ANEURALNETWORKS_IF || code == ANEURALNETWORKS_WHILE;
  }
};

#define LAMINA_OPERATION(NAME) ANEURALNETWORKS_##NAME, #NAME

std::span<const Translator> arithmetic_translators();
std::span<const Translator> detection_translators();
std::span<const Translator> image_translators();
std::span<const Translator> movement_translators();
std::span<const Translator> random_translators();
std::span<const Translator> recurrent_translators();
std::span<const Translator> region_translators();

/// Throws if there is no such operation.
const Translator& translator_of(int32_t code);

/// The input slots of the form that the operands fit. Throws if there is none.
std::vector<Slot> match_signature(const Definition& model, const Operation& operation);

}  // namespace lamina::nnapi
