#include "lamina/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "api/make_engine.h"
#include "core/float_mode.h"
#include "core/strings.h"
#include "diagnosis/compare_stage.h"
#include "diagnosis/difference.h"
#include "lamina/error.h"
#include "lamina/units.h"
#include "runtime/interpreter.h"

namespace lamina {
namespace {

Options reference_options(const Options& options, const std::string& against, size_t threads) {
  Options reference{.backends = {against, "CpuRef"},
                    .threads = static_cast<int>(threads),
                    .simplify = false,
                    .limits = options.limits};
  for (const BackendOptions& given : options.backend_options) {
    if (given.backend == against) reference.backend_options.push_back(given);
  }
  return reference;
}

/// The options for the reference alone are no business of the plan under test.
Options subject_options(Options options, const std::string& against) {
  if (std::ranges::find(options.backends, against) == options.backends.end()) {
    std::erase_if(options.backend_options,
                  [&](const BackendOptions& given) { return given.backend == against; });
  }
  return options;
}

/// The caller's data under the model's descriptions, and then the initial state.
std::vector<Tensor> program_inputs(const Engine& engine, const std::vector<Tensor>& given) {
  if (given.size() != engine.inputs().size()) {
    throw InvalidArgument(fmt::format("the model takes {}, but {} were given",
                                      plural(engine.inputs().size(), "input"), given.size()));
  }
  std::vector<Tensor> inputs;
  for (size_t index = 0; index < given.size(); ++index)
    inputs.push_back(engine.checked_input(index, given[index]));
  inputs.insert(inputs.end(), engine.initial_state().begin(), engine.initial_state().end());
  return inputs;
}

HeldOutputs run(Engine& engine, const std::vector<Tensor>& inputs, const RunOptions& options,
                Interpreter::StageObserver observer = {}) {
  Interpreter interpreter(engine, std::move(observer));
  Frame frame;
  HeldOutputs outputs;
  interpreter.begin_run(options);
  interpreter.run(engine.main(), frame, program_inputs(engine, inputs), outputs);
  return outputs;
}

RunOptions whole_run(const CompareOptions& how, std::string_view task, size_t layers) {
  RunOptions options{.timeout_seconds = how.timeout_seconds};
  if (!how.progress) return options;
  options.observer = [&how, task, layers, done = size_t{0}](const WorkloadRun& step) mutable {
    done += step.workload.layers.size();
    how.progress(task, std::min(done, layers), layers);
  };
  return options;
}

struct Stage {
  std::shared_ptr<const Plan> plan;
  std::vector<Tensor> inputs;
};

}  // namespace

PlanComparison compare(const Graph& graph, const Options& options,
                       const std::vector<Tensor>& inputs, const CompareOptions& how) {
  if (how.tolerance && !(*how.tolerance >= 0))
    throw InvalidArgument(fmt::format("the tolerance is {}; it must be 0 or more", *how.tolerance));
  const auto subject = make_engine(graph, subject_options(options, how.against), true);
  const auto reference = make_engine(
      graph, reference_options(options, how.against, subject->context().threads), false);
  // Otherwise CpuRef would stand in for all of it, unnoticed.
  if (const ListedBackend& against = reference->context().backends[0]; !against.backend)
    throw BackendError(against.unavailable_because);

  const ScopedFloatMode mode;
  std::vector<Stage> stages;
  std::set<const Plan*> seen;
  const auto keep = [&](const std::shared_ptr<const Plan>& plan, std::span<const Tensor> given) {
    if (!seen.insert(plan.get()).second) return;
    stages.push_back({plan, {}});
    for (const Tensor& input : given) stages.back().inputs.push_back(input.clone());
  };
  const size_t layers = graph.nodes().size();
  const HeldOutputs found = run(*subject, inputs, whole_run(how, "running the plan", layers), keep);

  PlanComparison comparison;
  for (const auto& [plan, given] : stages) {
    for (WorkloadComparison& workload : compare_stage(*plan, given, reference->context(), how)) {
      if (!comparison.first_divergence) comparison.first_divergence = workload.diverging_layer;
      if (!comparison.first_non_finite) comparison.first_non_finite = workload.non_finite_layer;
      comparison.workloads.push_back(std::move(workload));
    }
  }
  const HeldOutputs expected =
      run(*reference, inputs, whole_run(how, "running the model as written", layers));
  for (size_t index = 0; index < subject->outputs().size(); ++index) {
    comparison.outputs.push_back({subject->outputs()[index].name,
                                  error_between(found.tensors[index], expected.tensors[index])});
  }
  return comparison;
}

std::string verdict(const PlanComparison& comparison) {
  const std::vector<WorkloadComparison>& workloads = comparison.workloads;
  if (comparison.passed()) return plural(workloads.size(), "workload") + ", all within tolerance";
  std::vector<std::string> findings;
  if (comparison.first_divergence) {
    const WorkloadComparison& first = *std::ranges::find(workloads, comparison.first_divergence,
                                                         &WorkloadComparison::diverging_layer);
    findings.push_back(fmt::format(
        "the first divergence is at {}, in {}'s kernel {}{}", quote(*comparison.first_divergence),
        printable(first.workload.backend), printable(first.workload.kernel),
        first.only_when_fused ? ", whose layers are right when not fused" : ""));
  }
  if (comparison.first_non_finite)
    findings.push_back("the first NaN or infinity is at " + quote(*comparison.first_non_finite));
  return join(findings, "; ");
}

}  // namespace lamina
