#pragma once

#include <cstdint>
#include <vector>

#include "lamina/data_type.h"
#include "lamina/layer.h"

namespace lamina {

LAMINA_ENUM(RandomDistribution,
            Bits,     // uint32: the words themselves.
            Uniform,  // In [0, 1): float32 from a word's low 23 bits, or float64 from the low 20
                      // bits of one word followed by all of the next.
            Normal    // float32. Two uniform numbers u and v give r sin(2 pi v) and r cos(2 pi v),
                      // where r is sqrt(-2 ln(max(u, 1e-7))).
)

/// The generators of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
LAMINA_ENUM(RandomGenerator,
            Philox,   // Philox4x32-10, with four words in a block.
            Threefry  // Threefry2x32-20, with two. It ignores the stream.
)

/// Takes a key, a position and a stream, each one int64. The output is made from the 32-bit words
/// of the generator's blocks, in order. Block `i` has `position + i` as the low half of its counter
/// and `stream` as the high half. The layer keeps nothing: equal inputs give equal numbers.
struct RandomNumbers {
  RandomDistribution distribution = RandomDistribution::Uniform;
  std::vector<int64_t> shape{};
  DataType type = DataType::Float32;
  RandomGenerator generator = RandomGenerator::Philox;
  LAMINA_LAYER(RandomNumbers, distribution, shape, type, generator)
};

}  // namespace lamina
