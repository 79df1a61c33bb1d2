#include "onnx/random_inputs.h"

#include <string>

#include "graph/random.h"
#include "graph/random_seed.h"
#include "lamina/layers/conversion.h"

namespace lamina::onnx {

Value RandomInputs::tick() {
  if (has_tick()) return tick_;
  if (is_main_) {
    const Value runs(graph_, graph_.add_state("runs", Tensor::of<uint64_t>({}, {0})));
    tick_ = signed_word(runs);
    graph_.update_state(runs.id(), add_layer(Bitcast{DataType::UInt64}, {tick_ + 1}).id());
    return tick_;
  }
  seed_ = {graph_, graph_.add_input("", {{}, DataType::Int64})};
  tick_ = {graph_, graph_.add_input("", {{}, DataType::Int64})};
  if (turn_.is_present()) tick_ = tick_of_turn(tick_, turn_);
  return tick_;
}

Value RandomInputs::seed() {
  tick();
  has_seed_ = true;
  if (!seed_.is_present()) {
    seed_ = signed_word(
        {graph_, graph_.add_state(std::string(kRandomSeedState), Tensor::of<uint64_t>({}, {0}))});
  }
  return seed_;
}

Value tick_of_turn(Value tick, Value turns) {
  // Multiples of the golden ratio lie as far apart as can be, which leaves room for the turns.
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return (tick * exact_word(tick.graph(), kGoldenRatio)) + turns;
}

}  // namespace lamina::onnx
