#pragma once

// A model as its caller described it.

#include <memory>
#include <string>
#include <vector>

#include "NeuralNetworks.h"
#include "lamina/constant_data.h"
#include "lamina/tensor.h"

namespace lamina::nnapi {

struct Definition;
struct Translator;

struct OperandType {
  /// Throws unless the description keeps its type's rules.
  explicit OperandType(const ANeuralNetworksOperandType& given);

  bool is_scalar() const;
  /// Fills in unknown extents. Throws if `shape` contradicts known ones.
  void refine(const Shape& shape);
  /// The same, from a description that must agree in everything else.
  void refine(const OperandType& other);

  int32_t code;
  float scale;
  int32_t zero_point;
  TensorInfo info;
};

/// Zero stands for an unknown extent, and no extents for an unknown rank.
Shape tensor_shape(const uint32_t* extents, uint32_t rank);
/// All that the two say about one tensor. Throws if they disagree.
Shape merged(const Shape& a, const Shape& b);

enum class Lifetime : uint8_t { Temporary, Input, Output, Constant, NoValue, Subgraph };

struct Operand {
  OperandType type;
  Lifetime lifetime = Lifetime::Temporary;
  ConstantData value{};
  std::shared_ptr<const Definition> subgraph{};
};

/// What an operation's signature says about one of its operands.
struct Slot {
  char letter;
  bool optional = false;

  /// Whether conversion reads the operand's value.
  bool is_parameter() const { return letter >= 'a' && letter <= 'z'; }
};

struct Operation {
  const Translator* translator;
  /// "operation 3 (CONV_2D)".
  std::string name;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
  std::vector<Slot> slots{};
};

struct Definition {
  /// Checks the whole, and works out the fields below `outputs`.
  void finish();
  /// Checks an IF or WHILE against the models that it names.
  void check_subgraphs(const Operation& operation) const;
  /// The models that an operation names.
  std::vector<const Definition*> subgraphs(const Operation& operation) const;
  /// Whether an execution may leave out one of the operation's inputs.
  bool may_lose_input(const Operation& operation) const;

  std::vector<Operand> operands;
  std::vector<Operation> operations;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;

  /// The operations, in an order in which they can run.
  std::vector<size_t> order;
  // These three take in the models that IF and WHILE name.
  bool has_loop = false;
  size_t depth = 0;
  size_t total_operations = 0;
};

}  // namespace lamina::nnapi
