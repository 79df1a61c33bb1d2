#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "lamina/backend/region.h"
#include "numerics/walk.h"

namespace lamina::reference {

/// The workload that calls `function` with the layer and with `loops`, which were worked out from
/// its shapes.
template <class Loops>
std::unique_ptr<Workload> make_loops(const KernelContext& context, Loops loops,
                                     void (*function)(const Operation&, const Loops&,
                                                      const RunContext&),
                                     size_t scratch_bytes = 0) {
  return make_workload([operation = context.operation(), loops = std::move(loops),
                        function](const RunContext& run) { function(operation, loops, run); },
                       scratch_bytes);
}

using WalkFunction = void (*)(const Operation&, const Walk&, const RunContext&);

/// A kernel that runs `kFunction` on a `broadcast_walk`.
template <WalkFunction kFunction>
std::unique_ptr<Workload> make_elementwise(KernelContext& context) {
  return make_loops(context, broadcast_walk(context.operation()), kFunction);
}

/// Copies from input 0 to the output.
inline void run_copy(const Operation& operation, const Walk& walk, const RunContext& run) {
  copy_elements(walk, size_of(operation.output().type), run.input(0), run.output());
}

}  // namespace lamina::reference
