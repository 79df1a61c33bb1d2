#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "cpu/chain/chain.h"
#include "cpu/chain/method.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Builds a chain from layers, with conversions wherever an op wants another format.
class Assembler {
 public:
  /// Names a tensor of the chain.
  using Value = size_t;
  static constexpr Value kNoValue = SIZE_MAX;

  struct Layer {
    const Method& method;
    KernelContext& context;
    size_t first_input;  ///< Where the layer's inputs begin among the chain's.
    const FusedEpilogue& epilogue;
    Value input;
    Value second = kNoValue;
    Format wanted = Format::Float;  ///< How its readers take a quantised result.
  };

  explicit Assembler(InstructionSet set) : set_(set), chain_(std::make_unique<Chain>()) {}

  /// `index` is its place in `RunContext::inputs`.
  Value add_input(const TensorInfo& info, size_t index);
  Value add_layer(const Layer& layer);
  /// That of the op which computes a layer's `value`.
  std::string_view shortcut(Value value) const;
  /// The last layers give the outputs. A float chain flushes denormals unless it has an epsilon.
  std::unique_ptr<Workload> finish(size_t outputs, size_t threads, bool has_epsilon);

 private:
  struct Form {
    Format format;
    size_t tensor;
  };
  struct Entry {
    TensorInfo info;
    std::vector<Form> forms;  // The first is the one that was computed.
  };

  size_t tensor_in(Value value, Format format);
  size_t add_pass(const TensorInfo& info, Format format, size_t input, std::unique_ptr<ChainOp> op);

  InstructionSet set_;
  std::unique_ptr<Chain> chain_;
  std::vector<Entry> values_;
};

/// The workload of one convolution, fully connected layer or product with a single matrix.
std::unique_ptr<Workload> make_filter(KernelContext& context, InstructionSet set);

}  // namespace lamina::cpu
