#include "cpu/products/product_table.h"

#include "cpu/products/packing.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/product_table.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/tile_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

std::span<const ProductKernel> product_table() {
  using enum InstructionSet;
  using enum OperandTypes;
  using enum ProductForm;
  constexpr InstructionSet kOwn = HWY_TARGET == HWY_AVX3   ? Avx512
                                  : HWY_TARGET == HWY_AVX2 ? Avx2
                                                           : Baseline;
  [[maybe_unused]] constexpr InstructionSet kDots = kNeon            ? DotProd
                                                    : kOwn == Avx512 ? Avx512Vnni
                                                                     : AvxVnni;
  constexpr ProductKernel::Tile kTile{6, kManyRegisters ? 4 : 2};
  constexpr ProductKernel::Tile kPlainTile{kPlainTilePixels, 1};
  constexpr size_t kLanes = float_lanes(kOwn);
  constexpr ProductKernel::Tile kBlockTile{kBlockTileRows, 2};
  // On x86, 16-bit integers manage about five products in the time of three floats.
  constexpr double kPairCost = kNeon ? 1 : 0.6;
  // clang-format off
  static constexpr ProductKernel kRows[] = {
      {"floats", kOwn, Float, kTile, 1, 1, pack_words, multiply_floats, Matrix,
       multiply_row_of_floats},
      {"floats along the depth", kOwn, Float, {kLanes, 1}, kLanes, 1, pack_along_depth,
       multiply_floats_along_depth, AlongDepth},
      {"floats by channel", kOwn, Float, kPlainTile, 1, 2, pack_words, multiply_floats_by_channel,
       ByChannel},
      {"int32", kOwn, Int32, kPlainTile, 1, 2, pack_words, multiply_int32},
      {"int32 by channel", kOwn, Int32, kPlainTile, 1, 2, pack_words, multiply_int32_by_channel,
       ByChannel},
      {"int16 along the depth", kOwn, Int16, {kLanes, 1}, 2 * kLanes, kPairCost, pack_along_depth,
       multiply_int16_along_depth, AlongDepth},
      {"int16 by channel", kOwn, Int16, kPlainTile, 1, 3, pack_integers, multiply_int16_by_channel,
       ByChannel},
      {"int16", kOwn, Int16, kTile, 2, kPairCost, pack_integers, multiply_int16},
      {"one int16 row", kOwn, Int16Int8, {1, kSingleRowVectors}, 2, kPairCost, pack_integers,
       multiply_one_int16_row},
      {"floats by float16", kOwn, Halves, kTile, 4, 1, pack_halves, multiply_halves},
      {"floats by bfloat16", kOwn, BFloats, kTile, 4, 1, pack_halves, multiply_bfloats},
      {"floats by 4 bits", kOwn, Codes4, kTile, 8, 1, pack_codes, multiply_codes4},
      {"floats by 8 bits", kOwn, Codes8, kTile, 4, 1, pack_codes, multiply_codes8},
      {"blocks by 4 bits, in pairs", kOwn, BlocksByCodes4, kBlockTile, 8, kPairCost * 0.6,
       pack_codes, multiply_blocks4_by_pairs},
      {"blocks by 8 bits, in pairs", kOwn, BlocksByCodes8, kBlockTile, 4, kPairCost * 1.2,
       pack_codes, multiply_blocks8_by_pairs},
#if HWY_ARCH_ARM_A64
      {"bytes, in pairs", kOwn, Bytes, {4, 4}, 4, 0.6, pack_byte_pairs, multiply_bytes_by_pairs,
       Matrix, multiply_row_by_pairs},
#else
      {"int16 by bytes", kOwn, Int16Bytes, kTile, 2, kPairCost, pack_integers,
       multiply_int16_by_bytes},
#endif
#if LAMINA_HAS_TWO_STEPS
      {"floats, two steps at once", kOwn, Float, {6, 3}, 2, 1, pack_along_depth,
       multiply_floats_by_two_steps, TwoSteps},
#endif
#if LAMINA_HAS_BYTE_DOTS
      {"bytes, in fours", kDots, Bytes, kTile, 4, 0.25, pack_integers, multiply_bytes_by_dots,
       Matrix, multiply_row_by_dots},
      {"blocks by 4 bits, in fours", kDots, BlocksByCodes4, kBlockTile, 8, 0.32, pack_codes,
       multiply_blocks4_by_dots, Matrix, kNeon ? multiply_row_of_blocks4 : nullptr},
      {"blocks by 8 bits, in fours", kDots, BlocksByCodes8, kBlockTile, 4, 0.32, pack_codes,
       multiply_blocks8_by_dots, Matrix, kNeon ? multiply_row_of_blocks8 : nullptr},
#endif
#if HWY_TARGET == HWY_AVX3
      {"int16, fused", Avx512Vnni, Int16, kTile, 2, 0.5, pack_integers, multiply_int16_at_once},
      {"one int16 row, fused", Avx512Vnni, Int16Int8, {1, kSingleRowVectors}, 2, 0.5,
       pack_integers, multiply_one_int16_row_at_once},
#elif HWY_ARCH_ARM_A64
      {"floats, in halves", DotProd, InHalves, kTile, 1, 0.6, pack_scaled_halves, multiply_in_halves,
       Matrix, nullptr, halve_windows},
      {"bytes, in matrices", I8mm, Bytes, kTile, 8, 0.125, pack_integers,
       multiply_bytes_by_matrices, Matrix, multiply_row_by_matrices},
      {"blocks by 4 bits, in matrices", I8mm, BlocksByCodes4, kBlockTile, 8, 0.28, pack_codes,
       multiply_blocks4_by_matrices, Matrix, multiply_row_of_blocks4},
      {"blocks by 8 bits, in matrices", I8mm, BlocksByCodes8, kBlockTile, 4, 0.28, pack_codes,
       multiply_blocks8_by_matrices, Matrix, multiply_row_of_blocks8},
#endif
  };
  // clang-format on
  return kRows;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

std::span<const ProductKernel> product_table(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::product_table)();
}

const ProductKernel* product_kernel(InstructionSet set, OperandTypes operands, ProductForm form) {
  const ProductKernel* fastest = nullptr;
  for (const ProductKernel& row : product_table(set)) {
    if (row.operands == operands && row.form == form && row.needs <= set) fastest = &row;
  }
  return fastest;
}

OperandTypes quantized_operands(InstructionSet set) {
  return product_kernel(set, OperandTypes::Bytes) != nullptr ? OperandTypes::Bytes
                                                             : OperandTypes::Int16;
}

}  // namespace lamina::cpu
#endif
