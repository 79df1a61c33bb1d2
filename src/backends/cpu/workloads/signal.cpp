#include "lamina/layers/signal.h"

#include <fmt/core.h>

#include <bit>

#include "cpu/workloads/complex_transform.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "numerics/fourier.h"

namespace lamina::cpu {
namespace {

/// What depends only on the length, and so serves every plan.
struct FourierTables {
  ComplexTransform transform;
  /// For a halved transform: [parts, length / 2 + 1].
  Tensor roots;

  FourierTables(size_t length, bool is_halved, InstructionSet set)
      : transform(is_halved ? length / 2 : length, set) {
    if (!is_halved) return;
    const size_t count = length / 2 + 1;
    roots = Tensor({{2, static_cast<int64_t>(count)}});
    const std::span<float> parts = roots.values<float>();
    for (size_t k = 0; k < count; ++k) {
      const std::complex<double> root = unit_root(k, length);
      parts[k] = static_cast<float>(root.real());
      parts[count + k] = static_cast<float>(root.imag());
    }
  }
};

/// Takes one row at a time, which then stays in the nearest cache. A real signal of even length is
/// *halved*: its even and odd samples become the parts of a complex signal of half the length.
class Fourier final : public Workload {
 public:
  Fourier(KernelContext& context, InstructionSet set)
      : rows_(context.operation()),
        kernels_(butterfly_kernels(set)),
        is_halved_(rows_.parts == 1 && rows_.length % 2 == 0 && !rows_.gives_reals()),
        tables_(
            context.pack(fmt::format("fourier {} {} {}", rows_.length, is_halved_, name_of(set)),
                         {}, [&] { return FourierTables(rows_.length, is_halved_, set); })),
        // The further cache lines keep the planes from competing for the same sets.
        plane_(round_up<size_t>(tables_->transform.room(), 16) + 80),
        scale_(rows_.layer.inverse ? 1 / static_cast<float>(rows_.length) : 1),
        threads_(context.threads()) {}

  size_t scratch_bytes() const override { return threads_ * 4 * plane_ * sizeof(float); }

  void run(const RunContext& run) const override {
    const size_t work = tables_->transform.room() * std::bit_width(rows_.length);
    share_out(run.threads, rows_.count, work, [&](Interval rows, size_t worker) {
      float* scratch = reinterpret_cast<float*>(run.scratch) + worker * 4 * plane_;
      const Planes values{scratch, scratch + plane_};
      const Planes spare{scratch + 2 * plane_, scratch + 3 * plane_};
      for (size_t row = rows.begin; row < rows.end; ++row) {
        const float* from = run.input<float>(0) + rows_.start(row);
        float* to = run.output<float>() + row * rows_.outputs * rows_.output_parts;
        if (is_halved_) {
          transform_halved(from, run.input<float>(1), values, spare, to);
        } else {
          transform_whole(from, run.input<float>(1), values, spare, to);
        }
        if (rows_.parts == 2 || rows_.gives_reals()) continue;
        to[1] = 0;
        if (is_halved_) to[rows_.length + 1] = 0;
        for (size_t k = 1; rows_.takes_reals() && k < rows_.outputs; ++k) {
          if (to[2 * k] == 0) to[2 * k] = kVanishingShare * to[0];
        }
      }
    });
  }

 private:
  void read_reals(const float* from, const float* window, float* to) const {
    if (window != nullptr) {
      kernels_.multiply(from, window, to, rows_.samples);
    } else {
      std::copy_n(from, rows_.samples, to);
    }
    std::fill(to + rows_.samples, to + rows_.length, 0.0F);
  }

  void transform_halved(const float* from, const float* window, Planes values, Planes spare,
                        float* to) const {
    const size_t half = rows_.length / 2;
    if (window != nullptr || rows_.samples < rows_.length) {
      // The two planes lie side by side, and so hold all of the row.
      read_reals(from, window, spare.real);
      from = spare.real;
    }
    kernels_.split(from, values, half);
    const Planes result = tables_->transform.run(values, spare);
    result.real[half] = result.real[0];
    result.imaginary[half] = result.imaginary[0];
    // A real signal's inverse transform is the conjugate of its forward one.
    kernels_.untangle(result, static_cast<const float*>(tables_->roots.data()), scale_,
                      rows_.layer.inverse ? -scale_ : scale_, to, half);
    for (size_t k = half + 1; k < rows_.outputs; ++k) {
      to[2 * k] = to[2 * (rows_.length - k)];
      to[2 * k + 1] = -to[2 * (rows_.length - k) + 1];
    }
  }

  void read_complex(const float* from, const float* window, Planes to) const {
    if (rows_.parts == 1) {
      read_reals(from, window, to.real);
      std::fill_n(to.imaginary, rows_.length, 0.0F);
      return;
    }
    kernels_.split(from, to, rows_.samples);
    for (float* plane : {to.real, to.imaginary}) {
      if (window != nullptr) kernels_.multiply(plane, window, plane, rows_.samples);
      std::fill(plane + rows_.samples, plane + rows_.length, 0.0F);
    }
  }

  /// Completes the frequencies of a real signal, of which `values` has the first half.
  void mirror(Planes values) const {
    values.imaginary[0] = 0;
    if (rows_.length % 2 == 0) values.imaginary[rows_.length / 2] = 0;
    for (size_t k = 1; 2 * k < rows_.length; ++k) {
      values.real[rows_.length - k] = values.real[k];
      values.imaginary[rows_.length - k] = -values.imaginary[k];
    }
  }

  void transform_whole(const float* from, const float* window, Planes values, Planes spare,
                       float* to) const {
    read_complex(from, window, values);
    if (rows_.gives_reals()) mirror(values);
    // With the parts exchanged before and after, a transform is its inverse.
    const ComplexTransform& transform = tables_->transform;
    const Planes result = rows_.layer.inverse ? transform.run(values.swapped(), spare).swapped()
                                              : transform.run(values, spare);
    if (!rows_.gives_reals()) return kernels_.join(result, scale_, scale_, to, rows_.outputs);
    std::transform(result.real, result.real + rows_.length, to,
                   [scale = scale_](float sum) { return sum * scale; });
  }

  FourierRows rows_;
  const ButterflyKernels& kernels_;
  bool is_halved_;
  std::shared_ptr<const FourierTables> tables_;
  /// In floats.
  size_t plane_;
  float scale_;
  size_t threads_;
};

std::unique_ptr<Workload> make_fourier(KernelContext& context, InstructionSet set) {
  return std::make_unique<Fourier>(context, set);
}

std::unique_ptr<Workload> make_complex_abs(KernelContext& context, InstructionSet set) {
  return make_workload([count = context.operation().output().elements(),
                        magnitudes = butterfly_kernels(set).magnitudes](const RunContext& run) {
    share_elements(run.threads, count, 3, [&](Interval part) {
      magnitudes(run.input<float>(0) + 2 * part.begin, run.output<float>() + part.begin,
                 part.size());
    });
  });
}

}  // namespace

void add_signal_kernels(const Registrar& registrar) {
  registrar.add_float<FourierTransform>("fourier", make_fourier);
  registrar.add_float<ComplexAbs>("complex abs", make_complex_abs);
}

}  // namespace lamina::cpu
