// Pack and Unpack, as changes of base: codes to groups, groups to bits, and bits to words.

#include <bit>

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// `count` digits in base `base`, the least significant first.
struct Digits {
  int64_t base;
  int64_t count;

  Value place_values(Graph& graph) const {
    Integers values{1};
    while (std::ssize(values) < count) values.push_back(values.back() * base);
    return vector_of(graph, values);
  }

  /// Turns each run of digits along the last axis into a number, padding the last run with zeros.
  Value join(Value digits) const {
    const int64_t numbers = divide_rounding_up(digits.extent(-1), count);
    const Value padded = pad(digits, -1, 0, (numbers * count) - digits.extent(-1));
    const Value runs =
        reshape(padded, joined(part(digits.shape(), 0, digits.rank() - 1), {numbers, count}));
    return reduce(ReduceOperation::Sum, runs * place_values(digits.graph()), {-1});
  }

  Value split(Value numbers) const {
    const Value digits = floor_mod(unsqueeze(numbers, -1) / place_values(numbers.graph()),
                                   static_cast<double>(base));
    return reshape(
        digits, joined(part(numbers.shape(), 0, numbers.rank() - 1), {numbers.extent(-1) * count}));
  }
};

struct Packing {
  Digits codes;
  Digits group_bits;
  Digits word_bits;
};

Packing read_packing(const Operator& op, DataType word) {
  const int64_t bits = op.count("bits", 1);
  const Digits codes = op.has("bits") ? Digits{bits <= 8 ? 1 << bits : 0, 1}
                                      : Digits{op.count("radix"), op.count("group_size")};
  if (codes.base < 2 || codes.base > 256) invalid("a code must take from 2 to 256 values");
  if (word != DataType::UInt8 && word != DataType::UInt32)
    invalid("words are {}; uint8 or uint32 is expected", to_string(word));
  int64_t groups = 1;
  for (int64_t i = 0; i < codes.count; ++i) groups = checked_mul(groups, codes.base);
  return {codes,
          {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(groups - 1)))},
          {2, 8 * static_cast<int64_t>(size_of(word))}};
}

Values pack(const Operator& op) {
  const DataType word = op.type("output_type", DataType::UInt8);
  const Packing packing = read_packing(op, word);
  const int64_t axis = op.integer("axis", -1);
  const Value groups = packing.codes.join(cast(move_axis(op[0], axis, -1), DataType::Int64));
  return {
      move_axis(cast(packing.word_bits.join(packing.group_bits.split(groups)), word), -1, axis)};
}

Values unpack(const Operator& op) {
  const Packing packing = read_packing(op, op[0].type());
  const int64_t axis = op.integer("axis", -1);
  const Value bits = packing.word_bits.split(cast(move_axis(op[0], axis, -1), DataType::Int64));
  const Value codes =
      slice(packing.codes.split(packing.group_bits.join(bits)), -1, 0, op[1].integer());
  return {move_axis(cast(codes, DataType::UInt8), -1, axis)};
}

constexpr Translator kPackingTranslators[] = {
    {"Pack", pack, "X", "axis bits group_size output_type radix"},
    {"Unpack", unpack, "X $count", "axis bits group_size radix"},
};

}  // namespace

Translators packing_translators() { return kPackingTranslators; }

}  // namespace lamina::onnx
