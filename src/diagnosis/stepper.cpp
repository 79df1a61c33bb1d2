#include "diagnosis/stepper.h"

#include <algorithm>
#include <unordered_set>

#include "core/float_mode.h"
#include "graph/editor.h"
#include "sdk/turns.h"

namespace lamina {

Stepper::Stepper(const Graph& graph, size_t threads)
    : graph_(graph), threads_(static_cast<int>(threads)) {}

std::vector<Tensor> Stepper::run(const Backend& backend, const Workload* workload,
                                 std::span<const TensorId> inputs,
                                 std::span<const TensorId> outputs, const Values& values) {
  return run(graph_, backend, workload, inputs, outputs, values);
}

std::vector<Tensor> Stepper::run(const Graph& graph, const Backend& backend,
                                 const Workload* workload, std::span<const TensorId> inputs,
                                 std::span<const TensorId> outputs, const Values& values) {
  std::vector<Tensor> held;
  std::vector<const void*> sources;
  for (const TensorId id : inputs) {
    Tensor& input = held.emplace_back();
    if (id != kAbsent) input = graph.constant(id) ? graph.constant(id).value() : values.at(id);
    sources.push_back(input.data());
  }
  std::vector<Tensor> results;
  std::vector<void*> targets;
  for (const TensorId id : outputs) targets.push_back(results.emplace_back(graph.info(id)).data());
  if (std::ranges::all_of(results, [](const Tensor& result) { return result.bytes().empty(); }))
    return results;
  if (workload == nullptr) return {Tensor::copy_of(results[0].info(), held[0].bytes())};

  const ScopedFloatMode mode(workload->flushes_denormals() ? FloatMode::Flushing
                                                           : FloatMode::Standard);
  std::shared_ptr<DeviceLink>& link = links_[&backend];
  if (!link) link = std::make_shared<DeviceLink>(backend);
  try {
    if (workload->uses_device_memory()) {
      run_on_device(*link, *workload, held, results);
    } else {
      workload->run(
          {sources, targets, scratch_.reserve(workload->scratch_bytes()), threads_, link->enter()});
    }
    link->wait();
  } catch (...) {
    link->abandon();
    throw;
  }
  return results;
}

void Stepper::run_on_device(DeviceLink& link, const Workload& workload,
                            std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  size_t slot = 0;
  std::vector<const void*> sources;
  for (const Tensor& input : inputs) {
    DeviceBuffer* buffer = input ? &link.reserve_in_pool(slot++, input.bytes().size()) : nullptr;
    if (input) link.upload(*buffer, input.data(), input.bytes().size());
    sources.push_back(buffer);
  }
  std::vector<void*> targets;
  for (const Tensor& output : outputs)
    targets.push_back(&link.reserve_in_pool(slot++, output.bytes().size()));
  workload.run(
      {sources, targets, scratch_.reserve(workload.scratch_bytes()), threads_, link.enter()});
  for (size_t index = 0; index < outputs.size(); ++index) {
    link.download(outputs[index].data(), *static_cast<DeviceBuffer*>(targets[index]),
                  outputs[index].bytes().size());
  }
}

std::vector<Tensor> Stepper::run_alone(const Backend& backend, std::span<const size_t> nodes,
                                       std::span<const TensorId> outputs, const Values& values) {
  std::vector<TensorId> inputs;
  std::unordered_set<TensorId> seen{kAbsent};
  for (const size_t index : nodes) {
    const Node& node = graph_.nodes()[index];
    for (const TensorId input : node.inputs) {
      if (seen.insert(input).second && !graph_.constant(input)) inputs.push_back(input);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  const Graph part = GraphEditor::excerpt(graph_, nodes, inputs, outputs);
  Values local;
  for (size_t index = 0; index < inputs.size(); ++index)
    local[part.inputs()[index].tensor] = values.at(inputs[index]);
  const std::vector<uint32_t> readers = count_readers(part);
  last_steps_ = compile_in_turn(backend, {part, part.nodes(), readers, threads_.size(), weights_});
  for (const Step& step : last_steps_)
    store(local, step.outputs,
          run(part, backend, step.workload.get(), step.inputs, step.outputs, local));
  std::vector<Tensor> results;
  for (const Port& port : part.outputs()) results.push_back(local.at(port.tensor));
  return results;
}

void store(Values& values, std::span<const TensorId> ids, std::span<const Tensor> tensors) {
  for (size_t index = 0; index < ids.size(); ++index) values[ids[index]] = tensors[index];
}

}  // namespace lamina
