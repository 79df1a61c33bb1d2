#include "cpu/workloads/complex_transform.h"

#include <algorithm>
#include <utility>

#include "numerics/fourier.h"

namespace lamina::cpu {
namespace {

/// The radix of the next pass, or 0. Fours come first, since they fill vectors soonest.
size_t radix_of(size_t length) {
  for (const size_t radix : {4, 2, 3, 5}) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

bool has_only_radices(size_t length) {
  while (radix_of(length) != 0) length /= radix_of(length);
  return length == 1;
}

/// A power of two times 4, 5 or 6, which leaves the convolution's ends clear of each other.
size_t convolution_size(size_t length) {
  for (size_t unit = 4;; unit *= 2) {
    for (const size_t multiple : {4, 5, 6}) {
      if (multiple * unit >= 2 * length - 1) return multiple * unit;
    }
  }
}

Tensor complex_table(size_t count) { return Tensor({{2, static_cast<int64_t>(count)}}); }

Planes planes_of(Tensor& table) {
  float* first = table.values<float>().data();
  return {first, first + table.shape()[1]};
}

void put_complex(Planes table, size_t index, std::complex<double> value) {
  table.real[index] = static_cast<float>(value.real());
  table.imaginary[index] = static_cast<float>(value.imag());
}

}  // namespace

ComplexTransform::ComplexTransform(size_t length, InstructionSet set)
    : kernels_(butterfly_kernels(set)),
      length_(length),
      size_(has_only_radices(length) ? length : convolution_size(length)),
      twiddles_(complex_table(size_)) {
  plan_passes();
  if (size_ != length_) plan_convolution();
}

void ComplexTransform::plan_passes() {
  float* twiddles = twiddles_.values<float>().data();
  for (size_t rest = size_; rest > 1; rest = passes_.back().groups) {
    const size_t radix = radix_of(rest);
    const size_t groups = rest / radix;
    passes_.push_back({radix, groups, size_ / rest, twiddles});
    for (size_t k = 1; k < radix; ++k, twiddles += 2 * groups) {
      for (size_t group = 0; group < groups; ++group) {
        put_complex({twiddles, twiddles + groups}, group, unit_root(k * group, rest));
      }
    }
  }
}

void ComplexTransform::plan_convolution() {
  chirp_ = complex_table(length_);
  filter_ = complex_table(size_);
  Tensor other = complex_table(size_);
  Planes filter = planes_of(filter_);
  Planes spare = planes_of(other);
  for_each_chirp(length_, [&, chirps = planes_of(chirp_)](size_t k, std::complex<double> chirp) {
    put_complex(chirps, k, chirp);
    // The filter also divides by the size, as the convolution's inverse transform must.
    for (const size_t place : {k, (size_ - k) % size_}) {
      put_complex(filter, place, std::conj(chirp) / static_cast<double>(size_));
    }
  });
  run_passes(filter, spare);
  if (filter.real == other.data()) filter_ = other;
}

void ComplexTransform::run_passes(Planes& values, Planes& spare) const {
  for (const ButterflyPass& pass : passes_) {
    kernels_.pass(pass, values, spare);
    std::swap(values, spare);
  }
}

Planes ComplexTransform::run(Planes values, Planes spare) const {
  if (size_ == length_) {
    run_passes(values, spare);
    return values;
  }
  const auto rotate = [&](const Tensor& factors, size_t count) {
    kernels_.rotate(values, static_cast<const float*>(factors.data()), spare, count);
    std::swap(values, spare);
  };
  rotate(chirp_, length_);
  std::fill(values.real + length_, values.real + size_, 0.0F);
  std::fill(values.imaginary + length_, values.imaginary + size_, 0.0F);
  run_passes(values, spare);
  rotate(filter_, size_);
  // With the parts exchanged before and after, a transform is its inverse.
  values = values.swapped();
  spare = spare.swapped();
  run_passes(values, spare);
  values = values.swapped();
  spare = spare.swapped();
  rotate(chirp_, length_);
  return values;
}

}  // namespace lamina::cpu
