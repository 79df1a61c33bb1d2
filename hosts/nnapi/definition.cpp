#include "definition.h"

#include <algorithm>
#include <array>

#include "convert/table.h"
#include "failure.h"
#include "lamina/options.h"

namespace lamina::nnapi {
namespace {

enum class Kind : uint8_t { Scalar, Plain, Scaled, Symmetric, Asymmetric };

struct TypeRule {
  DataType element;
  Kind kind;
};

/// By OperandCode.
constexpr std::array<TypeRule, 16> kTypeRules = {{
    {DataType::Float32, Kind::Scalar},
    {DataType::Int32, Kind::Scalar},
    {DataType::UInt32, Kind::Scalar},
    {DataType::Float32, Kind::Plain},
    {DataType::Int32, Kind::Scaled},
    {DataType::UInt8, Kind::Asymmetric},
    {DataType::Bool, Kind::Scalar},
    {DataType::Int16, Kind::Symmetric},
    {DataType::Float16, Kind::Plain},
    {DataType::Bool, Kind::Plain},
    {DataType::Float16, Kind::Scalar},
    {DataType::Int8, Kind::Plain},
    {DataType::UInt16, Kind::Asymmetric},
    {DataType::Int8, Kind::Symmetric},
    {DataType::Int8, Kind::Asymmetric},
    {DataType::UInt32, Kind::Scalar},
}};

bool keeps_rule(const TypeRule& rule, float scale, int32_t zero_point) {
  if (rule.kind == Kind::Asymmetric) {
    const IntegerRange range = range_of(rule.element);
    return scale > 0 && zero_point >= range.min && zero_point <= range.max;
  }
  if (zero_point != 0) return false;
  if (rule.kind == Kind::Symmetric) return scale > 0;
  return rule.kind == Kind::Scaled ? scale >= 0 : scale == 0;
}

void check_size(const TensorInfo& info) {
  if (info.shape.is_static() && info.bytes() > UINT32_MAX) {
    invalid("an operand of {} has more than 2^32 - 1 bytes", to_string(info));
  }
}

bool is_computed(const Operand& operand) {
  return operand.lifetime == Lifetime::Temporary || operand.lifetime == Lifetime::Output;
}

void check_operands(const Definition& model) {
  std::vector<size_t> writes(model.operands.size());
  for (const Operation& operation : model.operations) {
    for (const uint32_t output : operation.outputs) ++writes[output];
  }
  for (size_t index = 0; index < writes.size(); ++index) {
    const Operand& operand = model.operands[index];
    const size_t expected = is_computed(operand) ? 1 : 0;
    if (writes[index] != expected) {
      invalid("operand {} is written {} times instead of {}", index, writes[index], expected);
    }
    if (operand.type.code == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL &&
        !operand.type.info.is_quantized()) {
      invalid("operand {} has no per-channel scales", index);
    }
  }
}

std::vector<size_t> running_order(const Definition& model) {
  std::vector<std::vector<size_t>> readers(model.operands.size());
  std::vector<size_t> missing(model.operations.size());
  std::vector<size_t> ready;
  for (size_t index = model.operations.size(); index-- > 0;) {
    for (const uint32_t input : model.operations[index].inputs) {
      if (!is_computed(model.operands[input])) continue;
      readers[input].push_back(index);
      ++missing[index];
    }
    if (missing[index] == 0) ready.push_back(index);
  }
  // Depth first keeps a chain's operations together, which lets backends fuse them.
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.back());
    ready.pop_back();
    for (const uint32_t output : model.operations[order.back()].outputs) {
      for (const size_t reader : readers[output]) {
        if (--missing[reader] == 0) ready.push_back(reader);
      }
    }
  }
  require_data(order.size() == model.operations.size(), "the operations form a cycle");
  return order;
}

using Indexes = std::span<const uint32_t>;

void require_alike(const Definition& outer, Indexes given, const Definition& inner, Indexes taken) {
  if (given.size() != taken.size()) {
    invalid("{} operands meet {} of a referenced model", given.size(), taken.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    OperandType(outer.operands[given[i]].type).refine(inner.operands[taken[i]].type);
  }
}

void require_condition(const OperandType& type) {
  require_data(type.code == ANEURALNETWORKS_TENSOR_BOOL8 && type.info.shape.is_compatible_with({1}),
               "a condition is not a TENSOR_BOOL8 of shape [1]");
}

}  // namespace

Shape tensor_shape(const uint32_t* extents, uint32_t rank) {
  if (rank == 0) return Shape::unranked();
  Shape shape;
  for (const int64_t extent : std::span(extents, rank)) {
    shape.push_back(extent == 0 ? kUnknown : extent);
  }
  return shape;
}

Shape merged(const Shape& a, const Shape& b) {
  if (!a.is_compatible_with(b)) invalid("shape {} contradicts {}", to_string(b), to_string(a));
  if (!a.is_ranked()) return b;
  Shape shape = a;
  for (size_t axis = 0; axis < b.rank(); ++axis) shape[axis] = std::max(a[axis], b[axis]);
  return shape;
}

OperandType::OperandType(const ANeuralNetworksOperandType& given)
    : code(given.type), scale(given.scale), zero_point(given.zeroPoint) {
  const TypeRule& rule = at(kTypeRules, code, "operand type");
  require_data((given.dimensionCount == 0) == (given.dimensions == nullptr),
               "an operand's dimensions are at odds with their count");
  require_data(!is_scalar() || given.dimensionCount == 0, "a scalar has dimensions");
  if (!keeps_rule(rule, scale, zero_point)) {
    invalid("operand type {} cannot have scale {} and zero point {}", code, scale, zero_point);
  }
  info.type = rule.element;
  if (!is_scalar()) info.shape = tensor_shape(given.dimensions, given.dimensionCount);
  // A bias's scale follows from the other operands, so TENSOR_INT32 stays plain.
  if (rule.kind >= Kind::Symmetric) info.quantization = {scale, zero_point};
  check_size(info);
}

bool OperandType::is_scalar() const {
  return kTypeRules[static_cast<size_t>(code)].kind == Kind::Scalar;
}

void OperandType::refine(const Shape& shape) {
  const TensorInfo refined = info.with_shape(merged(info.shape, shape));
  check_size(refined);
  info = refined;
}

void OperandType::refine(const OperandType& other) {
  if (code != other.code || scale != other.scale || zero_point != other.zero_point) {
    invalid("{} contradicts {}", to_string(other.info), to_string(info));
  }
  refine(other.info.shape);
}

std::vector<const Definition*> Definition::subgraphs(const Operation& operation) const {
  std::vector<const Definition*> found;
  for (const uint32_t input : operation.inputs) {
    if (operands[input].subgraph) found.push_back(operands[input].subgraph.get());
  }
  return found;
}

bool Definition::may_lose_input(const Operation& operation) const {
  for (size_t slot = 0; slot < operation.inputs.size(); ++slot) {
    const bool is_input = operands[operation.inputs[slot]].lifetime == Lifetime::Input;
    if (is_input && operation.slots[slot].optional) return true;
  }
  return false;
}

void Definition::check_subgraphs(const Operation& operation) const {
  const bool is_loop = operation.translator->code == ANEURALNETWORKS_WHILE;
  const std::vector<const Definition*> inner = subgraphs(operation);
  require_data(inner.size() == 2, "an IF or WHILE does not name two models");
  const Indexes arguments = Indexes(operation.inputs).subspan(is_loop ? 2 : 3);
  for (const Definition* model : inner) {
    require_alike(*this, arguments, *model, model->inputs);
    if (!is_loop) require_alike(*this, operation.outputs, *model, model->outputs);
  }
  if (!is_loop) return require_condition(operands[operation.inputs[0]].type);

  const Definition& condition = *inner[0];
  const Definition& body = *inner[1];
  require_data(condition.outputs.size() == 1, "a loop's condition has several outputs");
  require_condition(condition.operands[condition.outputs[0]].type);
  require_data(
      operation.outputs.size() <= body.outputs.size() && body.outputs.size() <= arguments.size(),
      "a loop's body has fewer outputs than the loop, or more than its inputs");
  require_alike(body, Indexes(body.inputs).first(body.outputs.size()), body, body.outputs);
  require_alike(*this, operation.outputs, body,
                Indexes(body.outputs).first(operation.outputs.size()));
}

void Definition::finish() {
  require_data(!operations.empty(), "the model has no operations");
  require_data(!outputs.empty(), "the model's inputs and outputs are not identified");
  check_operands(*this);
  order = running_order(*this);
  total_operations = operations.size();
  for (const Operation& operation : operations) {
    if (!operation.translator->is_control_flow()) continue;
    check_subgraphs(operation);
    for (const Definition* inner : subgraphs(operation)) {
      has_loop = has_loop || inner->has_loop || operation.translator->code == ANEURALNETWORKS_WHILE;
      depth = std::max(depth, inner->depth + 1);
      total_operations += inner->total_operations;
    }
  }
  if (const Limits limits; depth > limits.subgraph_depth || total_operations > limits.layers) {
    invalid("the model has {} operations, nested {} deep; the limits are {} and {}",
            total_operations, depth, limits.layers, limits.subgraph_depth);
  }
}

}  // namespace lamina::nnapi
