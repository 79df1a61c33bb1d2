#include "plan/compile.h"

#include <algorithm>
#include <unordered_set>

#include "core/errors.h"
#include "core/out_of_memory.h"
#include "core/spare_blocks.h"
#include "graph/nodes.h"
#include "lamina/text.h"
#include "plan/assign.h"
#include "plan/boundaries.h"
#include "plan/demands.h"
#include "plan/form.h"
#include "plan/schedule.h"
#include "sdk/turns.h"

namespace lamina {
namespace {

bool is_placed(const Placement& placement) { return placement.backend != nullptr; }

size_t position_of(const Node* node, const Graph& graph) {
  const auto index = static_cast<size_t>(node - graph.nodes().data());
  if (index >= graph.nodes().size()) throw BackendError("a step covers a layer of another graph");
  return index;
}

StepRecord record(const Graph& graph, const Step& step, const Backend& backend) {
  if (!step.workload) throw BackendError(fmt::format("kernel {} made no workload", step.kernel));
  if (step.layers.empty())
    throw BackendError(fmt::format("a step of {} covers no layer", backend.id()));
  StepRecord record{step.inputs,
                    step.outputs,
                    {},
                    &backend,
                    step.kernel,
                    step.precompiled,
                    is_view(graph, step),
                    step.workload->uses_device_memory()};
  for (const Node* node : step.layers) record.nodes.push_back(position_of(node, graph));
  return record;
}

/// What one try at a plan leaves for the next.
struct Attempts {
  /// The next may draw many of the same regions, whose programs must not be made again.
  std::vector<Work> works;
  /// Why a backend failed to compile a layer that no other took as it stood.
  std::exception_ptr failure;
  std::string failed_backend;
};

/// Records a backend's refusal of one of a region's layers, and asks the next backends.
void move_on(const Region& region, std::span<Placement> placements, size_t index,
             const Support& refusals, const PlanContext& context) {
  placements[index].move_on(refusals);
  place(placements[index], region.graph, region.nodes[index], context);
}

/// Takes a failure to compile as the backend's refusal of every layer. Call it from the handler.
void fall_back(const Region& region, std::span<Placement> placements, const std::string& backend,
               const std::exception& failure, Attempts& earlier, const PlanContext& context) {
  const std::string cause = printable(failure.what());
  const Refusal refusal{"compile",
                        "its region",
                        cause,
                        {},
                        fmt::format("{} failed to compile its region: {}", backend, cause)};
  for (size_t index = 0; index < placements.size(); ++index)
    move_on(region, placements, index, {backend, {refusal}}, context);
  if (std::ranges::all_of(placements, is_placed)) return;
  earlier.failure = std::current_exception();
  earlier.failed_backend = backend;
}

/// Returns false if the backend has named no layer of the region.
bool hand_back(const Region& region, std::span<Placement> placements, const std::string& backend,
               const HandBack& request, const PlanContext& context) {
  const std::string reason = printable(request.what());
  const Refusal refusal{
      "compile", "the layer", reason, {}, fmt::format("{} handed it back: {}", backend, reason)};
  const std::unordered_set<const Node*> layers(request.layers.begin(), request.layers.end());
  bool has_any = false;
  for (size_t index = 0; index < placements.size(); ++index) {
    if (!layers.contains(&region.nodes[index])) continue;
    move_on(region, placements, index, {backend, {refusal}}, context);
    has_any = true;
  }
  return has_any;
}

/// Nothing if a region had to move to another backend, so that the regions must be drawn again.
std::optional<std::vector<Work>> compile(Description& plan, Attempts& earlier,
                                         const PlanContext& context) {
  const Graph& graph = plan.graph;
  const std::span<Placement> placements = plan.assignment.placements;
  const std::vector<uint32_t> readers = count_readers(graph);
  std::vector<Work> works;
  plan.steps.clear();
  bool moved = false;
  SpareBlocks spares;
  for (const auto [first, count] : regions_of(placements)) {
    const Backend& backend = *placements[first].backend;
    const Region region{graph, graph.nodes().subspan(first, count), readers, context.threads,
                        context.weights};
    try {
      for (Step& step : compile_in_turn(backend, region)) {
        plan.steps.push_back(record(graph, step, backend));
        works.push_back(work_of(graph, step));
      }
    } catch (const HandBack& request) {
      if (!hand_back(region, placements.subspan(first, count), backend.id(), request, context))
        fall_back(region, placements.subspan(first, count), backend.id(), request, earlier,
                  context);
      moved = true;
    } catch (const Cancelled&) {
      throw;
    } catch (const FileError&) {
      throw;  // The fault is not the backend's.
    } catch (const LimitExceeded&) {
      // Falling back would hide the limit behind a slower plan.
      rethrow_with_context(
          fmt::format("compiling for {} from {} on", backend.id(), describe(region.nodes[0])));
    } catch (const std::exception& failure) {
      rethrow_if_out_of_memory();
      fall_back(region, placements.subspan(first, count), backend.id(), failure, earlier, context);
      moved = true;
    }
  }
  if (!moved) return works;
  earlier.works = std::move(works);
  return std::nullopt;
}

/// Refuses before any constant is computed or packed.
void require_room_for_ends(const Graph& graph, const Limits& limits) {
  const auto bytes_of = [&](const Port& port) { return graph.info(port.tensor).bytes(); };
  const MemoryBudget alone(limits.memory_bytes);
  const MemoryBudget::Charge weights = alone.charge(count_weight_bytes(graph), "the weights");
  if (const auto largest = std::ranges::max_element(graph.outputs(), {}, bytes_of);
      largest != graph.outputs().end()) {
    alone.require_room(output_bytes(graph),
                       fmt::format("{} and any other outputs", quote(largest->name)));
  }
}

/// Draws the regions and compiles them. Nothing if some layer has no backend.
std::optional<std::vector<Work>> build_regions(Description& plan, bool is_whole_model,
                                               Attempts& earlier, const PlanContext& context) {
  Graph& graph = plan.graph;
  std::vector<Placement>& placements = plan.assignment.placements;
  std::optional<std::vector<Work>> works;
  while (!works) {
    plan.steps.clear();
    withdraw_partial_offers(graph, placements, is_whole_model, context);
    gather_regions(graph, placements);
    if (return_islands(graph, placements, context)) gather_regions(graph, placements);
    if (!std::ranges::all_of(placements, is_placed)) break;
    require_room_for_ends(graph, context.limits);
    works = compile(plan, earlier, context);
  }
  return works;
}

[[noreturn]] void throw_failure(const Attempts& attempts) {
  try {
    std::rethrow_exception(attempts.failure);
  } catch (...) {
    rethrow_with_context(attempts.failed_backend + " failed to compile");
  }
}

}  // namespace

std::optional<std::vector<Work>> assign_and_build(Description& plan, bool is_whole_model,
                                                  ConstantFolder& folder, Reuse reuse,
                                                  const PlanContext& context) {
  Attempts earlier;
  for (Losses losses;;) {
    Graph unadapted;
    plan.assignment = assign(plan.graph, folder, context, losses, &unadapted);
    if (reuse == Reuse::None) GraphEditor(plan.graph).drop_unused_tensors();
    std::optional<std::vector<Work>> works = build_regions(plan, is_whole_model, earlier, context);
    if (!context.adapt || !add_losses(losses, plan.graph, plan.assignment)) {
      if (!works && earlier.failure) throw_failure(earlier);
      return works;
    }
    if (works) earlier.works = std::move(*works);
    if (!plan.assignment.notes.empty()) plan.graph = std::move(unadapted);
  }
}

}  // namespace lamina
