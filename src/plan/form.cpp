#include "plan/form.h"

#include <algorithm>
#include <atomic>

#include "core/out_of_memory.h"
#include "graph/nodes.h"
#include "plan/planner.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

constexpr size_t kMostReplannerBytes = size_t{16} << 20U;
constexpr size_t kMostReplanners = 32;
/// However large they are. A decoder takes turns with a prompt and a token.
constexpr size_t kFewestReplanners = 2;
constexpr size_t kReplannersTried = 2;

std::atomic<uint64_t> next_form_id{0};

bool wants_whole_model(const PlanContext& context) {
  return std::ranges::any_of(context.backends, [](const ListedBackend& listed) {
    return listed.backend &&
           has_matching_capability(listed.backend->capabilities(), {"AllOrNothing", true});
  });
}

const Node* first_of_unknown_rank(const Graph& graph) {
  const auto found = std::ranges::find_if(
      graph.nodes(), [&](const Node& node) { return !are_ranked(graph, node.outputs); });
  return found != graph.nodes().end() ? &*found : nullptr;
}

/// Translating a slice early leaves its bounds to the run, for example.
void drop_unawaited(std::vector<size_t>& deciding_inputs, const Graph& graph) {
  std::vector<bool> is_awaited(graph.tensor_count());
  for (const Node& node : graph.nodes()) {
    for (const TensorId tensor : awaited_values(graph, node)) is_awaited[index_of(tensor)] = true;
  }
  std::erase_if(deciding_inputs,
                [&](size_t input) { return !is_awaited[index_of(graph.inputs()[input].tensor)]; });
}

}  // namespace

Form::Form(std::shared_ptr<const Graph> source, const Role& role, InputPattern pattern,
           const PlanContext& context)
    : id_(next_form_id++), source_(std::move(source)), role_(role), pattern_(std::move(pattern)) {
  const PlanningScope scope(context);
  if (pattern_.is_static() && role.deciding_inputs.empty()) {
    only_plan_ = finished(plan_alone(*source_, role, pattern_.inputs(), {}, context));
    source_.reset();
    return;
  }
  if (!context.simplify) return;
  try {
    // A routine cannot start again halfway, so its blocks are left to make their own assumptions.
    if (!try_names(DimNames::Trust::Assumptions, context) &&
        !try_names(DimNames::Trust::OnlyProofs, context))
      obstacle_ = "where it has to stop for its own values is not known before its shapes are";
  } catch (const InvalidModel& error) {
    obstacle_ = error.what();
  }
}

bool Form::try_names(DimNames::Trust trust, const PlanContext& context) {
  Graph graph = *source_;
  DimNames names(graph, trust);
  ConstantFolder folder(context);
  bind_block(graph, role_, pattern_.inputs(), folder, context);
  if (needs_cutting(graph, role_.deciding_inputs, context)) {
    if (names.has_assumed()) return false;
    if (role_.standing.is_whole_model && wants_whole_model(context)) {
      obstacle_ =
          "a backend wants all of the model or none, and the shapes may decide its branches";
    } else {
      only_plan_ = finished(plan_routine(graph, role_, folder, context));
    }
    return true;
  }
  if (const Node* node = first_of_unknown_rank(graph)) {
    obstacle_ =
        "the rank of the result of " + describe(*node) + " is not known before the shapes are";
    return names.may_assume();
  }
  const std::optional<std::string> left_alone =
      simplify(graph, Rewrites::All, folder, context.limits);
  simplified_.emplace(graph, names, source_->outputs().size());
  simplified_->derived_constants = folder.take_results();
  if (left_alone) simplified_->unfinished = "simplifying " + *left_alone + " needs its extents";
  // A shape that breaks an assumption is planned from the source, which still waits for them all.
  if (!names.has_assumed()) drop_unawaited(role_.deciding_inputs, graph);
  return true;
}

std::shared_ptr<const Plan> Form::plan(Arguments arguments, const PlanContext& context) {
  const PlanningScope scope(context);
  std::vector<BoundInput> inputs;
  inputs.reserve(arguments.size());
  for (const Argument& argument : arguments) inputs.push_back({*argument.info});
  for (const size_t input : role_.deciding_inputs)
    inputs[input].value = ConstantData(arguments[input].tensor());

  std::optional<Plan> plan;
  std::string obstacle = obstacle_;
  if (simplified_) plan = replan(inputs, context);
  try {
    if (simplified_ && !plan) plan = plan_simplified(inputs, context);
  } catch (const InvalidModel& misfit) {
    obstacle = std::string("these shapes are unlike the others: ") + misfit.what();
  }
  if (plan && !plan->blockers.empty())
    obstacle = "no backend accepts some of its simplified layers";
  if (!plan || !plan->blockers.empty())
    plan = plan_alone(*source_, role_, inputs, obstacle, context);
  plan->deciding_inputs = role_.deciding_inputs;
  return finished(std::move(*plan));
}

std::shared_ptr<const Plan> Form::finished(Plan plan) const {
  const size_t written = source_->nodes().size();
  plan.layers = std::max(plan.layers, written) - (role_.is_counted && !plan.routine ? written : 0);
  return std::make_shared<const Plan>(std::move(plan));
}

std::optional<Plan> Form::replan(std::span<const BoundInput> inputs, const PlanContext& context) {
  Replanners tried;
  std::optional<Plan> plan;
  while (!plan && tried.size() < kReplannersTried) {
    Replanners next = borrow(inputs);
    if (next.empty()) break;
    try {
      plan = next.front().plan(inputs, context);
      tried.splice(tried.begin(), next);
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception&) {
      // Planning afresh either copes or says what is wrong. This one may be half changed.
      rethrow_if_out_of_memory();
      next.front().reset();
      tried.splice(tried.begin(), next);
    }
  }
  give_back(tried);
  return plan;
}

Plan Form::plan_simplified(std::span<const BoundInput> inputs, const PlanContext& context) {
  Graph graph = simplified_->graph;
  ConstantFolder folder(context);
  auto tape = std::make_shared<const Tape>(graph, *simplified_, inputs, folder, context);
  const std::string& unfinished =
      simplified_->unfinished.empty() ? tape->unfinished() : simplified_->unfinished;
  if (!unfinished.empty()) {
    simplify(graph, Rewrites::All, folder, context.limits);
    return plan_graph(std::move(graph), role_, unfinished, folder, Reuse::None, context);
  }
  Plan plan = plan_graph(std::move(graph), role_, {}, folder, Reuse::ByTape, context);
  if (plan.blockers.empty() && Replanner::can_follow(*plan.description)) {
    Replanners fresh;
    fresh.emplace_back(plan, std::move(tape), inputs);
    give_back(fresh);
  }
  return plan;
}

Form::Replanners Form::borrow(std::span<const BoundInput> inputs) {
  const Likeness wanted = Likeness::of(inputs);
  const auto distance = [&](const Replanner& replanner) {
    return replanner.likeness().distance(wanted);
  };
  Replanners borrowed;
  const std::scoped_lock lock(mutex_);
  const auto nearest = std::ranges::min_element(idle_, {}, distance);
  if (nearest != idle_.end() && distance(*nearest) != Likeness::kUnlike)
    borrowed.splice(borrowed.begin(), idle_, nearest);
  return borrowed;
}

void Form::give_back(Replanners& replanners) {
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), replanners);
  if (idle_.empty()) return;
  const size_t most =
      std::clamp(kMostReplannerBytes / idle_.front().bytes(), kFewestReplanners, kMostReplanners);
  // The caller destroys them, after the lock is released.
  while (idle_.size() > most) replanners.splice(replanners.begin(), idle_, std::prev(idle_.end()));
}

}  // namespace lamina
