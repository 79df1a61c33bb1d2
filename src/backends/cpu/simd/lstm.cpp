#include "cpu/simd/lstm.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/lstm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/fixed_point-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }

HWY_INLINE Floats activate(CellActivation activation, Floats x) {
  if (HWY_LIKELY(activation == CellActivation::Tanh)) return tanh(x);
  if (activation == CellActivation::Sigmoid) return sigmoid(x);
  if (activation == CellActivation::Identity) return x;
  return clamp(x, 0, activation == CellActivation::Relu6 ? 6 : kInfinity);
}

/// The weights that start at `first`, of which there may be fewer than a vector.
template <class D>
HWY_INLINE hn::Vec<D> load_peepholes(D d, const hn::TFromD<D>* weights, size_t first,
                                     size_t cells) {
  if (first + hn::Lanes(d) <= cells) return hn::LoadU(d, weights + first);
  return load_first(d, weights + first, cells - first);
}

void sum_floats(const GateTerms<float, float>& given, float* gate, size_t cells) {
  const GateTerms terms = given;
  for (size_t i = 0; i < cells; i += kLanes) {
    Floats sum = hn::Add(load(terms.input_sums + i), load(terms.recurrent_sums + i));
    if (terms.peepholes != nullptr) {
      sum = hn::MulAdd(load_peepholes(kF32, terms.peepholes, i, cells), load(terms.cell + i), sum);
    }
    hn::StoreU(sum, kF32, gate + i);
  }
}

void update_floats(const CellGates<float>& given, CellActivation activation, float limit,
                   float* cell, size_t cells) {
  const CellGates gates = given;
  for (size_t i = 0; i < cells; i += kLanes) {
    const Floats forget = load(gates.forget + i);
    // 1 - sigmoid(x) is sigmoid(-x), which does not cancel.
    const Floats admit = sigmoid(gates.input != nullptr ? load(gates.input + i) : hn::Neg(forget));
    const Floats added = hn::Mul(admit, activate(activation, load(gates.candidate + i)));
    const Floats next = hn::MulAdd(sigmoid(forget), load(cell + i), added);
    hn::StoreU(clamp(next, -limit, limit), kF32, cell + i);
  }
}

void emit_floats(const float* output_gate, const float* cell, CellActivation activation,
                 float* hidden, size_t cells) {
  for (size_t i = 0; i < cells; i += kLanes) {
    const Floats gate = sigmoid(load(output_gate + i));
    hn::StoreU(hn::Mul(gate, activate(activation, load(cell + i))), kF32, hidden + i);
  }
}

using fixed::kI16;
using fixed::Shorts;
constexpr hn::Half<hn::ScalableTag<int16_t>> kNarrowI16;

HWY_INLINE Shorts load(const int16_t* from) { return hn::LoadU(kI16, from); }

HWY_INLINE Ints bounded(Ints value, int32_t low, int32_t high) {
  return hn::Min(hn::Max(value, hn::Set(kI32, low)), hn::Set(kI32, high));
}

/// Applies a function of int32 lanes to both halves of its arguments, and saturates the results.
template <class Function, class... Arguments>
HWY_INLINE Shorts widened(const Function& function, Arguments... arguments) {
  const Ints lower = function(hn::PromoteTo(kI32, hn::LowerHalf(kNarrowI16, arguments))...);
  const Ints upper = function(hn::PromoteTo(kI32, hn::UpperHalf(kNarrowI16, arguments))...);
  return hn::Combine(kI16, hn::DemoteTo(kNarrowI16, upper), hn::DemoteTo(kNarrowI16, lower));
}

void sum_integers(const GateTerms<int32_t, int16_t>& given, const IntegerGate& factors,
                  int16_t* gate, size_t cells) {
  const GateTerms terms = given;
  const fixed::Rescale input(factors.input);
  const fixed::Rescale recurrent(factors.recurrent);
  const fixed::Rescale peephole(factors.peephole);
  for (size_t i = 0; i < cells; i += kLanes) {
    Ints sum = bounded(input(hn::LoadU(kI32, terms.input_sums + i)), INT16_MIN, INT16_MAX);
    sum = hn::Add(sum, recurrent(hn::LoadU(kI32, terms.recurrent_sums + i)));
    if (terms.peepholes != nullptr) {
      const Ints weights =
          hn::PromoteTo(kI32, load_peepholes(kNarrowI16, terms.peepholes, i, cells));
      const Ints cell = hn::PromoteTo(kI32, hn::LoadU(kNarrowI16, terms.cell + i));
      sum = hn::Add(bounded(sum, INT16_MIN, INT16_MAX), peephole(hn::Mul(weights, cell)));
    }
    hn::StoreU(hn::DemoteTo(kNarrowI16, sum), kNarrowI16, gate + i);
  }
}

void update_integers(const CellGates<int16_t>& given, const IntegerLstm& lstm, int16_t* cell,
                     size_t cells) {
  const CellGates gates = given;
  const int added_bits = 15 + lstm.cell_integer_bits;
  const int32_t limit = lstm.cell_clip > 0 ? lstm.cell_clip : INT32_MAX;
  const auto next = [=](Ints old, Ints admit, Ints forget, Ints candidate) LAMINA_INLINE_LAMBDA {
    const Ints kept = fixed::shift_right(hn::Mul(forget, old), 15);
    const Ints added = fixed::shift_right(hn::Mul(admit, candidate), added_bits);
    return bounded(hn::Add(kept, added), -limit, limit);
  };
  for (size_t i = 0; i < cells; i += 2 * kLanes) {
    const Shorts forget = fixed::sigmoid(load(gates.forget + i));
    const Shorts admit = gates.input != nullptr ? fixed::sigmoid(load(gates.input + i))
                                                : hn::Sub(fixed::shorts(INT16_MAX), forget);
    const Shorts candidate = fixed::tanh(load(gates.candidate + i), 3);
    hn::StoreU(widened(next, load(cell + i), admit, forget, candidate), kI16, cell + i);
  }
}

void emit_integers(const int16_t* output_gate, const int16_t* cell, const IntegerLstm& lstm,
                   int32_t zero_point, int16_t* hidden, size_t cells) {
  const fixed::Rescale to_hidden(lstm.to_hidden);
  const Ints hidden_zero_point = hn::Set(kI32, lstm.hidden_zero_point);
  const int integer_bits = lstm.cell_integer_bits;
  const auto product = [&](Ints gate, Ints squashed) LAMINA_INLINE_LAMBDA {
    const Ints stored = hn::Add(to_hidden(hn::Mul(gate, squashed)), hidden_zero_point);
    return hn::Sub(bounded(stored, INT8_MIN, INT8_MAX), hn::Set(kI32, zero_point));
  };
  for (size_t i = 0; i < cells; i += 2 * kLanes) {
    const Shorts gate = fixed::sigmoid(load(output_gate + i));
    hn::StoreU(widened(product, gate, fixed::tanh(load(cell + i), integer_bits)), kI16, hidden + i);
  }
}

}  // namespace

const FloatLstmKernels& float_lstm_kernels() {
  static constexpr FloatLstmKernels kKernels{sum_floats, update_floats, emit_floats};
  return kKernels;
}

const IntegerLstmKernels& integer_lstm_kernels() {
  static constexpr IntegerLstmKernels kKernels{sum_integers, update_integers, emit_integers};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const FloatLstmKernels& float_lstm_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::float_lstm_kernels)();
}

const IntegerLstmKernels& integer_lstm_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::integer_lstm_kernels)();
}

}  // namespace lamina::cpu
#endif
