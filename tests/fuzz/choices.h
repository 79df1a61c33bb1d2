#pragma once

#include <cstdint>
#include <random>
#include <span>

#include "lamina/tensor.h"

namespace lamina::fuzz {

/// Options, shapes and data that follow from a fuzzer's input, so that a finding repeats.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> input);

  uint64_t below(uint64_t count) { return random_() % count; }
  bool one_in(uint64_t count) { return below(count) == 0; }
  auto pick(const auto& list) { return list[below(std::size(list))]; }

  /// Mostly small numbers, which pass as indexes and extents; sometimes extremes or any bits.
  Tensor tensor(const TensorInfo& info);

 private:
  std::mt19937_64 random_;
};

}  // namespace lamina::fuzz
