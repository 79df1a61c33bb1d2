#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "lamina/enum.h"

namespace lamina::conformance {

/// SplitMix64, so that a seed means the same cases with every standard library. Never draw twice in
/// one call's arguments or one arithmetic expression: compilers order those differently. Braced
/// lists are safe.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// Another stream, which depends only on this one's state and `label`.
  Random branch(uint64_t label) const;
  Random branch(std::string_view label) const;

  uint64_t bits();
  /// Both ends included.
  int64_t between(int64_t low, int64_t high);
  int32_t small(int64_t low, int64_t high) { return static_cast<int32_t>(between(low, high)); }
  size_t below(size_t count) { return bits() % count; }
  double uniform(double low, double high);
  float real(double low, double high) { return static_cast<float>(uniform(low, high)); }
  bool one_in(size_t count) { return below(count) == 0; }
  bool flip() { return one_in(2); }
  std::vector<int64_t> permutation(size_t count);

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  /// Any enumerator, so that one added later is covered at once.
  template <NamedEnum E>
  E any() {
    return static_cast<E>(below(enum_names(E{}).values().size()));
  }

 private:
  uint64_t state_;
};

}  // namespace lamina::conformance
