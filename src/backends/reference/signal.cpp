#include "lamina/layers/signal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <span>

#include "numerics/fourier.h"
#include "numerics/scratch_plan.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

using Complex = std::complex<double>;

/// Transforms a power of two of values in place. `roots` has the first half of as many unit roots.
void transform_by_halves(std::span<Complex> values, std::span<const Complex> roots) {
  const size_t length = values.size();
  for (size_t i = 1, reversed = 0; i < length; ++i) {
    size_t bit = length / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (size_t half = 1; half < length; half *= 2) {
    const size_t root_step = length / (2 * half);
    for (size_t block = 0; block < length; block += 2 * half) {
      for (size_t k = 0; k < half; ++k) {
        const Complex odd = values[block + half + k] * roots[k * root_step];
        values[block + half + k] = values[block + k] - odd;
        values[block + k] += odd;
      }
    }
    checkpoint(length);
  }
}

class Fourier final : public Workload {
 public:
  explicit Fourier(const Operation& operation) : operation_(operation), rows_(operation) {
    const bool convolves = !std::has_single_bit(rows_.length);
    const size_t size = convolves ? std::bit_ceil(2 * rows_.length) : rows_.length;
    values_ = scratch_.reserve<Complex>(size);
    roots_ = scratch_.reserve<Complex>(size / 2);
    chirp_ = scratch_.reserve<Complex>(convolves ? rows_.length : 0);
    filter_ = scratch_.reserve<Complex>(convolves ? size : 0);
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    fill_tables(run);
    const std::span<Complex> values = values_.in(run);
    for (size_t row = 0; row < rows_.count; ++row) {
      read_row(run, row, values);
      if (chirp_.size == 0) {
        transform_by_halves(values, roots_.in(run));
      } else {
        transform_by_convolution(run, values);
      }
      write_row(run, row, values);
      checkpoint(values.size());
    }
  }

 private:
  void fill_tables(const RunContext& run) const {
    for (size_t k = 0; k < roots_.size; ++k) roots_.in(run)[k] = unit_root(k, values_.size);
    if (chirp_.size == 0) return;
    const std::span<Complex> filter = filter_.in(run);
    std::ranges::fill(filter, Complex());
    for_each_chirp(rows_.length, [&](size_t k, Complex chirp) {
      chirp_.in(run)[k] = chirp;
      filter[k] = filter[(filter.size() - k) % filter.size()] = std::conj(chirp);
    });
    transform_by_halves(filter, roots_.in(run));
  }

  /// An inverse transform is the conjugate of the forward one of the conjugates.
  void transform_by_convolution(const RunContext& run, std::span<Complex> values) const {
    const std::span<const Complex> chirp = chirp_.in(run);
    for (size_t k = 0; k < chirp.size(); ++k) values[k] *= chirp[k];
    transform_by_halves(values, roots_.in(run));
    for (size_t k = 0; k < values.size(); ++k)
      values[k] = std::conj(values[k] * filter_.in(run)[k]);
    transform_by_halves(values, roots_.in(run));
    for (size_t k = 0; k < chirp.size(); ++k) {
      values[k] = std::conj(values[k]) * chirp[k] / static_cast<double>(values.size());
    }
  }

  void read_row(const RunContext& run, size_t row, std::span<Complex> values) const {
    const ElementReader signal(operation_.input(0), run.input(0));
    std::ranges::fill(values, Complex());
    for (size_t k = 0; k < rows_.samples; ++k) {
      const size_t at = rows_.start(row) + (k * rows_.parts);
      Complex value(signal.real(at), rows_.parts == 2 ? signal.real(at + 1) : 0);
      if (operation_.has_input(1))
        value *= ElementReader(operation_.input(1), run.input(1)).real(k);
      // The frequencies that are left out add the conjugates of the terms that these give.
      if (rows_.gives_reals()) value = rows_.is_own_mirror(k) ? value.real() : 2.0 * value;
      values[k] = rows_.layer.inverse ? std::conj(value) : value;
    }
  }

  void write_row(const RunContext& run, size_t row, std::span<const Complex> values) const {
    const ElementWriter output(operation_.output(), run.output());
    const auto length = static_cast<double>(rows_.length);
    for (size_t k = 0; k < rows_.outputs; ++k) {
      const Complex value = rows_.layer.inverse ? std::conj(values[k]) / length : values[k];
      const size_t at = ((row * rows_.outputs) + k) * rows_.output_parts;
      const bool vanishes = rows_.takes_reals() && value.real() == 0;
      output.set_real(at, vanishes ? kVanishingShare * values[0].real() : value.real());
      if (rows_.gives_reals()) continue;
      output.set_real(at + 1, rows_.parts == 1 && rows_.is_own_mirror(k) ? 0 : value.imag());
    }
  }

  Operation operation_;
  FourierRows rows_;
  ScratchPlan scratch_;
  ScratchArray<Complex> values_;
  ScratchArray<Complex> roots_;
  ScratchArray<Complex> chirp_;
  ScratchArray<Complex> filter_;
};

std::unique_ptr<Workload> make_fourier(KernelContext& context) {
  return std::make_unique<Fourier>(context.operation());
}

std::unique_ptr<Workload> make_complex_abs(KernelContext& context) {
  return make_workload([operation = context.operation()](const RunContext& run) {
    const ElementReader parts(operation.input(0), run.input(0));
    const ElementWriter output(operation.output(), run.output());
    for (size_t i = 0, count = operation.output().elements(); i < count; ++i) {
      output.set_real(i, std::hypot(parts.real(2 * i), parts.real((2 * i) + 1)));
      checkpoint(1);
    }
  });
}

}  // namespace

void add_signal_kernels(KernelTable& table) {
  table.add<FourierTransform>("fourier", {}, make_fourier);
  table.add<ComplexAbs>("complex abs", {}, make_complex_abs);
}

}  // namespace lamina::reference
