#pragma once

#include <cstddef>

#include "cpu/simd/code_format.h"
#include "cpu/simd/element_kernels.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

/// For float32 and float64. Null for an operation that floats do not have.
PairKernel float_kernel(InstructionSet set, DataType type, BinaryOperation operation);
PairKernel float_prelu_kernel(InstructionSet set, DataType type);

/// `a * b + c`, rounded twice as two layers would.
using AffineKernel = void (*)(const float* a, const float* b, const float* c, float* to,
                              size_t count);
AffineKernel affine_kernel(InstructionSet set);

/// What is stored, from the centred operands `a` and `b`.
enum class CodeFormula : uint8_t {
  Sum,      ///< a * a_factor + b * b_factor
  Product,  ///< (a * b) * b_factor
  Prelu,    ///< That where a < 0, and elsewhere a * a_factor.
};

/// A formula's value is converted to int32 before it is clamped, so it must stay under this size.
inline constexpr float kLargestCodeResult = 0x1p30F;

/// All three tensors have one type.
struct CodePair {
  CodeFormat a_format;
  CodeFormat b_format;
  CodeFormat output_format;
  float a_factor;
  float b_factor;
};

using CodePairKernel = void (*)(const void* a, const void* b, const CodePair& pair, void* to,
                                size_t count);

/// For quantised elements of one byte or two.
CodePairKernel code_pair_kernel(InstructionSet set, CodeFormula formula, size_t element_bytes);

}  // namespace lamina::cpu
