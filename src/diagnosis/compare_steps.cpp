#include "diagnosis/compare_steps.h"

#include <algorithm>

#include <unordered_set>
#include "core/errors.h"
#include "diagnosis/difference.h"
#include "diagnosis/stepper.h"
#include "graph/nodes.h"
#include "lamina/error.h"
#include "plan/assign.h"
#include "plan/reporting.h"

namespace lamina {
namespace {

class StepComparer {
 public:
  StepComparer(const Description& plan, const PlanContext& reference, const CompareOptions& how)
      : plan_(plan),
        graph_(plan.graph),
        reference_(reference),
        how_(how),
        stepper_(graph_, reference.threads),
        last_use_(graph_.tensor_count()) {
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      for_each_tensor(step, [&](TensorId tensor) { last_use_[index_of(tensor)] = step; });
    }
  }

  std::vector<WorkloadComparison> compare(std::span<const Work> works,
                                          std::span<const Tensor> inputs) {
    for (size_t index = 0; index < inputs.size(); ++index)
      expected_[graph_.inputs()[index].tensor] = inputs[index];
    accumulated_ = expected_;

    std::vector<WorkloadComparison> results;
    for (size_t index = 0; index < works.size(); ++index) {
      how_.progress("comparing workloads", index, works.size());
      StepRecord step = plan_.steps[index];
      std::ranges::sort(step.nodes);
      for (const size_t node : step.nodes) run_reference(graph_.nodes()[node]);
      const WorkloadReport report = report_workload(plan_, index);
      try {
        results.push_back(compare_step(step, works[index].workload.get(), report));
      } catch (const Error&) {
        rethrow_with_context(describe_layer(report.layers[0], report.type));
      }
      for_each_tensor(index, [&](TensorId tensor) {
        if (last_use_[index_of(tensor)] != index) return;
        expected_.erase(tensor);
        accumulated_.erase(tensor);
      });
    }
    return results;
  }

 private:
  /// Those that a step's layers read or write.
  template <class Visit>
  void for_each_tensor(size_t step, const Visit& visit) const {
    for (const size_t index : plan_.steps[step].nodes) {
      const Node& node = graph_.nodes()[index];
      for (const TensorId input : node.inputs) {
        if (input != kAbsent) visit(input);
      }
      std::ranges::for_each(node.outputs, visit);
    }
  }

  void run_reference(const Node& node) {
    Placement placement;
    place(placement, graph_, node, reference_);
    try {
      if (placement.backend == nullptr)
        throw UnsupportedModel("no reference: " + placement.refusals[0].refusals[0].text);
      store(expected_, node.outputs, stepper_.run_alone(*placement.backend, node, expected_));
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
  }

  WorkloadComparison compare_step(const StepRecord& step, const Workload* workload,
                                  const WorkloadReport& report) {
    const auto own = stepper_.run(workload, step.inputs, step.outputs, expected_);
    const auto chained = stepper_.run(workload, step.inputs, step.outputs, accumulated_);
    store(accumulated_, step.outputs, chained);
    WorkloadComparison result{.workload = report,
                              .own_error = largest_error(step.outputs, own),
                              .accumulated_error = largest_error(step.outputs, chained),
                              .tolerance = tolerance_for(step.nodes, step.outputs)};
    if (result.own_error > result.tolerance.value_or(0)) {
      result.diverging_layer = first_wrong_layer(step);
      result.only_when_fused = !result.diverging_layer && result.tolerance && step.nodes.size() > 1;
      if (!result.diverging_layer && result.tolerance) result.diverging_layer = report.layers[0];
    }
    if (arises(chained, step.nodes, accumulated_)) {
      result.non_finite_layer =
          first_non_finite_layer(step).value_or(result.diverging_layer.value_or(report.layers[0]));
    }
    return result;
  }

  double largest_error(std::span<const TensorId> ids, std::span<const Tensor> found) const {
    double error = 0;
    for (size_t index = 0; index < ids.size(); ++index)
      error = std::max(error, error_between(found[index], expected_.at(ids[index])));
    return error;
  }

  /// That of the coarsest float type that the layers compute.
  std::optional<double> tolerance_for(std::span<const size_t> nodes,
                                      std::span<const TensorId> outputs) const {
    double coarsest = 0;
    for (const size_t node : nodes) {
      for (const TensorId output : graph_.nodes()[node].outputs)
        coarsest = std::max(coarsest, default_tolerance(graph_.info(output).type));
    }
    if (coarsest == 0) return 0;
    const auto is_discrete = [&](TensorId id) { return !is_float(graph_.info(id).type); };
    if (nodes.size() > 1 && std::ranges::any_of(outputs, is_discrete)) return std::nullopt;
    return how_.tolerance.value_or(coarsest);
  }

  std::optional<std::string> first_wrong_layer(const StepRecord& step) {
    for (const size_t index : step.nodes) {
      const Node& node = graph_.nodes()[index];
      const std::vector<Tensor> found = stepper_.run_alone(*step.backend, node, expected_);
      if (largest_error(node.outputs, found) > tolerance_for({&index, 1}, node.outputs))
        return node.name;
    }
    return std::nullopt;
  }

  /// Whether `results` have a NaN or an infinity, other than the -inf of a mask that the nodes
  /// were given.
  bool arises(std::span<const Tensor> results, std::span<const size_t> nodes,
              const Values& values) const {
    Finiteness worst = Finiteness::Finite;
    for (const Tensor& result : results) worst = std::max(worst, finiteness(result));
    if (worst != Finiteness::HasMinusInfinity) return worst != Finiteness::Finite;
    std::unordered_set<TensorId> own{kAbsent};
    for (const size_t index : nodes) {
      const Node& node = graph_.nodes()[index];
      for (const TensorId input : node.inputs) {
        if (own.contains(input)) continue;
        const ConstantData& constant = graph_.constant(input);
        if (finiteness(constant ? constant.value() : values.at(input)) != Finiteness::Finite)
          return false;
      }
      own.insert(node.outputs.begin(), node.outputs.end());
    }
    return true;
  }

  std::optional<std::string> first_non_finite_layer(const StepRecord& step) const {
    for (const size_t index : step.nodes) {
      const Node& node = graph_.nodes()[index];
      std::vector<Tensor> results;
      for (const TensorId output : node.outputs) results.push_back(expected_.at(output));
      if (arises(results, {&index, 1}, expected_)) return node.name;
    }
    return std::nullopt;
  }

  const Description& plan_;
  const Graph& graph_;
  const PlanContext& reference_;
  const CompareOptions& how_;
  Stepper stepper_;
  /// For each tensor, the step after which it can go.
  std::vector<size_t> last_use_;
  Values expected_;
  Values accumulated_;
};

}  // namespace

std::vector<WorkloadComparison> compare_steps(const Description& plan, std::span<const Work> works,
                                              std::span<const Tensor> inputs,
                                              const PlanContext& reference,
                                              const CompareOptions& how) {
  return StepComparer(plan, reference, how).compare(works, inputs);
}

}  // namespace lamina
