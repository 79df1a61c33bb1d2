#include "lamina/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <chrono>
#include "api/make_model.h"
#include "core/api_call.h"
#include "core/strings.h"
#include "diagnosis/compare_steps.h"
#include "diagnosis/difference.h"
#include "lamina/error.h"
#include "lamina/layers.h"
#include "lamina/units.h"
#include "runtime/plan_runner.h"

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
std::vector<Tensor> block_inputs(const ModelImpl& model, const std::vector<Tensor>& given) {
  if (model.cache().capacity > 0)
    throw InvalidArgument(
        "compare needs the cache among the inputs; load the model without kv_cache");
  if (given.size() != model.inputs().size()) {
    throw InvalidArgument(fmt::format("the model takes {}, but {} were given",
                                      plural(model.inputs().size(), "input"), given.size()));
  }
  std::vector<Tensor> inputs;
  for (size_t index = 0; index < given.size(); ++index)
    inputs.push_back(model.checked_input(index, given[index]));
  inputs.insert(inputs.end(), model.initial_state().begin(), model.initial_state().end());
  return inputs;
}

HeldOutputs run(ModelImpl& model, const std::vector<Tensor>& inputs, const CompareOptions& how,
                std::string_view task, size_t layers, PlanRunner::PlanObserver observer = {}) {
  size_t done = 0;
  const RunOptions options{.observer = [&](const WorkloadRun& step) {
    done += step.workload.layers.size();
    how.progress(task, std::min(done, layers), layers);
  }};
  PlanRunner runner(model, std::move(observer));
  Frame frame;
  HeldOutputs outputs;
  runner.begin_run(options);
  const std::vector<Tensor> tensors = block_inputs(model, inputs);
  std::vector<Argument> arguments;
  for (const Tensor& tensor : tensors) arguments.push_back({&tensor.info(), tensor.data()});
  runner.run_to_end(model.main(), frame, arguments, outputs);
  return outputs;
}

/// Passes progress on, also from within a long layer, and ends the comparison at its deadline.
class Timekeeper {
 public:
  explicit Timekeeper(const CompareOptions& how) : how_(how) {}

  void operator()(std::string_view task, size_t done, size_t total) {
    std::tie(task_, done_, total_) = std::tuple(task, done, total);
    (*this)();
  }

  void operator()() const {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
    if (how_.timeout_seconds > 0 && elapsed.count() > how_.timeout_seconds) {
      throw Cancelled(
          fmt::format("the comparison took longer than {} seconds", how_.timeout_seconds));
    }
    if (how_.progress) how_.progress(task_, done_, total_);
  }

 private:
  const CompareOptions& how_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::string_view task_ = "planning";
  size_t done_ = 0;
  size_t total_ = 1;
};

/// A value that lies between two steps may go either way, and later layers magnify that.
constexpr double kAfterAStep = 0.1;

/// What the layers of a run's plans allow its outputs to be off by.
double output_tolerance(const Graph& graph, const CompareOptions& how) {
  constexpr double kBuildUp = 10;
  double tolerance = 0;
  for (const Node& node : graph.nodes()) {
    if (node.layer.is<Quantize>()) tolerance = std::max(tolerance, kAfterAStep);
    for (const TensorId output : node.outputs) {
      const double own = default_tolerance(graph.info(output).type);
      if (own > 0) tolerance = std::max(tolerance, kBuildUp * how.tolerance.value_or(own));
    }
  }
  return tolerance;
}

struct SubjectRun {
  HeldOutputs outputs;
  double tolerance = 0;
};

/// Runs the plan whole, and then each of its workloads beside the reference.
SubjectRun run_subject(ModelImpl& subject, const std::vector<Tensor>& inputs, size_t layers,
                       const PlanContext& reference, const CompareOptions& how,
                       std::vector<WorkloadComparison>& workloads) {
  const MemoryBudget memory = subject.context().memory.remainder();
  std::vector<std::pair<std::shared_ptr<const Plan>, std::vector<Tensor>>> blocks;
  std::set<const Plan*> seen;
  const auto keep = [&](const std::shared_ptr<const Plan>& plan, Arguments given) {
    if (!seen.insert(plan.get()).second) return;
    const MemoryScope scope(&memory);
    blocks.push_back({plan, {}});
    for (const Argument& input : given) blocks.back().second.push_back(input.tensor().clone());
  };
  SubjectRun result{run(subject, inputs, how, "running the plan", layers, keep)};
  const MemoryScope scope(&memory);
  for (const auto& [plan, given] : blocks) {
    const std::shared_ptr<const Description> description = describe(*plan, subject.context());
    std::ranges::move(compare_steps(*description, plan->works, given, reference, how),
                      std::back_inserter(workloads));
    result.tolerance = std::max(result.tolerance, output_tolerance(description->graph, how));
    for (const StepRecord& step : description->steps) {
      if (rounding_of(step.backend->capabilities()) != Rounding::Lamina)
        result.tolerance = std::max(result.tolerance, kAfterAStep);
    }
  }
  return result;
}

OutputComparison compare_output(std::string name, const Tensor& found, const Tensor& expected,
                                double tolerance) {
  const double error = error_between(found, expected);
  const bool is_real = is_float(expected.type()) || expected.info().is_quantized();
  return {std::move(name), error,
          is_real ? error <= tolerance : share_that_differs(found, expected) <= kShareOfLabels};
}

PlanComparison compare_plans(const Graph& graph, const Options& options,
                             const std::vector<Tensor>& inputs, const CompareOptions& how) {
  auto subject = make_model(graph, subject_options(options, how.against), true);
  const auto reference =
      make_model(graph, reference_options(options, how.against, subject->context().threads), false);
  // Otherwise CpuRef would stand in for all of it, unnoticed.
  if (const ListedBackend& against = reference->context().backends[0]; !against.backend)
    throw BackendError(against.unavailable_because);

  PlanComparison comparison;
  const size_t layers = graph.nodes().size();
  const SubjectRun found =
      run_subject(*subject, inputs, layers, reference->context(), how, comparison.workloads);
  subject.reset();  // The two never hold their memory at once.
  const HeldOutputs expected = run(*reference, inputs, how, "running the model as written", layers);

  const double tolerance = std::max(found.tolerance, output_tolerance(graph, how));
  bool outputs_are_finite = true;
  for (size_t index = 0; index < reference->outputs().size(); ++index) {
    const Tensor output = found.outputs[index].tensor();
    outputs_are_finite &= finiteness(output) == Finiteness::Finite;
    const OutputComparison& compared = comparison.outputs.emplace_back(compare_output(
        reference->outputs()[index].name, output, expected[index].tensor(), tolerance));
    if (!compared.is_within_tolerance && !comparison.first_wrong_output)
      comparison.first_wrong_output = compared.name;
  }
  for (WorkloadComparison& workload : comparison.workloads) {
    if (outputs_are_finite) workload.non_finite_layer.reset();
    if (!comparison.first_divergence) comparison.first_divergence = workload.diverging_layer;
    if (!comparison.first_non_finite) comparison.first_non_finite = workload.non_finite_layer;
  }
  return comparison;
}

}  // namespace

PlanComparison compare(const Graph& graph, const Options& options,
                       const std::vector<Tensor>& inputs, const CompareOptions& how) {
  if (how.tolerance && !(*how.tolerance >= 0))
    throw InvalidArgument(fmt::format("the tolerance is {}; it must be 0 or more", *how.tolerance));
  return api_call("comparing", [&] {
    Timekeeper timekeeper(how);
    const Watch watch(timekeeper);
    CompareOptions timed = how;
    timed.progress = std::ref(timekeeper);
    return compare_plans(graph, options, inputs, timed);
  });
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
        first.only_when_fused ? ", and that layer is right when not fused" : ""));
  }
  if (comparison.first_non_finite)
    findings.push_back("the first NaN or infinity is at " + quote(*comparison.first_non_finite));
  if (comparison.first_wrong_output) {
    findings.push_back(fmt::format(
        "output {} is out of tolerance{}", quote(*comparison.first_wrong_output),
        findings.empty() ? ", though no workload is: small errors grow on the way to it" : ""));
  }
  return join(findings, "; ");
}

}  // namespace lamina
