#include "cpu/simd/cells.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

HWY_NOINLINE Floats any_gate(const Gate& gate, Floats x) {
  const Floats a = splat(gate.a);
  switch (gate.function) {
    case GateFunction::Sigmoid:
      return sigmoid(x);
    case GateFunction::Tanh:
      return tanh(x);
    case GateFunction::Relu:
      return at_least(x, hn::Zero(kF32));
    case GateFunction::Clamp:
      return clamp(x, gate.a, gate.b);
    case GateFunction::LeakyRelu:
      return by_sign(x, hn::Mul(a, x), x);
    case GateFunction::Elu:
      return by_sign(x, hn::Mul(a, expm1_of_negative(minus_abs(x))), x);
    case GateFunction::Linear:
      return hn::MulAdd(a, x, splat(gate.b));
    case GateFunction::HardSigmoid:
      return clamp(hn::MulAdd(a, x, splat(gate.b)), 0, 1);
    case GateFunction::ScaledTanh:
      return hn::Mul(a, tanh(hn::Mul(x, splat(gate.b))));
    case GateFunction::Softplus:
      return hn::Add(at_least(x, hn::Zero(kF32)), log1p_of_small(exp_of_negative(minus_abs(x))));
    case GateFunction::Softsign:
      return hn::Div(x, hn::Add(hn::Abs(x), splat(1)));
    case GateFunction::ThresholdedRelu:
      break;
  }
  return hn::IfThenZeroElse(hn::Le(x, a), x);
}

struct UsualGates {
  explicit UsualGates(const Gates& /*gates*/) {}

  static bool suit(const Gates& gates) {
    return gates.clip == 0 && gates.gate.function == GateFunction::Sigmoid &&
           gates.candidate.function == GateFunction::Tanh &&
           gates.output.function == GateFunction::Tanh;
  }
  HWY_INLINE static Floats gate(Floats x) { return sigmoid(x); }
  HWY_INLINE static Floats candidate(Floats x) { return tanh(x); }
  HWY_INLINE static Floats output(Floats x) { return tanh(x); }
};

class AnyGates {
 public:
  explicit AnyGates(const Gates& gates)
      : gates_(gates), limit_(gates.clip > 0 ? gates.clip : kInfinity) {}

  HWY_INLINE Floats gate(Floats x) const { return any_gate(gates_.gate, clipped(x)); }
  HWY_INLINE Floats candidate(Floats x) const { return any_gate(gates_.candidate, clipped(x)); }
  HWY_INLINE Floats output(Floats x) const { return any_gate(gates_.output, x); }

 private:
  HWY_INLINE Floats clipped(Floats x) const { return clamp(x, -limit_, limit_); }

  const Gates& gates_;
  float limit_;
};

/// A vector of units, from `first` on.
struct CellUnits {
  HWY_INLINE Floats of(const float* array, size_t index = 0) const {
    return hn::LoadU(kF32, array + index * row.units + first);
  }
  HWY_INLINE Floats sum(size_t index) const {
    return hn::Add(of(row.input_sums, index), of(row.recurrent_sums, index));
  }
  HWY_INLINE bool is_whole() const { return first + kLanes <= row.units; }
  HWY_INLINE Floats peeping_sum(size_t index, Floats cell) const {
    if (HWY_LIKELY(row.peepholes == nullptr)) return sum(index);
    const Floats weights =
        is_whole() ? of(row.peepholes, index)
                   : Part{row.units - first}.load(kF32, row.peepholes + index * row.units + first);
    return hn::MulAdd(weights, cell, sum(index));
  }
  HWY_INLINE void finish(Floats state) const {
    if (is_whole()) {
      hn::StoreU(state, kF32, row.state + first);
      return hn::StoreU(state, kF32, row.output + first);
    }
    const Part lanes{row.units - first};
    hn::StoreU(lanes.or_else(state, hn::Zero(kF32)), kF32, row.state + first);
    lanes.store(state, kF32, row.output + first);
  }

  CellRow row;
  size_t first = 0;
};

template <class Functions>
void advance_simple(const CellRow& row, const Gates& gates) {
  const Functions f(gates);
  for (CellUnits u{row}; u.first < u.row.units; u.first += kLanes) u.finish(f.candidate(u.sum(0)));
}

template <class Functions>
void reset_gru(const CellRow& row, const Gates& gates) {
  const Functions f(gates);
  for (CellUnits u{row}; u.first < u.row.units; u.first += kLanes)
    hn::StoreU(hn::Mul(f.gate(u.sum(kResetSum)), u.of(u.row.state)), kF32, u.row.cell + u.first);
}

template <class Functions, bool kIsLinear>
void advance_gru(const CellRow& row, const Gates& gates) {
  const Functions f(gates);
  for (CellUnits u{row}; u.first < u.row.units; u.first += kLanes) {
    const Floats fresh =
        f.candidate(kIsLinear ? hn::MulAdd(f.gate(u.sum(kResetSum)),
                                           u.of(u.row.recurrent_sums, kGruCandidateSum),
                                           u.of(u.row.input_sums, kGruCandidateSum))
                              : u.sum(kGruCandidateSum));
    // `keep * (state - fresh) + fresh` would lose a kept state beside a large candidate.
    const Floats keep = f.gate(u.sum(kUpdateSum));
    u.finish(hn::MulAdd(keep, u.of(u.row.state), hn::Mul(hn::Sub(splat(1), keep), fresh)));
  }
}

/// In two passes, since shorter chains of dependent steps let more vectors overlap.
template <class Functions, bool kIsCoupled>
void advance_lstm(const CellRow& row, const Gates& gates) {
  const Functions f(gates);
  for (CellUnits u{row}; u.first < u.row.units; u.first += kLanes) {
    const Floats cell = u.of(u.row.cell);
    const Floats admit = f.gate(u.peeping_sum(kInputSum, cell));
    const Floats keep =
        kIsCoupled ? hn::Sub(splat(1), admit) : f.gate(u.peeping_sum(kForgetSum, cell));
    const Floats added = hn::Mul(admit, f.candidate(u.sum(kLstmCandidateSum)));
    hn::StoreU(hn::MulAdd(keep, cell, added), kF32, u.row.cell + u.first);
  }
  for (CellUnits u{row}; u.first < u.row.units; u.first += kLanes) {
    const Floats cell = u.of(u.row.cell);
    u.finish(hn::Mul(f.gate(u.peeping_sum(kOutputSum, cell)), f.output(cell)));
  }
}

template <class Functions>
CellKernels cell_kernels_with(RecurrentCell cell) {
  switch (cell) {
    case RecurrentCell::Gru:
      return {reset_gru<Functions>, advance_gru<Functions, false>};
    case RecurrentCell::LinearGru:
      return {nullptr, advance_gru<Functions, true>};
    case RecurrentCell::Lstm:
      return {nullptr, advance_lstm<Functions, false>};
    case RecurrentCell::CoupledLstm:
      return {nullptr, advance_lstm<Functions, true>};
    case RecurrentCell::Simple:
      break;
  }
  return {nullptr, advance_simple<Functions>};
}

}  // namespace

CellKernels cell_kernels(RecurrentCell cell, const Gates& gates) {
  return UsualGates::suit(gates) ? cell_kernels_with<UsualGates>(cell)
                                 : cell_kernels_with<AnyGates>(cell);
}

void row_products(const float* a, const float* b, size_t terms, const float* biases, float* sums,
                  size_t count) {
  for (size_t row = 0; row < count; ++row, a += terms, b += terms) {
    Floats sum = hn::Zero(kF32);
    for_vectors(terms, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      sum = hn::MulAdd(lanes.load(kF32, a + i), lanes.load(kF32, b + i), sum);
    });
    sums[row] = hn::GetLane(hn::SumOfLanes(kF32, sum)) + (biases != nullptr ? biases[row] : 0);
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

CellKernels cell_kernels(InstructionSet set, RecurrentCell cell, const Gates& gates) {
  return LAMINA_FOR_TARGET(set, simd::cell_kernels)(cell, gates);
}

RowProducts row_products_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::row_products);
}

}  // namespace lamina::cpu
#endif
