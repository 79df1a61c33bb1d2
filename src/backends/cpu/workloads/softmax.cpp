#include <fmt/core.h>

#include <numeric>
#include <vector>

#include "cpu/simd/functions.h"
#include "cpu/workloads/lines.h"
#include "lamina/backend/quantized.h"
#include "lamina/layers/normalization.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<Softmax>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).softmax, layer.beta);
}

std::unique_ptr<Workload> make_log_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<LogSoftmax>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).log_softmax, layer.beta);
}

/// By the number of steps below the maximum. It ends at the first zero, or at the most steps.
Tensor softmax_weights(float beta, float scale, size_t codes) {
  std::vector<float> weights;
  do {
    weights.push_back(static_cast<float>(softmax_weight(beta, scale, std::ssize(weights))));
  } while (weights.back() != 0 && weights.size() < codes);
  return Tensor::of<float>({std::ssize(weights)}, weights);
}

std::unique_ptr<Workload> make_code_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<Softmax>();
  const TensorInfo& input = context.operation().input(0);
  const float scale = input.quantization.scale();
  const size_t codes = size_t{1} << bits_of(input.type);
  const auto weights = context.pack(fmt::format("softmax {} {} {}", layer.beta, scale, codes), {},
                                    [&] { return softmax_weights(layer.beta, scale, codes); });
  const AxisExtents extents = AxisExtents::along(input.shape, layer.axis);
  return make_on_codes(
      context, set, extents, 1,
      [weights, kernel = normalize_kernels(set).weighted_shares](const AxisLines& lines) {
        kernel(lines, static_cast<const float*>(weights->data()), weights->info().elements());
      });
}

std::unique_ptr<Workload> make_byte_log_softmax(KernelContext& context, InstructionSet set) {
  const float beta = context.operation().as<LogSoftmax>().beta;
  const TensorInfo& input = context.operation().input(0);
  const float scale = input.quantization.scale();
  const float lowest = code_format(input).low;
  const auto table = context.pack(fmt::format("log softmax {} {} {}", lowest, scale, beta), {},
                                  [&] { return ByteExponentials(lowest, scale, beta); });
  const AxisExtents extents =
      AxisExtents::along(input.shape, context.operation().as<LogSoftmax>().axis);
  return make_on_codes(context, set, extents, 1,
                       [table, kernel = normalize_kernels(set).exact_log_softmax](
                           const AxisLines& lines) { kernel(lines, *table); });
}

/// Only the exponentials are worth vectors.
std::unique_ptr<Workload> make_float64_softmax(KernelContext& context, InstructionSet set) {
  constexpr size_t kWork = 20;
  const auto& layer = context.operation().as<Softmax>();
  const AxisExtents extents = AxisExtents::along(context.operation().input(0).shape, layer.axis);
  const auto normalize = [length = extents.length, step = extents.inner, beta = double{layer.beta},
                          exponentiate =
                              library_kernel(set, DataType::Float64, UnaryOperation::Exp)](
                             const double* from, double* to, double* exponents) {
    double top = from[0];
    for (size_t i = 1; i < length; ++i) top = std::max(top, from[i * step]);
    for (size_t i = 0; i < length; ++i) exponents[i] = beta * (from[i * step] - top);
    double* terms = exponents + length;
    exponentiate(exponents, terms, length);
    const double factor = 1 / std::reduce(terms, terms + length);
    for (size_t i = 0; i < length; ++i) to[i * step] = terms[i] * factor;
  };
  return make_workload(
      [extents, normalize](const RunContext& run) {
        share_out(run.threads, extents.outer * extents.inner, extents.length * kWork,
                  [&](Interval lines, size_t worker) {
                    double* scratch =
                        reinterpret_cast<double*>(run.scratch) + worker * 2 * extents.length;
                    for (size_t line = lines.begin; line < lines.end; ++line) {
                      const size_t column = line % extents.inner;
                      const size_t first = (line - column) * extents.length + column;
                      normalize(run.input<double>(0) + first, run.output<double>() + first,
                                scratch);
                    }
                  });
      },
      context.threads() * 2 * extents.length * sizeof(double));
}

}  // namespace

void add_softmax_kernels(const Registrar& registrar) {
  registrar.add_float<Softmax>("softmax", make_softmax);
  registrar.add_bytes<Softmax>("softmax", make_code_softmax);
  registrar.add<Softmax>("softmax 16-bit", make_code_softmax, on_16_bit_codes());
  registrar.add<Softmax>("softmax float64", make_float64_softmax,
                         {type_in(input(0), {DataType::Float64})});
  registrar.add_float<LogSoftmax>("log softmax", make_log_softmax);
  registrar.add_bytes<LogSoftmax>("log softmax", make_byte_log_softmax);
}

}  // namespace lamina::cpu
