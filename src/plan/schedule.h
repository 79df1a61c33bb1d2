#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lamina/backend/region.h"
#include "plan/context.h"
#include "plan/plan.h"

namespace lamina {

/// The bytes that a schedule sets aside.
struct Room {
  /// By tensor; only for the outputs of steps.
  std::vector<size_t> tensors;
  /// By step.
  std::vector<size_t> scratch;

  static Room exactly(const Graph& graph, std::span<const StepRecord> steps,
                      std::span<const Work> works);
};

/// Whether the step's output can simply have its input's address.
bool is_view(const Graph& graph, const Step& step);
/// Takes the step's workload, unless there is nothing to run.
Work work_of(const Graph& graph, Step& step);

std::vector<size_t> device_bytes(const Schedule& schedule, const Graph& graph);

/// Gives every tensor a place. Views share their source's, graph outputs are written straight to
/// the caller's buffers, and the rest share an arena, or a device's buffers, by lifetime.
/// `graph` is the description's, or
/// the same at other shapes.
std::shared_ptr<const Schedule> make_schedule(const Description& description, const Graph& graph,
                                              const Room& room, const PlanContext& context);

}  // namespace lamina
