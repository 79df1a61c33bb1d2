#include "plan/reporting.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"
#include "lamina/text.h"
#include "plan/boundaries.h"
#include "plan/replanner.h"

namespace lamina {
namespace {

LayerReport report_layer(const Graph& graph, const Node& node, const Placement& placement,
                         const PlanContext& context) {
  LayerReport report{.name = node.name,
                     .type = std::string(node.layer.type_name()),
                     .refusals = placement.refusals,
                     .absorbed = node.absorbed};
  report.macs = report.operation.emplace(graph.operation(node)).macs();
  if (placement.backend != nullptr) report.backend = placement.backend->id();
  if (const Pin* pin = context.pin_for(node)) report.note = "pinned to " + pin->backend;
  return report;
}

void link_to_sources(const Graph& graph, std::span<LayerReport> layers) {
  std::vector<std::optional<size_t>> producers(graph.tensor_count());
  for (size_t index = 0; index < layers.size(); ++index) {
    const Node& node = graph.nodes()[index];
    std::vector<size_t>& sources = layers[index].sources;
    for (const TensorId input : node.inputs) {
      if (input == kAbsent) continue;
      if (const std::optional<size_t> source = producers[index_of(input)])
        sources.push_back(*source);
    }
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    for (const TensorId output : node.outputs) producers[index_of(output)] = index;
  }
}

/// Runs of consecutive layers on one backend.
size_t count_partitions(std::span<const LayerReport> layers) {
  size_t partitions = 0;
  std::string_view previous;
  for (const LayerReport& layer : layers) {
    if (!layer.backend || layer.backend == kRuntime) continue;
    if (*layer.backend != previous) ++partitions;
    previous = *layer.backend;
  }
  return partitions;
}

void add_misplaced(std::vector<std::string>& violations, std::span<const LayerReport> layers,
                   const PlanContext& context) {
  const std::string& required = context.require;
  for (const LayerReport& layer : layers) {
    if (required.empty() || !layer.backend || layer.backend == required ||
        layer.backend == kRuntime ||
        context.pin_for(layer.name, layer.absorbed, layer.type) != nullptr)
      continue;
    std::string text = fmt::format("{} runs on {}, not {}", describe_layer(layer.name, layer.type),
                                   *layer.backend, required);
    for (const Support& support : layer.refusals) {
      if (support.backend == required) text += ": " + support.refusals[0].text;
    }
    violations.push_back(std::move(text));
  }
}

void add_extra_partitions(std::vector<std::string>& violations, std::span<const LayerReport> layers,
                          size_t most) {
  const size_t partitions = count_partitions(layers);
  if (most == 0 || partitions <= most) return;
  violations.push_back(
      fmt::format("the plan has {} partitions, but at most {} are allowed", partitions, most));
  for (size_t index = 1; index < layers.size(); ++index) {
    const LayerReport& layer = layers[index];
    if (!layer.backend || layer.backend == layers[index - 1].backend) continue;
    violations.push_back(fmt::format("{} starts a partition on {}",
                                     describe_layer(layer.name, layer.type), *layer.backend));
  }
}

/// Far cheaper than the report that would say why not.
bool surely_runs(const Description& plan, const PlanContext& context) {
  const std::span<const Placement> placements = plan.assignment.placements;
  const auto is_allowed = [&](const Placement& placement) {
    return placement.backend != nullptr &&
           (context.require.empty() || placement.backend->id() == context.require);
  };
  return std::ranges::all_of(placements, is_allowed) &&
         (context.max_partitions == 0 || regions_of(placements).size() <= context.max_partitions);
}

Report report_layout(const Description& plan, const PlanContext& context) {
  Report report;
  report.layers = report_layers(plan.graph, plan.assignment, context);
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    report.workloads.push_back(report_workload(plan, step));
    for (const size_t node : plan.steps[step].nodes) report.layers[node].workload = step;
  }
  if (!plan.steps.empty())
    report.boundaries = report_boundaries(plan.graph, plan.assignment.placements);
  report.simplified_for_each_shape = plan.simplified_alone;
  report.weight_bytes = plan.weight_bytes;
  add_misplaced(report.violations, report.layers, context);
  add_extra_partitions(report.violations, report.layers, context.max_partitions);
  return report;
}

}  // namespace

bool Report::is_placed() const {
  return std::ranges::all_of(layers,
                             [](const LayerReport& layer) { return layer.backend.has_value(); });
}

std::vector<LayerReport> report_layers(const Graph& graph, const Assignment& assignment,
                                       const PlanContext& context) {
  std::vector<LayerReport> layers;
  for (const Node& node : graph.nodes()) {
    LayerReport& layer = layers.emplace_back(
        report_layer(graph, node, assignment.placements[layers.size()], context));
    if (const auto note = assignment.notes.find(node.name); note != assignment.notes.end())
      layer.note = note->second;
  }
  link_to_sources(graph, layers);
  return layers;
}

WorkloadReport report_workload(const Description& plan, size_t step) {
  const StepRecord& record = plan.steps[step];
  const std::span<const Node> nodes = plan.graph.nodes();
  WorkloadReport report{record.backend->id(),
                        record.kernel,
                        std::string(nodes[record.nodes[0]].layer.type_name()),
                        {}};
  if (record.nodes.size() > 1) report.type = Fused::layer_type().name;
  if (record.precompiled) report.type = PreCompiled::layer_type().name;
  for (const size_t index : record.nodes) {
    const Node& node = nodes[index];
    if (report.layers.empty() || report.layers.back() != node.name)
      report.layers.push_back(node.name);
    report.layers.insert(report.layers.end(), node.absorbed.begin(), node.absorbed.end());
    if (node.layer.type().macs != nullptr) report.macs += plan.graph.operation(node).macs();
  }
  return report;
}

Report report_plan(const Plan& plan, const PlanContext& context) {
  Report report = report_layout(*describe(plan, context), context);
  if (plan.schedule) report.arena_bytes = plan.schedule->arena_bytes;
  return report;
}

void append_layers(std::vector<LayerReport>& layers, std::span<const LayerReport> more) {
  const size_t first = layers.size();
  layers.insert(layers.end(), more.begin(), more.end());
  for (LayerReport& layer : std::span(layers).subspan(first)) {
    for (size_t& source : layer.sources) source += first;
  }
}

Report combine_reports(std::span<const Report> parts, std::span<const LayerReport> later,
                       const PlanContext& context) {
  Report report;
  const auto append = [](auto& to, const auto& more) {
    to.insert(to.end(), more.begin(), more.end());
  };
  for (const Report& part : parts) {
    append_layers(report.layers, part.layers);
    for (LayerReport& layer : std::span(report.layers).last(part.layers.size())) {
      if (layer.workload) *layer.workload += report.workloads.size();
    }
    append(report.workloads, part.workloads);
    append(report.boundaries, part.boundaries);
    append(report.violations, part.violations);
    report.arena_bytes = std::max(report.arena_bytes, part.arena_bytes);
    report.weight_bytes += part.weight_bytes;
    if (report.simplified_for_each_shape.empty())
      report.simplified_for_each_shape = part.simplified_for_each_shape;
  }
  append_layers(report.layers, later);
  add_misplaced(report.violations, later, context);
  if (!report.is_placed()) {
    report.workloads.clear();
    for (LayerReport& layer : report.layers) layer.workload.reset();
  }
  report.partitions = count_partitions(report.layers);
  for (const ListedBackend& listed : context.backends) {
    if (listed.backend) report.backends.push_back(listed.backend);
  }
  return report;
}

LayerReport report_instruction(const Instruction& instruction) {
  return {instruction.name, printable(instruction.type), std::string(kRuntime)};
}

std::string describe_blockers(const Description& plan, std::span<const LayerReport> later,
                              const PlanContext& context) {
  if (later.empty() && surely_runs(plan, context)) return {};
  const Report own = report_layout(plan, context);
  const Report report = combine_reports({&own, 1}, later, context);
  constexpr size_t kMostShown = 50;
  size_t count = 0;
  std::string lines;
  for (const LayerReport& layer : report.layers) {
    if (layer.backend || ++count > kMostShown) continue;
    lines += "\n  " + describe_layer(layer.name, layer.type);
    for (const Support& support : layer.refusals) {
      for (const Refusal& refusal : support.refusals) lines += "\n    " + refusal.text;
    }
  }
  if (count == 0) {
    const std::span<const std::string> violations = report.violations;
    return join(violations.first(std::min(violations.size(), kMostShown)), "\n");
  }
  if (count > kMostShown) lines += fmt::format("\n  and {} more", count - kMostShown);
  return fmt::format("no listed backend accepts {} {}:{}", count, count == 1 ? "layer" : "layers",
                     lines);
}

}  // namespace lamina
