#pragma once

#include <span>
#include <string>
#include <vector>

#include "lamina/report.h"
#include "plan/assign.h"
#include "plan/plan.h"

namespace lamina {

// Reports are made from a plan when somebody asks for one.

/// A plan's own layers and workloads; not those of the stages after it.
Report report_plan(const Plan& plan, const PlanContext& context);
WorkloadReport report_workload(const Plan& plan, size_t step);
/// One report for the plans that a run follows, and the layers that it has not reached.
Report combine_reports(std::span<const Report> stages, std::span<const LayerReport> later,
                       const PlanContext& context);

/// One for each node of a graph.
std::vector<LayerReport> report_layers(const Graph& graph, const Assignment& assignment,
                                       const PlanContext& context);
/// Appends `more`, and shifts its sources to match.
void append_layers(std::vector<LayerReport>& layers, std::span<const LayerReport> more);
LayerReport report_loop(const Loop& loop);

/// Why a plan cannot run: its own or `later` layers that nobody accepts, or else its violations.
/// Empty if it can.
std::string describe_blockers(const Plan& plan, std::span<const LayerReport> later,
                              const PlanContext& context);

}  // namespace lamina
