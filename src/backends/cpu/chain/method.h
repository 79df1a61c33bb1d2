#pragma once

#include <memory>
#include <string_view>

#include "cpu/chain/chain.h"
#include "cpu/chain/filter.h"
#include "cpu/chain/fused_epilogue.h"
#include "cpu/chain/op.h"
#include "cpu/chain/tensor.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// What an op is built from.
struct OpRecipe {
  InstructionSet set;
  ChainLayer layer;
  const FusedEpilogue& epilogue;
  Format output;
};

template <Format kFormat>
Format always(const Operation& /*operation*/, InstructionSet /*set*/) {
  return kFormat;
}

/// One way to compute a layer as an op of a chain.
struct Method {
  std::string_view name;
  bool (*suits)(const Operation& operation, InstructionSet set);
  /// Fills in the op's window and costs. The tensor's shape is already there.
  void (*describe)(const Operation& operation, InstructionSet set, ChainTensor& tensor);
  std::unique_ptr<ChainOp> (*make)(const OpRecipe& recipe);
  bool has_epilogue = true;
  /// How it reads quantised inputs; if null, it reads and writes them as they are stored.
  Format (*reads)(const Operation& operation, InstructionSet set) = always<Format::CentredInt16>;
};

extern const Method kCompressed;
extern const Method kDynamic;
extern const Method kQuantizedRows;
extern const Method kStackedDepthwise;
extern const Method kDepthwise;
extern const Method kOverlapAdd;
extern const Method kTransposed;
extern const Method kWinograd;
/// The same, but only where a layer's weights stay small.
extern const Method kLeanWinograd;
extern const Method kLine;
extern const Method kGemm;
/// The same for floats that come from a ReLU, whose zeros it skips if a run has enough of them.
extern const Method kRectifiedGemm;
/// The same in half precision, which needs the file's or the user's permission.
extern const Method kHalfGemm;
extern const Method kQuantizedAdd;
extern const Method kMaxPool;
extern const Method kChannelPad;
extern const Method kActivation;
/// A float layer that is all epilogue, if an epilogue can absorb it.
extern const Method kArithmetic;
extern const Method kTable;
/// It reads the whole of its input, so it can only start a chain.
extern const Method kChannelsLast;

/// The best method for a layer that CpuAcc accepts; null if it cannot be part of a chain.
const Method* method_for(const Operation& operation, InstructionSet set);

/// The format in which `method` reads the layer's inputs.
Format input_format(const Method& method, const Operation& operation, InstructionSet set);

/// A layer's output, with its inputs left to fill in.
ChainTensor describe(const Method& method, const Operation& operation, InstructionSet set,
                     Format output);

/// Cycles for the arithmetic on so many channels: two vector operations a cycle.
inline double vector_cycles(size_t operations, size_t channels, InstructionSet set) {
  return static_cast<double>(operations * divide_rounding_up(channels, float_lanes(set))) / 2;
}

}  // namespace lamina::cpu
