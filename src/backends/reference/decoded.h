#pragma once

// Kernels that sum products first turn their tensors into plain arrays of one of two kinds of
// number, so that one contiguous loop serves every type and layout.
//  - `double` holds real values.
//  - `int64_t` holds stored integers less their zero point. Its sums wrap.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lamina/backend/elements.h"
#include "lamina/backend/region.h"
#include "lamina/backend/rounding.h"
#include "numerics/scratch_plan.h"
#include "reference/numbers.h"

namespace lamina::reference {

struct Decoding {
  /// The tensor's axes in the order wanted, outermost first. Empty leaves them as they are.
  std::vector<size_t> axes{};
  /// Whether to ignore the quantisation, as for a bias.
  bool as_stored = false;
};

/// One input as numbers. A constant is decoded once, anything else on each run.
template <class Number>
class Decoded {
 public:
  Decoded(KernelContext& context, ScratchPlan& scratch, size_t slot, Decoding decoding = {});

  /// Empty if the input is absent.
  std::span<const Number> read(const RunContext& run) const;

 private:
  void decode(const void* data, std::span<Number> numbers) const;

  size_t slot_;
  TensorInfo info_;
  std::vector<size_t> axes_;
  std::shared_ptr<const Tensor> constant_;
  ScratchArray<Number> buffer_;
};

extern template class Decoded<double>;
extern template class Decoded<int64_t>;

/// `sum` plus the products of `count` pairs, in order.
template <class Number>
Number dot(const Number* a, const Number* b, size_t count, Number sum = 0) {
  for (size_t i = 0; i < count; ++i) sum = plus(sum, times(a[i], b[i]));
  return sum;
}

/// An element of a vector that may be absent.
template <class Number>
Number element_or_zero(std::span<const Number> vector, size_t index) {
  return vector.empty() ? 0 : vector[index];
}

/// Stores sums of products of inputs 0 and 1 in output 0.
class SumWriter {
 public:
  /// `operation` must outlive the writer.
  SumWriter(const Operation& operation, const RunContext& run, Rounding rounding);

  /// `channel` picks among input 1's scales.
  void set(size_t index, size_t channel, int64_t sum) const;
  void set(size_t index, size_t, double sum) const { writer_.set_real(index, sum); }

 private:
  const TensorInfo& data_;
  const TensorInfo& weights_;
  const TensorInfo& output_;
  ElementWriter writer_;
  Rounding rounding_;
};

}  // namespace lamina::reference
