#include "conformance/cases/random.h"

#include <utility>

namespace lamina::conformance {

uint64_t Random::bits() {
  uint64_t mixed = state_ += 0x9E3779B97F4A7C15U;
  mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9U;
  mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
  return mixed ^ (mixed >> 31U);
}

Random Random::branch(uint64_t label) const {
  return Random(Random(state_ ^ Random(label).bits()).bits());
}

Random Random::branch(std::string_view label) const {
  Random stream = *this;
  for (const char letter : label) stream = stream.branch(static_cast<uint8_t>(letter));
  return stream;
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53;
}

std::vector<int64_t> Random::permutation(size_t count) {
  std::vector<int64_t> order(count);
  for (size_t i = 0; i < count; ++i) {
    order[i] = static_cast<int64_t>(i);
    std::swap(order[i], order[below(i + 1)]);
  }
  return order;
}

}  // namespace lamina::conformance
