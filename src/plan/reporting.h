#pragma once

#include <span>
#include <string>
#include <vector>

#include "lamina/report.h"
#include "plan/assign.h"
#include "plan/plan.h"
#include "plan/routine.h"

namespace lamina {

// Reports are made from a plan when somebody asks for one.

/// Of a plan that is no routine.
Report report_plan(const Plan& plan, const PlanContext& context);
WorkloadReport report_workload(const Description& plan, size_t step);
/// One report for the plans that a run follows, and the layers that it has not reached.
Report combine_reports(std::span<const Report> parts, std::span<const LayerReport> later,
                       const PlanContext& context);

/// One for each node of a graph.
std::vector<LayerReport> report_layers(const Graph& graph, const Assignment& assignment,
                                       const PlanContext& context);
/// Appends `more`, and shifts its sources to match.
void append_layers(std::vector<LayerReport>& layers, std::span<const LayerReport> more);
LayerReport report_instruction(const Instruction& instruction);

/// Why a plan cannot run: its own or `later` layers that nobody accepts, or else its violations.
/// Empty if it can.
std::string describe_blockers(const Description& plan, std::span<const LayerReport> later,
                              const PlanContext& context);

}  // namespace lamina
