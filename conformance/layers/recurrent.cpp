#include "lamina/layers/recurrent.h"

#include <cmath>
#include <tuple>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

using namespace lstm_slot;

constexpr size_t kGates = 4;
/// Of a gate's sum ahead of layer normalisation: int16 then spans ±8.
constexpr float kGateScale = 0x1p-12F;
const Quantization kBasicCellData(1.0F / 128, 128);

/// Writes the 24 inputs of any of the LSTMs, with the types that the case's kind implies.
class Cell {
 public:
  explicit Cell(Draft& draft) : draft_(draft), is_basic_(draft.kind().type == DataType::UInt8) {
    const int64_t least = draft.by_size(1, 1, 40);
    samples_ = draft.between(1, 3);
    inputs_ = least - 1 + draft.extent(33);
    cells_ = least - 1 + draft.extent(33);
    has_projection_ = has_option();
    outputs_ = has_projection_ ? draft.extent(17) : cells_;
    matrix_scale_ = draft.real(0.6, 1.2) / (64 * std::sqrt(static_cast<float>(inputs_ + outputs_)));
    matrix_zero_point_ = is_basic_ ? draft.small(100, 156) : 0;
  }

  float clip(float limit) { return draft_.one_in(3) ? limit : 0; }
  float projection_clip() { return has_projection_ ? clip(0.5F) : 0; }

  /// The fields that only integer arithmetic uses.
  template <class Descriptor>
  void set_scales(Descriptor& layer) {
    for (float* scale : {&layer.input_gate_scale, &layer.forget_gate_scale, &layer.cell_gate_scale,
                         &layer.output_gate_scale}) {
      *scale = kGateScale * draft_.real(0.7, 1.5);
    }
    if (has_projection_) layer.hidden = {draft_.real(0.007, 0.009), draft_.small(-9, 9)};
  }

  /// `steps` is 0 for a layer that takes one step.
  std::vector<TensorId> slots(int64_t steps = 0, bool time_major = false) {
    Shape input = time_major ? Shape{steps, samples_, inputs_} : Shape{samples_, steps, inputs_};
    if (steps == 0) input = {samples_, inputs_};
    std::vector<TensorId> slots(kCount, kAbsent);
    slots[kInput] = data(input);
    slots[kOutputState] = data({samples_, outputs_});
    slots[kCellState] = draft_.input_of(typed({samples_, cells_}, DataType::Int16,
                                              is_basic_ || draft_.flip() ? 0x1p-11F : 0x1p-13F));

    const size_t first_gate = has_option() ? 1 : 0;
    // A deviation over very few cells is too ill-conditioned to compare.
    const bool has_norm = cells_ >= 4 && has_option();
    const bool has_peepholes = has_option();
    for (size_t gate = first_gate; gate < kGates; ++gate) {
      slots[kInputWeights + gate] = matrix({cells_, inputs_});
      slots[kRecurrentWeights + gate] = matrix({cells_, outputs_});
      const float norm_scale = 0x1p-15F * draft_.real(1, 1.5);
      const float sum_scale = draft_.info(slots[kInput]).quantization.scale() * matrix_scale_;
      slots[kBiases + gate] =
          vector(cells_, DataType::Int32, has_norm ? norm_scale / 1024 : sum_scale);
      if (has_norm) slots[kNormWeights + gate] = vector(cells_, DataType::Int16, norm_scale);
      if (has_peepholes && gate + 1 < kGates) {
        slots[kPeepholes + gate] = vector(cells_, DataType::Int16, 0x1p-17F);
      }
    }
    if (has_projection_) {
      slots[kProjectionWeights] = matrix({outputs_, cells_});
      if (draft_.flip())
        slots[kProjectionBias] = vector(outputs_, DataType::Int32, matrix_scale_ / 128);
    }
    return slots;
  }

 private:
  bool has_option() { return !is_basic_ && draft_.one_in(3); }

  /// The case's float type, or in an integer LSTM `type`.
  TensorInfo typed(const Shape& shape, DataType type, float scale, int32_t zero_point = 0) const {
    if (!draft_.kind().quantized) return {shape, draft_.kind().type};
    return {shape, type, {scale, zero_point}};
  }

  TensorId data(const Shape& shape) {
    if (is_basic_) return draft_.input_of({shape, DataType::UInt8, kBasicCellData});
    const float scale = draft_.real(0.007, 0.01);
    return draft_.input_of(typed(shape, DataType::Int8, scale, draft_.small(-20, 20)), {-1, 1});
  }

  TensorId matrix(const Shape& shape) {
    const double limit = 128.0 * matrix_scale_;
    return draft_.weight_of(typed(shape, draft_.kind().type, matrix_scale_, matrix_zero_point_),
                            {-limit, limit});
  }

  TensorId vector(int64_t length, DataType type, float scale) {
    return draft_.weight_of(typed({length}, type, scale), {-1, 1});
  }

  Draft& draft_;
  bool is_basic_;
  bool has_projection_;
  int64_t samples_;
  int64_t inputs_;
  int64_t cells_;
  int64_t outputs_;
  float matrix_scale_;
  int32_t matrix_zero_point_;
};

CellActivation any_cell_activation(Draft& draft) {
  return draft.kind().quantized || draft.flip() ? CellActivation::Tanh
                                                : draft.any<CellActivation>();
}

void lstm(Draft& draft) {
  Cell cell(draft);
  const Lstm layer{any_cell_activation(draft), cell.clip(1), cell.projection_clip()};
  draft.add(layer, cell.slots());
}

void q_lstm(Draft& draft) {
  Cell cell(draft);
  QLstm layer{.cell_clip = cell.clip(1), .projection_clip = cell.projection_clip()};
  cell.set_scales(layer);
  draft.add(layer, cell.slots());
}

void quantized_lstm(Draft& draft) { draft.add(QuantizedLstm{}, Cell(draft).slots()); }

void sequence_lstm(Draft& draft) {
  Cell cell(draft);
  UnidirectionalSequenceLstm layer{any_cell_activation(draft), cell.clip(1), cell.projection_clip(),
                                   draft.flip(), draft.one_in(3)};
  if (draft.kind().quantized) cell.set_scales(layer);
  draft.add(layer, cell.slots(draft.between(1, draft.by_size(2, 5, 9)), layer.time_major));
}

/// Gives the function, a and b. A step would make any rounding near it matter, so `ThresholdedRelu`
/// has its threshold at zero.
std::tuple<GateFunction, float, float> any_gate(Draft& draft) {
  const auto function = draft.any<GateFunction>();
  if (function == GateFunction::Clamp) return {function, -0.5F, 1.0F};
  return {function, function == GateFunction::ThresholdedRelu ? 0 : draft.real(0.2, 0.9),
          draft.real(0.3, 0.6)};
}

void recurrent(Draft& draft) {
  Recurrent layer{draft.any<RecurrentCell>(), draft.flip(), draft.one_in(3),
                  draft.one_in(4) ? 0.7F : 0};
  if (draft.one_in(4)) std::tie(layer.gate, layer.gate_a, layer.gate_b) = any_gate(draft);
  if (draft.one_in(3))
    std::tie(layer.candidate, layer.candidate_a, layer.candidate_b) = any_gate(draft);
  if (draft.one_in(4)) std::tie(layer.output, layer.output_a, layer.output_b) = any_gate(draft);

  const int64_t least = draft.by_size(1, 1, 100);
  const int64_t samples = draft.between(1, draft.by_size(2, 3, 8));
  const int64_t steps = draft.one_in(20) ? 0 : draft.between(1, draft.by_size(2, 5, 6));
  const int64_t inputs = draft.extent(33);
  const int64_t units = least - 1 + draft.extent(33);
  const bool has_cell = layer.cell >= RecurrentCell::Lstm;
  const int64_t sums = (layer.cell == RecurrentCell::Simple ? 1 : 3 + int64_t{has_cell}) * units;
  const double limit = 1.5 / std::sqrt(static_cast<double>(inputs + units));
  const auto weights = [&](const Shape& shape, double size) {
    return draft.weight_of({shape, draft.kind().type}, {-size, size});
  };
  const Shape shape =
      layer.time_major ? Shape{steps, samples, inputs} : Shape{samples, steps, inputs};
  const bool has_codes = has_cell && draft.kind().type == DataType::Float32 && draft.one_in(3);
  std::vector<TensorId> codings;
  const auto matrix = [&](int64_t depth) {
    if (!has_codes) return weights({sums, depth}, limit);
    const DataType type = draft.pick({DataType::Int8, DataType::UInt8});
    codings.push_back(draft.weight_of({{sums}}, {limit / 500, limit / 250}));
    codings.push_back(draft.weight_of({{sums}, type}, code_values(draft, type)));
    return draft.weight_of({{depth, sums}, type}, code_values(draft, type));
  };
  std::vector<TensorId> slots{
      draft.input(shape, {-1, 1}),
      draft.input({samples, units}, {-1, 1}),
      matrix(inputs),
      matrix(units),
      draft.one_in(4) ? kAbsent : weights({sums}, 1),
      draft.flip() ? kAbsent : weights({sums}, 1),
      draft.one_in(3) ? draft.input_of({{samples}, DataType::Int32}, whole(0, steps)) : kAbsent,
      has_cell ? draft.input({samples, units}) : kAbsent,
      has_cell && draft.one_in(3) ? weights({3 * units}, 0.5) : kAbsent};
  slots.insert(slots.end(), codings.begin(), codings.end());
  draft.add(layer, slots);
}

void svdf(Draft& draft) {
  const Svdf layer{draft.small(1, 3)};
  const int64_t samples = draft.between(1, 3);
  const int64_t units = draft.extent(draft.by_size(3, 20, 200));
  const int64_t filters = units * layer.rank;
  const int64_t memory = draft.extent(33);
  draft.add(layer,
            {draft.input({samples, filters}), draft.input({samples, filters, memory}),
             draft.operand({filters, memory}), draft.flip() ? kAbsent : draft.operand({units})});
}

}  // namespace

void add_recurrent_generators(GeneratorTable& table) {
  table.add<Recurrent>(kFloats, recurrent, recurrent_bound, 4);
  table.add<Svdf>(kFloats, svdf, sensitivity_bound);
  const Kinds signed_bytes = only(DataType::Int8, true);
  table.add<Lstm>(kFloats, lstm, sensitivity_bound, 2);
  table.add<QLstm>(signed_bytes, q_lstm, moved_bound, 2);
  table.add<QuantizedLstm>(only(DataType::UInt8, true), quantized_lstm, moved_bound);
  table.add<UnidirectionalSequenceLstm>(kFloats | signed_bytes, sequence_lstm, sensitivity_bound,
                                        3);
}

}  // namespace lamina::conformance
