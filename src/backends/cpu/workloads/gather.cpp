#include <cstring>

#include "cpu/workloads/locator.h"
#include "cpu/workloads/registrar.h"
#include "numerics/run_size.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_gather(KernelContext& context, InstructionSet /*set*/) {
  const Operation& operation = context.operation();
  return make_workload([locator = Locator(operation)](const RunContext& run) {
    const auto gather = [&](const Offsets& at, size_t rows, size_t columns) {
      with_run_size(locator.run_bytes(), [&](auto bytes) {
        locator.locate(run.input(1), at, rows, columns,
                       [=, from = run.input<std::byte>(0), to = run.output<std::byte>()](
                           size_t dense, size_t addressed) {
                         std::memcpy(to + dense, from + addressed, bytes);
                       });
      });
    };
    locator.blocks().for_each(run.threads, locator.length() + 1, gather);
  });
}

}  // namespace

void add_gather_kernels(const Registrar& registrar) {
  registrar.add<Gather>("gather", make_gather);
  registrar.add<GatherNd>("gather", make_gather);
  registrar.add<GatherElements>("gather", make_gather);
}

}  // namespace lamina::cpu
