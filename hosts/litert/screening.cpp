#include "screening.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "host_tensor.h"
#include "lamina/text.h"
#include "node_options.h"

namespace lamina::litert {
namespace {

using Reason = std::optional<std::string>;
using Code = schema::BuiltinOperator;

/// These work on things that a delegate cannot reach.
Reason hosts_own(Code code) {
  using enum schema::BuiltinOperator;
  switch (code) {
    case ASSIGN_VARIABLE:
    case CALL_ONCE:
    case READ_VARIABLE:
    case VAR_HANDLE:
      return "the host keeps resource variables, which all its subgraphs share";
    case MULTINOMIAL:
    case RANDOM_STANDARD_NORMAL:
    case RANDOM_UNIFORM:
      return "the host keeps the state of its random numbers";
    case DELEGATE:
      return "another delegate has it";
    default:
      return std::nullopt;
  }
}

Reason tensor_obstacle(const HostGraph& graph, int32_t index, bool is_output) {
  if (index == abi::kNoTensor) return is_output ? Reason("is missing") : std::nullopt;
  const abi::Tensor& tensor = graph.tensor(index);
  if (is_output && (is_constant(tensor) || tensor.storage == abi::Storage::Precomputed))
    return "is a constant to the host";
  // The host may reorder nodes that only a variable connects.
  if (tensor.is_variable != 0 && (is_output || graph.readers(index).size() > 1))
    return "is a variable that other nodes may use";
  return unreadable(tensor);
}

Reason tensors_obstacle(const HostGraph& graph, const HostNode& node) {
  // The host checks only a node's inputs and outputs.
  for (const int32_t index : node.intermediates) {
    if (index != abi::kNoTensor && !graph.has_tensor(index))
      return fmt::format("its intermediate tensor {} does not exist", index);
  }
  for (const auto* list : {&node.inputs, &node.outputs, &node.intermediates}) {
    for (const int32_t index : *list) {
      const Reason reason = tensor_obstacle(graph, index, list == &node.outputs);
      if (!reason) continue;
      if (index == abi::kNoTensor) return "an output " + *reason;
      return fmt::format("tensor {} {}", quote(name_of(graph.context(), index)), *reason);
    }
  }
  return std::nullopt;
}

/// The forms in which the host's kernels depart from the operators' meaning; see docs/tflite.md.
/// A program that worked with them must get the same answers.
Reason known_difference(const HostGraph& graph, const HostNode& node) {
  if (node.inputs.empty() || node.inputs[0] == abi::kNoTensor) return std::nullopt;
  const abi::Tensor& input = graph.tensor(node.inputs[0]);
  const abi::Tensor& output = graph.tensor(node.outputs[0]);
  const auto has = [&](size_t slot) {
    return slot < node.inputs.size() && node.inputs[slot] != abi::kNoTensor;
  };
  const auto is_set = [&](std::string_view name) { return option_of(graph, node, name) != 0; };
  const auto has_other_scale = [&](int32_t index) {
    return index != abi::kNoTensor &&
           (graph.tensor(index).first_scale != output.first_scale ||
            graph.tensor(index).first_zero_point != output.first_zero_point);
  };
  const auto when = [](bool applies, const char* reason) {
    return applies ? Reason(reason) : std::nullopt;
  };
  const bool is_quantized = is_quantized_integer(input);
  constexpr size_t kPeephole = 10;
  constexpr size_t kProjection = 16;
  using enum schema::BuiltinOperator;
  switch (node.code) {
    case MAXIMUM:
    case MINIMUM:
    case STABLEHLO_MAXIMUM:
    case STABLEHLO_MINIMUM:
      return when(is_quantized && std::ranges::any_of(node.inputs, has_other_scale),
                  "its scales differ, and the host compares the stored integers");
    case MATRIX_DIAG:
    case SCATTER_ND:
      return when(output.first_zero_point != 0, "the host fills its gaps with a stored 0");
    case BATCH_MATMUL:
    case FULLY_CONNECTED:
      return when(is_quantized && output.type != input.type && is_quantized_integer(output),
                  "its output has another type, which changes how the host reads its input");
    case DIV:
      return when(is_quantized && type_of(input) == schema::TensorType::UINT8,
                  "the host's uint8 quotients can overflow");
    case NON_MAX_SUPPRESSION_V4:
    case NON_MAX_SUPPRESSION_V5:
      return "the host keeps a box without an area more than once";
    case STRIDED_SLICE:
      return when(is_set("offset"), "with `offset`, the host does not stop at the ends of an axis");
    case RESHAPE:
      return when(has(1) && !is_constant(graph.tensor(node.inputs[1])) &&
                      values(graph.tensor(node.inputs[1]).shape).size() != 1,
                  "its second input is no list of extents, and may have no data");
    case BIDIRECTIONAL_SEQUENCE_LSTM:
    case LSTM:
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return when(!is_set("fused_activation_function") ||
                      (is_quantized && has(kPeephole) && has(kProjection)) ||
                      (is_set("merge_outputs") && !is_set("time_major")),
                  "the host computes this form of LSTM in its own way");
    default:
      return std::nullopt;
  }
}

Reason own_reason(const HostGraph& graph, const HostNode& node) {
  if (Reason reason = hosts_own(node.code)) return reason;
  if (node.outputs.empty()) return "it has no output, and so works by side effects";
  if (Reason reason = unreadable_options(node)) return reason;
  if (Reason reason = tensors_obstacle(graph, node)) return reason;
  return known_difference(graph, node);
}

/// Looks through all that the node calls, however indirectly.
Reason reason_within(const HostGraph& graph, const HostNode& node, Subgraphs& subgraphs) {
  std::vector<int32_t> waiting = subgraphs_of(graph, node);
  std::set<int32_t> seen;
  while (!waiting.empty()) {
    const int32_t index = waiting.back();
    waiting.pop_back();
    if (!seen.insert(index).second) continue;
    const Callee* callee = subgraphs.find(index);
    if (callee == nullptr)
      return fmt::format("the inputs and outputs of subgraph {} cannot be found", index);
    const auto is_variable = [&](int32_t input) {
      return input != abi::kNoTensor && callee->graph.tensor(input).is_variable != 0;
    };
    for (const HostNode& inner : callee->graph.nodes()) {
      Reason reason = own_reason(callee->graph, inner);
      if (!reason && std::ranges::any_of(inner.inputs, is_variable))
        reason = "the host keeps its variables";
      if (reason) return fmt::format("subgraph {} has {}: {}", index, inner.type, *reason);
      std::ranges::copy(subgraphs_of(callee->graph, inner), std::back_inserter(waiting));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> screen(const HostGraph& graph, const HostNode& node,
                                  Subgraphs& subgraphs) {
  const Reason reason = own_reason(graph, node);
  return reason ? reason : reason_within(graph, node, subgraphs);
}

}  // namespace lamina::litert
