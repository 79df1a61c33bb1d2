// The hash is Geoff Pike's FarmHash. All arithmetic is on uint64, and wraps.

#include "convert/fingerprint.h"

#include <array>

#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"

namespace lamina::nnapi {
namespace {

constexpr std::array<uint64_t, 3> kPrimes{0xc3a5c85c97cb3127, 0xb492b66fbe98f273,
                                          0x9ae16a3b2f90404f};
constexpr int64_t kPrefixBytes = 4;
constexpr int64_t kBlockBytes = 64;

Term operator^(Term a, Term b) { return binary(BinaryOperation::BitwiseXor, a, b); }
Term operator<<(Term a, int bits) { return binary(BinaryOperation::ShiftLeft, a, bits); }
Term operator>>(Term a, int bits) { return binary(BinaryOperation::ShiftRight, a, bits); }
Term rotated(Term a, int bits) { return (a >> bits) ^ (a << (64 - bits)); }
Term folded(Term a) { return a ^ (a >> 47); }

Term blended(Term a, Term b, Term factor) {
  return folded((folded((a ^ b) * factor) ^ b) * factor) * factor;
}

/// Every prefix with every row. They stay apart, so that no row is stored once for each prefix.
class Keys {
 public:
  Keys(Term prefixes, Term rows)
      : prefixes_(prefixes.reshape({prefixes.shape()[0], 1, kPrefixBytes})
                      .then(Pad{{0, 0, 0}, {0, 0, 8}})),
        rows_(rows.then(Pad{{0, kPrefixBytes}, {0, 0}})) {}

  int64_t length() const { return rows_.shape()[1]; }
  Term exact(uint64_t value) const { return rows_.constant(Tensor::of<uint64_t>({}, {value})); }

  /// The little-endian number at an offset, which counts from the end if it is negative.
  Term at(int64_t offset, DataType type = DataType::UInt64) const {
    const int64_t first = offset < 0 ? length() + offset : offset;
    const auto read = [&](Term bytes) {
      const Term word =
          bytes.columns(first, static_cast<int64_t>(size_of(type))).then(Bitcast{type});
      return type == DataType::UInt64 ? word : word.cast(DataType::UInt64);
    };
    return first < kPrefixBytes ? read(prefixes_) ^ read(rows_) : read(rows_);
  }

 private:
  Term prefixes_;
  Term rows_;
};

/// For 4 to 64 bytes.
Term short_hash(const Keys& keys) {
  const int64_t length = keys.length();
  const Term prime = keys.exact(kPrimes[2]);
  const Term factor = keys.exact(kPrimes[2] + (2 * static_cast<uint64_t>(length)));
  if (length < 8) {
    return blended((keys.at(0, DataType::UInt32) << 3) + static_cast<double>(length),
                   keys.at(-4, DataType::UInt32), factor);
  }
  if (length <= 16) {
    const Term head = keys.at(0) + prime;
    const Term tail = keys.at(-8);
    return blended((rotated(tail, 37) * factor) + head, (rotated(head, 25) + tail) * factor,
                   factor);
  }
  // A round takes two words from the front of the key and two from its end.
  const auto round = [&](Term first, Term second, Term third, Term fourth, Term salt) {
    const Term sum = rotated(first + second, 43) + rotated(third, 30) + fourth;
    return std::pair(sum, blended(sum, first + rotated(second + salt, 18) + third, factor));
  };
  const Term head = keys.at(0) * keys.exact(kPrimes[length <= 32 ? 1 : 2]);
  const auto [sum, hash] =
      round(head, keys.at(8), keys.at(-8) * factor, keys.at(-16) * prime, prime);
  if (length <= 32) return hash;
  return round(keys.at(16) * factor, keys.at(24), (sum + keys.at(-32)) * factor,
               (hash + keys.at(-24)) * factor, head)
      .second;
}

/// What a long key's hash carries from block to block.
struct HashState {
  using Pair = std::array<Term, 2>;

  /// Takes in the block at `offset`. The last block has a factor of its own, and weighs more.
  void absorb(const Keys& keys, int64_t offset, Term factor, double weight) {
    const auto word = [&](int64_t index) { return keys.at(offset + (8 * index)); };
    const auto stirred = [&](int64_t first, Term a, Term b) -> Pair {
      const Term opening = a + word(first);
      const Term sum = opening + word(first + 1) + word(first + 2);
      const Term closing = word(first + 3);
      return {sum + closing, rotated(b + opening + closing, 21) + rotated(sum, 44) + opening};
    };
    const Term next_z = (rotated(x + y + front[0] + word(1), 37) * factor) ^ (back[1] * weight);
    y = (rotated(y + front[1] + word(6), 42) * factor) + (front[0] * weight) + word(5);
    x = rotated(z + back[0], 33) * factor;
    z = next_z;
    front = stirred(0, front[1] * factor, z + back[0]);
    back = stirred(4, x + back[1], y + word(2));
  }

  Term x;
  Term y;
  Term z;
  /// From the two halves of the latest block.
  Pair front;
  Pair back;
};

Term long_hash(const Keys& keys) {
  constexpr uint64_t kSeed = 81;
  const Term zero = keys.exact(0);
  const Term prime = keys.exact(kPrimes[1]);
  const uint64_t y = (kSeed * kPrimes[1]) + 113;
  HashState state{keys.at(0) + keys.exact(kSeed * kPrimes[2]),
                  keys.exact(y),
                  folded(keys.exact((y * kPrimes[2]) + 113)) * keys.exact(kPrimes[2]),
                  {zero, zero},
                  {zero, zero}};
  const int64_t blocks = unrolled((keys.length() - 1) / kBlockBytes);
  for (int64_t block = 0; block < blocks; ++block)
    state.absorb(keys, block * kBlockBytes, prime, 1);

  // The last block ends with the key, and so may overlap the one before.
  auto& [x, mixed, z, front, back] = state;
  const Term factor = prime + (binary(BinaryOperation::BitwiseAnd, z, 0xFF) << 1);
  back[0] = back[0] + static_cast<double>((keys.length() - 1) % kBlockBytes);
  front[0] = front[0] + back[0];
  back[0] = back[0] + front[0];
  state.absorb(keys, -kBlockBytes, factor, 9);
  return blended(blended(front[0], back[0], factor) + (folded(mixed) * keys.exact(kPrimes[0])) + z,
                 blended(front[1], back[1], factor) + x, factor);
}

}  // namespace

Term fingerprints(Term prefixes, Term rows) {
  const Keys keys(prefixes, rows);
  return keys.length() <= kBlockBytes ? short_hash(keys) : long_hash(keys);
}

}  // namespace lamina::nnapi
