#include "numerics/recurrent.h"

#include <utility>

#include "core/errors.h"
#include "lamina/layers/compressed.h"

namespace lamina {

namespace {

Recurrent as_recurrent(const Layer& layer) {
  if (const auto* lstm = layer.get_if<CompressedLstm>())
    return {.cell = RecurrentCell::Lstm, .reverse = lstm->reverse};
  return layer.as<Recurrent>();
}

}  // namespace

RecurrentSlots RecurrentSlots::of(const Layer& layer) {
  if (layer.is<Recurrent>()) {
    namespace own = recurrent_slot;
    return {own::kOutputState,
            own::kCellState,
            own::kLengths,
            own::kPeepholes,
            {own::kWeights, own::kBias, own::kScales},
            {own::kRecurrentWeights, own::kRecurrentBias, own::kRecurrentScales}};
  }
  namespace own = compressed_lstm_slot;
  constexpr size_t kNever = recurrent_slot::kCount;
  return {own::kOutputState,
          own::kCellState,
          kNever,
          kNever,
          {own::kInputWeights, own::kBias, own::kInputWeights + 1},
          {own::kRecurrentWeights, kNever, own::kRecurrentWeights + 1}};
}

RecurrentProblem::RecurrentProblem(const Operation& operation)
    : layer(as_recurrent(operation.layer())),
      gates(Gates::of(layer)),
      slots(RecurrentSlots::of(operation.layer())),
      has_lengths(operation.has_input(slots.lengths)),
      has_codes(operation.has_input(slots.of_input.scales)),
      samples(static_cast<size_t>(operation.output(1).shape[0])),
      steps(static_cast<size_t>(operation.output().shape[layer.time_major ? 0 : 1])),
      inputs(static_cast<size_t>(operation.input(recurrent_slot::kInput).shape[2])),
      units(static_cast<size_t>(operation.output().shape[2])),
      sums(static_cast<size_t>(count_sums(layer.cell)) * units) {}

size_t RecurrentProblem::length(const RunContext& run, size_t sample) const {
  if (!has_lengths) return steps;
  const int32_t given = run.input<int32_t>(slots.lengths)[sample];
  if (given < 0 || std::cmp_greater(given, steps))
    throw RunError(fmt::format("length {} is out of range for {} steps", given, steps));
  return static_cast<size_t>(given);
}

}  // namespace lamina
