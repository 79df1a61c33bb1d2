#include "lamina/ceiling.h"

#include <algorithm>
#include <chrono>

#include "cpu/products/gemm.h"
#include "lamina/error.h"
#include "lamina/tensor.h"

namespace lamina {
namespace {

using cpu::OperandTypes;

double best_rate(cpu::InstructionSet set, OperandTypes operands) {
  // One panel of 16 KB, and rows that all lie in one place.
  constexpr size_t kPanelBytes = size_t{16} * 1024;
  constexpr size_t kKernels = 240;
  const bool is_float = operands == OperandTypes::Float;
  const size_t columns = cpu::float_lanes(set) * cpu::product_kernel(set, operands)->tile.vectors;
  const size_t depth = 8 * kPanelBytes / columns / cpu::weight_bits(operands);
  Tensor output({{static_cast<int64_t>(columns)}});
  const cpu::Gemm gemm(set, operands, columns, depth);
  const Tensor zeros({{static_cast<int64_t>(gemm.packed_bytes())}, DataType::UInt8});
  const cpu::Windows windows{cpu::kOneRun, depth, 0};
  const cpu::Epilogue plain{is_float ? cpu::Format::Float : cpu::Format::Int32};

  using Clock = std::chrono::steady_clock;
  const Clock::time_point stop = Clock::now() + std::chrono::milliseconds(10);
  Clock::duration best = Clock::duration::max();
  for (Clock::time_point start = Clock::now(); start < stop; start = Clock::now()) {
    gemm.multiply({&windows,
                   zeros.data(),
                   kKernels,
                   zeros.bytes().data(),
                   nullptr,
                   &plain,
                   {output.data()},
                   0});
    best = std::min(best, Clock::now() - start);
  }
  return static_cast<double>(kKernels * columns * depth) /
         std::chrono::duration<double>(best).count();
}

}  // namespace

Ceiling measure_ceiling() {
  if (cpu::runnable_instruction_sets().empty()) throw BackendError("CpuAcc is not available");
  const cpu::InstructionSet set = cpu::default_instruction_set();
  return {best_rate(set, OperandTypes::Float), best_rate(set, cpu::quantized_operands(set))};
}

}  // namespace lamina
