// The functions that the table of products names. Included once for each target.

#if defined(LAMINA_CPU_TILE_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TILE_FUNCTIONS_INL_H
#undef LAMINA_CPU_TILE_FUNCTIONS_INL_H
#else
#define LAMINA_CPU_TILE_FUNCTIONS_INL_H
#endif

#include "cpu/products/panel.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

/// Whether a later instruction set with this target's vectors sums four products of bytes at once.
#define LAMINA_HAS_BYTE_DOTS (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64)

/// Whether a broadcast takes a load of its own, and half a vector is still some columns wide.
#define LAMINA_HAS_TWO_STEPS (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

inline constexpr bool kManyRegisters =
    has_32_registers(HWY_TARGET == HWY_AVX3 ? InstructionSet::Avx512 : InstructionSet::Baseline);

// gemm_tiles.cpp has these, on the targets whose table names them.
void multiply_floats(const PanelProduct& product);
void multiply_int16(const PanelProduct& product);
void multiply_int16_at_once(const PanelProduct& product);
void multiply_one_int16_row(const PanelProduct& product);
void multiply_one_int16_row_at_once(const PanelProduct& product);
void multiply_int16_by_bytes(const PanelProduct& product);
void multiply_bytes_by_dots(const PanelProduct& product);
void multiply_bytes_by_matrices(const PanelProduct& product);
void multiply_bytes_by_pairs(const PanelProduct& product);
ProductKernel::MultiplyRow multiply_row_of_floats, multiply_row_by_dots, multiply_row_by_matrices,
    multiply_row_by_pairs;

// half_tiles.cpp has these.
void pack_scaled_halves(const PanelPacking& panel);
void halve_windows(const PanelProduct& product);
void multiply_in_halves(const PanelProduct& product);

// narrow_tiles.cpp has this.
void multiply_floats_by_two_steps(const PanelProduct& product);

// plain_tiles.cpp has these.
void multiply_floats_along_depth(const PanelProduct& product);
void multiply_int16_along_depth(const PanelProduct& product);
void multiply_floats_by_channel(const PanelProduct& product);
void multiply_int32(const PanelProduct& product);
void multiply_int32_by_channel(const PanelProduct& product);
void multiply_int16_by_channel(const PanelProduct& product);

// compressed_tiles.cpp has these.
void multiply_halves(const PanelProduct& product);
void multiply_bfloats(const PanelProduct& product);
void multiply_codes4(const PanelProduct& product);
void multiply_codes8(const PanelProduct& product);

// block_tiles.cpp has these.
void multiply_blocks4_by_pairs(const PanelProduct& product);
void multiply_blocks8_by_pairs(const PanelProduct& product);
void multiply_blocks4_by_dots(const PanelProduct& product);
void multiply_blocks8_by_dots(const PanelProduct& product);
void multiply_blocks4_by_matrices(const PanelProduct& product);
void multiply_blocks8_by_matrices(const PanelProduct& product);
ProductKernel::MultiplyRow multiply_row_of_blocks4, multiply_row_of_blocks8;

inline constexpr size_t kSingleRowVectors = 8;
inline constexpr size_t kPlainTilePixels = 8;
/// The most rows in a tile of quantised blocks: each has two vectors of sums.
inline constexpr size_t kBlockTileRows = HWY_TARGET == HWY_AVX3 ? 6 : 4;

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
