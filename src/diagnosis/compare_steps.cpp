#include "diagnosis/compare_steps.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "api/builtin_backends.h"
#include "core/errors.h"
#include "diagnosis/cutting.h"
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
      rounding_ = rounding_for(*step.backend);
      for (const size_t node : step.nodes)
        store(expected_, graph_.nodes()[node].outputs, run_reference(node, expected_));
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

  /// Only CpuRef can follow another backend's rule.
  Rounding rounding_for(const Backend& backend) const {
    const Backend& against = *reference_.backends[0].backend;
    const Rounding own = rounding_of(backend.capabilities());
    const Rounding others = rounding_of(against.capabilities());
    if (against.id() == "CpuRef" && others == Rounding::Lamina) return own;
    return own == Rounding::Lamina && others == own ? own : Rounding::WithinOneStep;
  }

  std::vector<Tensor> run_reference(size_t index, const Values& values) {
    const Node& node = graph_.nodes()[index];
    Placement placement;
    place(placement, graph_, node, reference_);
    if (rounding_ == Rounding::FixedPointOnce || rounding_ == Rounding::FixedPointTwice) {
      std::shared_ptr<const Backend>& alike = fixed_point_references_[rounding_];
      const Setting rule{"Rounding", std::string(to_string(rounding_))};
      if (!alike) alike = registry().create("CpuRef", {&rule, 1});
      if (placement.backend != nullptr) placement.backend = alike.get();
    }
    try {
      if (placement.backend == nullptr)
        throw UnsupportedModel("no reference: " + placement.refusals[0].refusals[0].text);
      return stepper_.run_alone(*placement.backend, {&index, 1}, node.outputs, values);
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
  }

  WorkloadComparison compare_step(const StepRecord& step, const Workload* workload,
                                  const WorkloadReport& report) {
    const Backend& backend = *step.backend;
    const auto own = stepper_.run(backend, workload, step.inputs, step.outputs, expected_);
    const auto chained = stepper_.run(backend, workload, step.inputs, step.outputs, accumulated_);
    store(accumulated_, step.outputs, chained);
    WorkloadComparison result{.workload = report,
                              .own_error = largest_error(step.outputs, own),
                              .accumulated_error = largest_error(step.outputs, chained),
                              .tolerance = tolerance_for(step)};
    if (result.own_error > result.tolerance.value_or(0)) find_culprit(step, own, result);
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

  /// That of the coarsest float type that the layers compute; 0 if there is none.
  double float_tolerance(std::span<const size_t> nodes) const {
    double coarsest = 0;
    for (const size_t node : nodes) {
      for (const TensorId output : graph_.nodes()[node].outputs)
        coarsest = std::max(coarsest, default_tolerance(graph_.info(output).type));
    }
    return coarsest > 0 ? how_.tolerance.value_or(coarsest) : 0;
  }

  bool may_be_a_step_off(size_t node) const {
    return lamina::may_be_a_step_off(rounding_, graph_.operation(graph_.nodes()[node]));
  }

  bool has_floats_within(const StepRecord& step) const {
    return step.nodes.size() > 1 && std::ranges::any_of(step.nodes, [&](size_t node) {
             return is_float(graph_.info(graph_.nodes()[node].outputs.at(0)).type);
           });
  }

  std::optional<double> tolerance_for(const StepRecord& step) const {
    const auto is_discrete = [&](TensorId id) { return !is_float(graph_.info(id).type); };
    if (std::ranges::any_of(step.nodes, [&](size_t node) { return may_be_a_step_off(node); }) ||
        (has_floats_within(step) && std::ranges::any_of(step.outputs, is_discrete)))
      return std::nullopt;
    return float_tolerance(step.nodes);
  }

  void find_culprit(const StepRecord& step, std::span<const Tensor> whole,
                    WorkloadComparison& result) {
    // A float that stays within a workload may round otherwise than one that is cut off there.
    const bool has_floats = has_floats_within(step);
    const double tolerance = float_tolerance(step.nodes);
    const auto allows = [&](size_t node, const Tensor& found, const Tensor& right) {
      if (is_float(right.type())) return error_between(found, right) <= tolerance;
      if (!right.info().is_quantized())
        return share_that_differs(found, right) <= (has_floats ? kShareOfLabels : 0);
      return has_floats || may_be_a_step_off(node) ? is_within_a_step(found, right)
                                                   : share_that_differs(found, right) == 0;
    };
    const Standard standard{std::bind_front(&StepComparer::run_reference, this), allows};
    const std::optional<size_t> culprit =
        first_wrong_layer(stepper_, graph_, step, expected_, whole, standard);
    if (!culprit) return;
    const Node& node = graph_.nodes()[*culprit];
    result.diverging_layer = node.name;
    if (step.nodes.size() == 1) return;
    try {
      const auto alone = stepper_.run_alone(*step.backend, {&*culprit, 1}, node.outputs, expected_);
      result.only_when_fused =
          std::ranges::equal(alone, node.outputs, [&](const Tensor& found, TensorId output) {
            return allows(*culprit, found, expected_.at(output));
          });
    } catch (const HandBack&) {  // NOLINT(bugprone-empty-catch): it never runs alone.
    }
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
  std::map<Rounding, std::shared_ptr<const Backend>> fixed_point_references_;
  /// For the step in hand.
  Rounding rounding_ = Rounding::Lamina;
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
