#include <fmt/core.h>

#include <cmath>
#include <vector>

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
std::vector<float> softmax_weights(float beta, float scale, size_t codes) {
  std::vector<float> weights;
  do {
    weights.push_back(static_cast<float>(softmax_weight(beta, scale, std::ssize(weights))));
  } while (weights.back() != 0 && weights.size() < codes);
  return weights;
}

std::unique_ptr<Workload> make_code_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<Softmax>();
  const TensorInfo& input = context.operation().input(0);
  const float scale = input.quantization.scale();
  const size_t codes = size_t{1} << bits_of(input.type);
  const auto weights = context.pack(fmt::format("softmax {} {} {}", layer.beta, scale, codes), {},
                                    [&] { return softmax_weights(layer.beta, scale, codes); });
  const AxisExtents extents = AxisExtents::along(input.shape, layer.axis);
  return make_on_codes(context, set, extents, 1,
                       [weights, kernel = normalize_kernels(set).weighted_shares,
                        short_rows = ShortRows(extents.length, sizeof(float), set)](
                           const uint8_t*, const AxisLines& lines) {
                         in_best_direction(lines, short_rows, [&](const AxisLines& best) {
                           kernel(best, weights->data(), weights->size());
                         });
                       });
}

/// The float64 formula of docs/numerics.md to the letter, since it must give the same bits. The
/// exponentials are tabulated by the line's largest byte and the element's own.
class ByteLogSoftmax {
 public:
  ByteLogSoftmax(const TensorInfo& input, float beta) : beta_(beta), format_(byte_format(input)) {
    const auto real = [&](size_t ordered) -> double {
      return (static_cast<float>(ordered) + format_.low) * input.quantization.scale();
    };
    terms_.reserve(row_of(256));
    for (size_t top = 0; top < 256; ++top) {
      for (size_t own = 0; own <= top; ++own)
        terms_.push_back(std::exp(beta_ * (real(own) - real(top))));
    }
  }

  void normalize(const uint8_t* codes, float* values, size_t length, size_t step) const {
    const auto ordered = [&](size_t i) { return static_cast<size_t>(codes[i] ^ format_.flip); };
    const size_t end = length * step;
    size_t top = 0;
    for (size_t i = 0; i < end; i += step) top = std::max(top, ordered(i));
    const double* terms = terms_.data() + row_of(top);
    // The first peak's term is left out of the sum, unless it is NaN.
    double others = 0;
    size_t peak = 0;
    for (; ordered(peak) != top; peak += step) others += terms[ordered(peak)];
    others += terms[top] - 1;
    for (size_t i = peak + step; i < end; i += step) others += terms[ordered(i)];
    const double largest = values[peak];
    const double log_sum = std::log1p(others);
    for (size_t i = 0; i < end; i += step) {
      values[i] = static_cast<float>(beta_ * (values[i] - largest) - log_sum);
    }
  }

 private:
  static size_t row_of(size_t top) { return top * (top + 1) / 2; }

  double beta_;
  ByteFormat format_;
  std::vector<double> terms_;
};

std::unique_ptr<Workload> make_byte_log_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<LogSoftmax>();
  const TensorInfo& input = context.operation().input(0);
  const float scale = input.quantization.scale();
  const auto formula =
      context.pack(fmt::format("log softmax {} {} {} {}", layer.beta, scale,
                               input.quantization.zero_point(), to_string(input.type)),
                   {}, [&] { return ByteLogSoftmax(input, layer.beta); });
  return make_on_codes(context, set, AxisExtents::along(input.shape, layer.axis), scale,
                       [formula](const uint8_t* codes, const AxisLines& lines) {
                         for (size_t line = 0; line < lines.count; ++line) {
                           const size_t first = lines.step == 1 ? line * lines.length : line;
                           formula->normalize(codes + first, lines.output + first, lines.length,
                                              lines.step);
                         }
                       });
}

}  // namespace

void add_softmax_kernels(const Registrar& registrar) {
  registrar.add_float<Softmax>("softmax", make_softmax);
  registrar.add_bytes<Softmax>("softmax", make_code_softmax);
  registrar.add<Softmax>("softmax 16-bit", make_code_softmax, on_16_bit_codes());
  registrar.add_float<LogSoftmax>("log softmax", make_log_softmax);
  registrar.add_bytes<LogSoftmax>("log softmax", make_byte_log_softmax);
}

}  // namespace lamina::cpu
