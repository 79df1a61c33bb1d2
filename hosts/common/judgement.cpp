#include "common/judgement.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "lamina/layers/control_flow.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/structural.h"
#include "lamina/text.h"

namespace lamina::hosts {
namespace {

/// CpuRef needs some microseconds for this much, which is what one more partition would cost.
constexpr double kTriflingWork = 1024;

/// Why an importer could not translate a node.
std::string reason_for(const StandIn& unknown) {
  return unknown.reason.empty() ? "Lamina does not know this operator" : unknown.reason;
}

double work_of(const LayerReport& layer) {
  constexpr double kUntold = std::numeric_limits<double>::infinity();
  // A report lists the layers of one turn, but not how many turns there will be.
  if (layer.type == "While") return kUntold;
  if (!layer.operation || layer.operation->layer().is<Reshape>()) return 0;
  return layer.operation->is_static() ? layer.operation->work() : kUntold;
}

std::string refusals_of(const LayerReport& layer) {
  if (const StandIn* unknown =
          layer.operation ? layer.operation->layer().get_if<StandIn>() : nullptr) {
    return reason_for(*unknown);
  }
  std::vector<std::string> texts;
  for (const Support& answer : layer.refusals) {
    if (!answer.supported()) texts.push_back(answer.refusals[0].text);
  }
  return join(texts, "; ");
}

}  // namespace

std::vector<Objection> untranslated(const Graph& main) {
  std::vector<Objection> found;
  std::set<const Graph*> seen;
  for (std::vector<const Graph*> waiting{&main}; !waiting.empty();) {
    const Graph* graph = waiting.back();
    waiting.pop_back();
    if (!seen.insert(graph).second) continue;
    for (const Node& node : graph->nodes()) {
      if (const auto* unknown = node.layer.get_if<StandIn>())
        found.push_back({{node.name}, reason_for(*unknown)});
      if (const auto* choice = node.layer.get_if<If>())
        waiting.insert(waiting.end(), {choice->then_branch.get(), choice->else_branch.get()});
      if (const auto* loop = node.layer.get_if<While>())
        waiting.insert(waiting.end(), {loop->condition.get(), loop->body.get()});
    }
  }
  return found;
}

Options with_last_resort(Options options) {
  if (std::ranges::count(options.backends, "CpuRef") == 0) options.backends.emplace_back("CpuRef");
  return options;
}

std::vector<Objection> objections(const Report& plan, const HostOptions& options) {
  const std::vector<std::string>& listed = options.model.backends;
  const bool wants_reference = listed.front() == "CpuRef";
  const bool allows_reference = std::ranges::count(listed, "CpuRef") != 0;
  std::vector<Objection> found;
  for (const LayerReport& layer : plan.layers) {
    const bool is_on_reference = layer.backend == "CpuRef";
    const bool is_slow = is_on_reference && !wants_reference && work_of(layer) > kTriflingWork;
    if (layer.backend && !is_slow && (allows_reference || !is_on_reference)) continue;
    Objection& objection = found.emplace_back(Objection{{layer.name}, refusals_of(layer)});
    objection.layers.insert(objection.layers.end(), layer.absorbed.begin(), layer.absorbed.end());
    if (is_slow)
      objection.reason =
          fmt::format("{} would be slow on CpuRef: {}", layer.type, objection.reason);
  }
  return found;
}

std::optional<std::string> not_worth_a_boundary(const Report& plan, const HostOptions& options,
                                                double overhead) {
  double work = overhead;
  for (const LayerReport& layer : plan.layers) work += work_of(layer);
  if (work >= options.min_partition_work || !options.fallback) return std::nullopt;
  return fmt::format("its partition would have {:.0f} units of work; min-partition-work is {:.0f}",
                     work, options.min_partition_work);
}

}  // namespace lamina::hosts
