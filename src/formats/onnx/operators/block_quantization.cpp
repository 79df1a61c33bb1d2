// ONNX Runtime's operators for weights that are packed into bytes, with a scale for each block.

#include <algorithm>
#include <array>
#include <bit>

#include "core/checked.h"
#include "graph/codes.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "onnx/operators/codes.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

int32_t block_size(const Operator& op, Value codes, std::optional<int64_t> fallback = {}) {
  const int32_t block = op.int32("block_size", fallback);
  if (block < 16 || !std::has_single_bit(static_cast<uint32_t>(block))) {
    invalid("block_size is {} for {}; a power of two from 16 is expected", block, described(codes));
  }
  return block;
}

int32_t code_bits(const Operator& op) {
  const int32_t bits = op.count("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw Untranslatable{fmt::format("attribute 'bits' is {}", bits)};
  return bits;
}

void require_bytes(Value x, std::string_view role) {
  if (x.type() != DataType::UInt8) invalid("{} is {}; uint8 is expected", role, described(x));
}

/// What a table of 16 entries holds for each half of each byte, along a new last axis that has the
/// low half first.
Value look_up_halves(Value bytes, const Tensor& table) {
  const Value halves = add_layer(Decompress{}, {add_layer(Bitcast{DataType::UInt4}, {bytes})});
  return gather(constant(bytes.graph(), table), cast(halves, DataType::Int32), 0);
}

/// The unsigned codes in bytes, lowest bits first, in `shape`. Codes of 2 bits get 4.
Value unpacked(Value bytes, int32_t bits, const Integers& shape) {
  if (bits == 2) {
    std::array<uint8_t, 16> spread{};
    for (size_t pair = 0; pair < spread.size(); ++pair)
      spread[pair] = static_cast<uint8_t>((pair % 4) + (pair / 4 * 16));
    bytes = look_up_halves(bytes, Tensor::of<uint8_t>({16}, spread));
  }
  return reshape(bits == 8 ? bytes : add_layer(Bitcast{DataType::UInt4}, {bytes}), shape);
}

/// Zero points of `shape`, from bytes in which each row starts afresh.
Value unpacked_zero_points(Value bytes, int32_t bits, const Integers& shape) {
  const int32_t per_byte = 8 / bits;
  Integers padded = shape;
  padded.back() = round_up<int64_t>(shape.back(), per_byte);
  require_bytes(bytes, "zero_points");
  require_elements(bytes, "zero_points", product(padded) / per_byte);
  return slice(in_whole_bytes(unpacked(bytes, bits, padded)), -1, 0, shape.back());
}

void require_depth(Value x, int64_t depth) {
  if (x.extent(-1) != depth) invalid("A is {}; a depth of {} is expected", described(x), depth);
}

/// Whether g_idx says only what is so without it.
bool are_groups_in_order(Value groups, int32_t block) {
  if (!groups.is_present()) return true;
  if (!groups.is_constant()) return false;
  int64_t place = 0;
  return std::ranges::all_of(groups.integers(),
                             [&](int64_t group) { return group == place++ / block; });
}

/// The weights as floats [N, K], where `groups` [K] names the block of each column.
Value regrouped(const Codes& weights, Value zero_points, Value groups) {
  const Value codes = add_layer(Decompress{}, {weights.codes});
  const Value zero = zero_points.is_present()
                         ? gather(cast(zero_points, DataType::Float32), groups, 1)
                         : scalar_like(codes, weights.coding.zero_point);
  return (slice(codes, 1, 0, groups.elements()) - zero) * gather(weights.scales, groups, 1);
}

/// What zero points that are floats add to the product with the codes' own zero point: in each
/// block, the sum of the inputs times one number.
Value zero_point_terms(Value x, const Codes& weights, Value zero_points) {
  Dims blocks = x.dims();
  blocks.back() = weights.scales.extent(1);
  blocks.emplace_back(weights.coding.block);
  const Value sums = reduce(ReduceOperation::Sum, reshape_as(x, blocks), {-1});
  return add_layer(FullyConnected{},
                   {sums, (weights.coding.zero_point - zero_points) * weights.scales});
}

Values matmul_nbits(const Operator& op) {
  const int64_t depth = op.count("K");
  const int64_t outputs = op.count("N");
  const int32_t bits = code_bits(op);
  const int32_t block = block_size(op, op[1]);
  const Integers blocks = shape_of_blocks({outputs, depth}, 1, block);
  const int64_t padded_depth = blocks[1] * block;
  if (op.integer("weight_prepacked", 0) != 0)
    throw Untranslatable{"its weights are packed for another engine"};
  require_depth(op[0], depth);
  require_bytes(op[1], "B");
  require_elements(op[1], "B", checked_mul(outputs, padded_depth * bits / 8));
  require_elements(op[2], "scales", product(blocks));
  require_elements(op.optional(5), "bias", outputs);

  Codes weights{{1, block, 1 << (bits - 1)},
                unpacked(op[1], bits, {outputs, padded_depth}),
                reshape(widened(op[2]), blocks)};
  Value real_zero_points;
  if (op.has(3) && is_float(op[3].type())) {
    require_elements(op[3], "zero_points", product(blocks));
    real_zero_points = reshape(widened(op[3]), blocks);
  } else if (op.has(3)) {
    weights.zero_points = unpacked_zero_points(op[3], bits, blocks);
  }
  const Value bias = op.has(5) ? reshape(widened(op[5]), {outputs}) : Value();

  if (!are_groups_in_order(op.optional(4), block)) {
    if (op[4].elements() != padded_depth) require_elements(op[4], "g_idx", depth);
    const Value floats =
        regrouped(weights, real_zero_points.is_present() ? real_zero_points : weights.zero_points,
                  slice(reshape(op[4], {op[4].elements()}), 0, 0, depth));
    return {cast(add_layer(FullyConnected{}, {widened(op[0]), floats, bias}), op[0].type())};
  }
  // Zeros meet the codes that fill up the last block, so that the weights need no copy.
  const Value x = pad(widened(op[0]), -1, 0, padded_depth - depth);
  constexpr int64_t kInt8Accuracy = 4;
  const bool may_round =
      op.integer("accuracy_level", 0) == kInt8Accuracy && !real_zero_points.is_present();
  const InputQuantization rounding =
      may_round ? by_block_if_possible(block) : InputQuantization::Never;
  Value y = rounding != InputQuantization::Never || are_large_weights(weights.codes.info())
                ? weights.product(x, bias, rounding)
                : add_layer(FullyConnected{}, {x, weights.decompressed(), bias});
  if (real_zero_points.is_present()) y = y + zero_point_terms(x, weights, real_zero_points);
  return {cast(y, op[0].type())};
}

/// The values of bitsandbytes' two formats, FP4 and NF4, by code.
constexpr std::array<std::array<float, 16>, 2> kBnbValues{{
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F,  //
     0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
}};

/// Its values are not evenly spaced, as `Decompress` needs, so the weights become floats.
Values matmul_bnb4(const Operator& op) {
  const int64_t depth = op.count("K");
  const int64_t outputs = op.count("N");
  const int64_t count = depth * outputs;
  const int64_t block = block_size(op, op[1]);
  const int64_t blocks = divide_rounding_up(count, block);
  const int64_t format = op.integer("quant_type");
  if (format != 0 && format != 1) invalid("quant_type is {}; 0 or 1 is expected", format);
  const bool is_forward = op.flag("transB", true);
  require_depth(op[0], is_forward ? depth : outputs);
  require_bytes(op[1], "B");
  require_elements(op[1], "B", (count + 1) / 2);
  require_elements(op[2], "absmax", blocks);

  // Blocks run on from row to row, and a byte has its high half first.
  const int64_t bytes = op[1].elements();
  const Value whole_blocks = pad(reshape(op[1], {bytes}), 0, 0, (blocks * block / 2) - bytes);
  const Value values =
      reverse(look_up_halves(whole_blocks, Tensor::of<float>({16}, kBnbValues.at(format))), 1);
  const Value flat = reshape(
      reshape(values, {blocks, block}) * reshape(widened(op[2]), {blocks, 1}), {blocks * block});
  const Value weights = reshape(slice(flat, 0, 0, count), {outputs, depth});
  return {cast(add_layer(FullyConnected{!is_forward}, {widened(op[0]), weights}), op[0].type())};
}

Codes block_quantized_table(const Operator& op) {
  const Value data = op[0];
  const bool is_packed = data.type() == DataType::UInt8;
  if (!is_packed && !is_4_bit(data.type()))
    invalid("data is {}; int4, uint4 or uint8 is expected", described(data));
  const int32_t axis = data.axis(op.integer("quantize_axis", 1));
  const int32_t block = block_size(op, data, 128);
  const int32_t bits = is_packed ? code_bits(op) : 4;
  Integers shape = data.shape();
  if (is_packed) shape.back() *= 8 / bits;
  const Integers blocks = shape_of_blocks(shape, axis, block);
  require_extents(op[2], "scales", blocks);
  if (!is_packed) {
    require_extents(op.optional(3), "zero_points", blocks);
    return {{axis, block}, data, widened(op[2]), in_whole_bytes(op.optional(3))};
  }
  return {{axis, block, 1 << (bits - 1)},
          unpacked(data, bits, shape),
          widened(op[2]),
          op.has(3) ? unpacked_zero_points(op[3], bits, blocks) : Value()};
}

Values gather_block_quantized(const Operator& op) {
  const Codes table = block_quantized_table(op);
  const int32_t axis = table.codes.axis(op.integer("gather_axis", 0));
  // An index that is out of range gives zeros.
  const auto extent = static_cast<double>(table.codes.extent(axis));
  const Value is_inside = both(op[1] >= -extent, op[1] < extent);
  Dims spread = is_inside.dims();
  spread.insert(spread.end(), table.codes.rank() - axis - 1, 1);
  const Value rows = table.gathered(where(is_inside, op[1], 0), axis);
  return {cast(where(reshape_as(is_inside, spread), rows, 0), op[2].type())};
}

constexpr Translator kBlockQuantizationTranslators[] = {
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized,
     "data indices scales zero_points", "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.MatMulBnb4", matmul_bnb4, "A B absmax",
     "K N block_size quant_type training_mode transB"},
    {"com.microsoft.MatMulNBits", matmul_nbits, "A B scales zero_points g_idx bias",
     "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

Translators block_quantization_translators() { return kBlockQuantizationTranslators; }

}  // namespace lamina::onnx
