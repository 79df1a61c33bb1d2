#pragma once

// The constants of `RandomNumbers`.

#include <array>
#include <cstddef>
#include <cstdint>

#include "lamina/layers/random.h"

namespace lamina {

inline constexpr int kPhiloxRounds = 10;
inline constexpr std::array<uint32_t, 2> kPhiloxFactors{0xD2511F53, 0xCD9E8D57};
/// What each round adds to the halves of the key.
inline constexpr std::array<uint32_t, 2> kPhiloxKeySteps{0x9E3779B9, 0xBB67AE85};

/// Threefry adds a part of the key after each group of four rounds.
inline constexpr uint32_t kThreefryGroups = 5;
inline constexpr std::array<std::array<int, 4>, 2> kThreefryRotations{
    {{13, 15, 26, 6}, {17, 29, 16, 24}}};
inline constexpr uint32_t kThreefryParity = 0x1BD11BDA;

/// The least uniform number whose logarithm is taken.
inline constexpr float kLeastUniform = 1e-7F;

/// Decides one block of words.
struct RandomCounter {
  uint64_t key;
  uint64_t position;
  uint64_t stream;

  std::array<uint32_t, 2> key_words() const {
    return {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32U)};
  }
};

constexpr size_t words_per_block(RandomGenerator generator) {
  return generator == RandomGenerator::Philox ? 4 : 2;
}

constexpr double wide_fraction(uint32_t high, uint32_t low) {
  return static_cast<double>((int64_t{high & 0xFFFFFU} << 32U) | low) * 0x1p-52;
}

}  // namespace lamina
