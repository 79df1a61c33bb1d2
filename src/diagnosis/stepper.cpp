#include "diagnosis/stepper.h"

#include <algorithm>

#include "core/float_mode.h"
#include "graph/editor.h"

namespace lamina {

Stepper::Stepper(const Graph& graph, size_t threads)
    : graph_(graph),
      readers_(count_readers(graph)),
      thread_count_(threads),
      threads_(static_cast<int>(threads)) {}

std::vector<Tensor> Stepper::run(const Workload* workload, std::span<const TensorId> inputs,
                                 std::span<const TensorId> outputs, const Values& values) {
  std::vector<Tensor> held;
  std::vector<const void*> sources;
  for (const TensorId id : inputs) {
    Tensor& input = held.emplace_back();
    if (id != kAbsent) input = graph_.constant(id) ? graph_.constant(id).value() : values.at(id);
    sources.push_back(input.data());
  }
  std::vector<Tensor> results;
  std::vector<void*> targets;
  for (const TensorId id : outputs) targets.push_back(results.emplace_back(graph_.info(id)).data());
  if (std::ranges::all_of(results, [](const Tensor& result) { return result.bytes().empty(); }))
    return results;
  if (workload == nullptr) return {Tensor::copy_of(results[0].info(), held[0].bytes())};
  const ScopedFloatMode mode(workload->flushes_denormals() ? FloatMode::Flushing
                                                           : FloatMode::Standard);
  workload->run({sources, targets, scratch_.reserve(workload->scratch_bytes()), threads_});
  return results;
}

std::vector<Tensor> Stepper::run_alone(const Backend& backend, const Node& node,
                                       const Values& values) {
  // An output that nobody reads is wanted here all the same.
  for (const TensorId output : node.outputs) ++readers_[index_of(output)];
  WeightCache weights;
  Values local;
  for (const TensorId input : node.inputs) {
    if (const auto found = values.find(input); found != values.end()) local.insert(*found);
  }
  for (const Step& step : backend.compile({graph_, {&node, 1}, readers_, thread_count_, weights}))
    store(local, step.outputs, run(step.workload.get(), step.inputs, step.outputs, local));
  std::vector<Tensor> results;
  for (const TensorId output : node.outputs) results.push_back(local[output]);
  return results;
}

void store(Values& values, std::span<const TensorId> ids, std::span<const Tensor> tensors) {
  for (size_t index = 0; index < ids.size(); ++index) values[ids[index]] = tensors[index];
}

}  // namespace lamina
