#include "rewrite/constant_folder.h"

#include <algorithm>

#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/errors.h"
#include "core/float_mode.h"
#include "graph/nodes.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/conversion.h"

#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "layers/fields.h"

namespace lamina {
namespace {

/// Below this, holding a result costs less than holding the means to compute it.
constexpr size_t kSmallestOnDemand = 1024;
/// Bounds the recursion, and the work repeated where chains share a constant.
constexpr int kDeepestOnDemand = 6;
/// A large result that dwarfs its inputs, such as a filled mask, is cheaper to compute in each run
/// than to keep in each plan.
constexpr size_t kLargestInflated = size_t{1} << 16;
constexpr size_t kMostInflation = 16;

size_t output_bytes(const Operation& operation) {
  size_t bytes = 0;
  for (const TensorInfo& output : operation.outputs())
    bytes = saturating_add(bytes, output.bytes());
  return bytes;
}

size_t work_of(const Operation& operation) {
  if (operation.layer().is<Reshape>() || operation.layer().is<Bitcast>()) return 0;
  const double work = operation.work();
  return work < 0x1p63 ? static_cast<size_t>(work) : SIZE_MAX;
}

bool inflates(const Operation& operation) {
  size_t input_bytes = 0;
  for (const auto& input : operation.inputs()) input_bytes += input ? input->bytes() : 0;
  return output_bytes(operation) > std::max(kLargestInflated, kMostInflation * input_bytes);
}

bool never_rounds(UnaryOperation operation) {
  using enum UnaryOperation;
  return operation == Abs || operation == Neg || operation == Sign || operation == Ceil;
}

/// A rounded result could decide a shape, so every way of folding must give the same bits.
bool is_exact_everywhere(const Operation& operation) {
  const Layer& layer = operation.layer();
  const auto* binary = layer.get_if<ElementwiseBinary>();
  const auto* unary = layer.get_if<ElementwiseUnary>();
  const auto holds_floats = [](const std::optional<TensorInfo>& info) {
    return info && is_float(info->type);
  };
  return layer.type().only_moves || layer.is<Dequantize>() || layer.is<Decompress>() ||
         layer.is<Cast>() || layer.is<Comparison>() || layer.is<Select>() ||
         (binary != nullptr && binary->operation <= BinaryOperation::Mul) ||
         (unary != nullptr && never_rounds(unary->operation)) ||
         (layer.type().is_elementwise && std::ranges::none_of(operation.inputs(), holds_floats));
}

/// The node's inputs are constants.
std::vector<Tensor> run_once(const Backend& backend, const Graph& graph, const Node& node,
                             const Operation& operation) {
  Allowance::spend(Allowance::Kind::FoldingWork, work_of(operation));
  const ScopedFloatMode mode;
  WeightCache weights;
  const Step step = backend.build({graph, {&node, 1}, {}, 1, weights}, node);
  std::vector<Tensor> values;
  std::vector<const void*> input_data;
  for (const TensorId input : step.inputs) {
    values.push_back(input == kAbsent ? Tensor() : graph.constant(input).value());
    input_data.push_back(values.back().data());
  }
  if (step.workload->is_view() && size_of(values[0].type()) == size_of(operation.output().type)) {
    return {values[0].viewed_as(operation.output())};
  }

  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  for (const TensorInfo& info : operation.outputs()) {
    output_data.push_back(outputs.emplace_back(Tensor::uninitialized(info)).data());
  }
  if (output_bytes(operation) == 0) return outputs;
  const auto scratch_bytes = static_cast<int64_t>(step.workload->scratch_bytes());
  Tensor scratch = Tensor::uninitialized({{scratch_bytes}, DataType::UInt8});
  ThreadPool pool(1);
  try {
    step.workload->run({input_data, output_data, scratch.bytes().data(), pool});
  } catch (const RunError& error) {
    throw InvalidModel(error.what());
  }
  return outputs;
}

std::vector<Tensor> run_once(const Backend& backend, const Operation& operation,
                             const std::vector<ConstantData>& constants) {
  // This graph's layer is not one of the model's.
  const Allowance own_layer(Allowance::Kind::Layers, 1);
  Graph graph;
  std::vector<TensorId> inputs(constants.size(), kAbsent);
  for (size_t slot = 0; slot < constants.size(); ++slot) {
    if (constants[slot]) inputs[slot] = graph.add_constant(constants[slot]);
  }
  LayerOptions options;
  for (const TensorInfo& info : operation.outputs())
    options.quantization.push_back(info.quantization);
  graph.add_multi(operation.layer(), std::move(inputs), std::move(options));
  return run_once(backend, graph, graph.nodes()[0], operation);
}

std::string folding_key(const Operation& operation, std::span<const ConstantData> inputs,
                        const std::string& (ConstantData::*identify)() const) {
  std::string key = "folded";
  append_key(key, operation.layer());
  for (const ConstantData& input : inputs)
    append_key(key, input ? (input.*identify)() : std::string_view());
  for (const TensorInfo& output : operation.outputs()) append_key(key, output);
  return key;
}

/// The record that a constant holds, or else this new one. The model keeps these, since a chain may
/// go on from one block's plan to the next's.
std::shared_ptr<const Origin> record(WeightCache& cache, const ConstantData& constant,
                                     Origin origin) {
  return cache.get("origin " + constant.key(), [&] { return std::move(origin); });
}

/// `ShapeOf` and `Rank` need no values, only a shape.
bool is_shape_query(const Layer& layer) { return layer.is<ShapeOf>() || layer.is<Rank>(); }

/// Tests false if the shape is not known.
Tensor answer_shape_query(const Graph& graph, const Node& node) {
  const Shape shape = graph.info(node.inputs[0]).shape;
  const auto rank = static_cast<int64_t>(shape.rank());
  if (node.layer.is<Rank>() ? !shape.is_ranked() : !shape.is_static()) return {};
  const Tensor value =
      node.layer.is<Rank>() ? Tensor::of<int64_t>({}, {rank}) : Tensor::of({rank}, shape.extents());
  return value.converted(graph.info(node.outputs[0]).type);
}

}  // namespace

Replacement ConstantFolder::fold(Graph& graph, const Node& node) {
  if (is_shape_query(node.layer)) {
    const Tensor answer = answer_shape_query(graph, node);
    return answer ? Replacement(std::vector{graph.add_constant(answer)}) : std::nullopt;
  }
  const auto is_known = [&](TensorId input) { return input == kAbsent || graph.constant(input); };
  if (!std::ranges::all_of(node.inputs, is_known) || !node.layer.type().is_pure)
    return std::nullopt;
  const Operation operation = graph.operation(node);
  if (inflates(operation) || !context_.reference->accepts(operation)) return std::nullopt;

  Constants inputs;
  inputs.reserve(node.inputs.size());
  for (const TensorId input : node.inputs) {
    inputs.push_back(input == kAbsent ? ConstantData() : graph.constant(input));
  }
  std::vector<TensorId> outputs;
  for (ConstantData& result : compute_or_recall(operation, inputs)) {
    outputs.push_back(graph.add_constant(std::move(result)));
  }
  return outputs;
}

std::optional<std::vector<Tensor>> ConstantFolder::evaluate(const Graph& graph,
                                                            const Node& node) const {
  if (is_shape_query(node.layer)) return {{answer_shape_query(graph, node)}};
  const Operation operation = graph.operation(node);
  if (inflates(operation)) return std::nullopt;
  const bool is_fast = context_.bulk_folder && is_exact_everywhere(operation) &&
                       context_.bulk_folder->accepts(operation);
  return run_once(is_fast ? *context_.bulk_folder : *context_.reference, graph, node, operation);
}

void ConstantFolder::refuse_excess(const Graph& graph) const {
  std::vector<bool> is_folded(graph.tensor_count());
  const auto is_known = [&](TensorId input) {
    return input == kAbsent || graph.constant(input) || is_folded[index_of(input)];
  };
  size_t work = 0;
  for (const Node& node : graph.nodes()) {
    // Quantised weights may be wanted as they are.
    if (!node.layer.type().is_pure || node.layer.is<Dequantize>() ||
        !std::ranges::all_of(node.inputs, is_known) || !are_static(graph, node.outputs))
      continue;
    const Operation operation = graph.operation(node);
    if (inflates(operation)) continue;
    for (const TensorId output : node.outputs) is_folded[index_of(output)] = true;
    try {
      check_work(work = saturating_add(work, work_of(operation)));
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
  }
}

std::shared_ptr<const Origin> ConstantFolder::origin(const ConstantData& constant) const {
  return record(context_.weights, constant, {});
}

ConstantData ConstantFolder::shared(const Tensor& value) {
  std::string key = "shared";
  append_key(key, value.info());
  key.append(static_cast<const char*>(value.data()), value.bytes().size());
  const auto constant = context_.weights.get(key, [&] { return ConstantData(value); });
  results_.push_back(constant);
  return *constant;
}

void ConstantFolder::check_work(size_t work) const {
  if (work <= context_.limits.folding_work) return;
  exceed(fmt::format("with this layer, computing constants takes {} operations", work),
         "folding_work", context_.limits.folding_work);
}

ConstantFolder::Constants ConstantFolder::compute_or_recall(const Operation& operation,
                                                            const Constants& inputs) {
  if (output_bytes(operation) <= kContentKeyedBytes) return compute(operation, inputs);
  const std::string key = folding_key(operation, inputs, &ConstantData::key);
  const auto results = context_.weights.get(key, [&] { return compute(operation, inputs); });
  results_.push_back(results);
  return *results;
}

ConstantFolder::Constants ConstantFolder::compute(const Operation& operation,
                                                  const Constants& inputs) {
  promised_work_ = saturating_add(promised_work_, work_of(operation));
  check_work(promised_work_);
  const bool large = output_bytes(operation) >= kSmallestOnDemand;
  const bool in_bulk = large && context_.bulk_folder && is_exact_everywhere(operation) &&
                       context_.bulk_folder->accepts(operation);
  const std::shared_ptr<const Backend>& backend =
      in_bulk ? context_.bulk_folder : context_.reference;

  int depth = 1;
  for (const ConstantData& input : inputs) {
    if (large && input) depth = std::max(depth, origin(input)->depth + 1);
  }
  if (large && depth <= kDeepestOnDemand && operation.outputs().size() == 1) {
    const auto held = std::make_shared<std::shared_ptr<const Origin>>();
    const auto recipe = std::make_shared<const std::pair<Operation, Constants>>(operation, inputs);
    const auto produce = [backend, recipe, held] {
      return run_once(*backend, recipe->first, recipe->second)[0];
    };
    const auto identify = [recipe] {
      return folding_key(recipe->first, recipe->second, &ConstantData::fingerprint);
    };
    ConstantData result(operation.output(), {.produce = produce, .identify = identify});
    *held = record(context_.weights, result, {depth, operation.layer(), inputs});
    return {std::move(result)};
  }
  Constants results;
  for (const Tensor& value : run_once(*backend, operation, inputs)) results.emplace_back(value);
  return results;
}

}  // namespace lamina
