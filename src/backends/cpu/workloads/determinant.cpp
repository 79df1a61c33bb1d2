#include "numerics/determinant.h"

#include <algorithm>

#include "cpu/products/unpacked_tiles.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/matrix.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_determinant(KernelContext& context, InstructionSet set) {
  const size_t count = context.operation().output().elements();
  const auto order = static_cast<size_t>(count > 0 ? context.operation().input(0).shape.back() : 0);
  const size_t cells = order * order;
  const size_t own = round_up(cells, kCacheLine / sizeof(double));
  return make_workload(
      [=, subtract = subtraction_kernel(set)](const RunContext& run) {
        share_out(run.threads, count, cells * (order + 8), [&](Interval matrices, size_t worker) {
          double* const work = reinterpret_cast<double*>(run.scratch) + worker * own;
          for (size_t i = matrices.begin; i < matrices.end; ++i) {
            std::copy_n(run.input<float>(0) + i * cells, cells, work);
            run.output<float>()[i] = static_cast<float>(determinant(work, order, subtract));
          }
        });
      },
      context.threads() * own * sizeof(double));
}

}  // namespace

void add_determinant_kernels(const Registrar& registrar) {
  registrar.add_float<Determinant>("elimination", make_determinant);
}

}  // namespace lamina::cpu
