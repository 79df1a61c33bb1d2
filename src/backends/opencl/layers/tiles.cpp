#include "opencl/layers/tiles.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/error.h"

namespace lamina::opencl {
namespace {

enum class Method : uint8_t { Direct, Sliced, Staged };

struct Tiling {
  Method method;
  /// Of one work-item.
  int64_t tile_pixels;
  /// The tiles of a work-group, and the work-items that share the depth of each.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t slices = 1;

  int64_t group() const { return rows * columns * slices; }
  int64_t block_pixels() const { return rows * tile_pixels; }
  int64_t block_columns() const { return columns * kTileChannels; }
  std::string name() const { return fmt::format("{}x{}", block_pixels(), block_columns()); }

  int64_t blocks(const Products& products) const {
    return products.count * divide_rounding_up(products.pixels, block_pixels()) *
           divide_rounding_up(products.columns, block_columns());
  }

  int64_t items(const Products& products) const { return blocks(products) * group(); }

  /// The share of its results that lie within the output.
  double usage(const Products& products) const {
    return static_cast<double>(products.count * products.pixels * products.columns) /
           static_cast<double>(blocks(products) * block_pixels() * block_columns());
  }

  size_t local_bytes() const {
    const int64_t staged = slices * kStagedCells * (block_pixels() + 4 + block_columns());
    const int64_t cells = std::max(method == Method::Staged ? staged : 0, group() * kTileChannels);
    return static_cast<size_t>(cells) * sizeof(float);
  }
};

/// In order of preference: a larger block loads less for each result.
constexpr std::array kTilings{Tiling{Method::Staged, 8, 16, 16},
                              Tiling{Method::Staged, 8, 16, 8},
                              Tiling{Method::Staged, 4, 16, 8},
                              Tiling{Method::Staged, 4, 8, 4, 4},
                              Tiling{Method::Sliced, 4, 1, 4, 32},
                              Tiling{Method::Sliced, 1, 1, 4, 32},
                              Tiling{Method::Direct, 4},
                              Tiling{Method::Direct, 1},
                              Tiling{Method::Direct, 8}};

bool can_run(const Tiling& tiling, const Products& products, const DeviceTraits& device) {
  constexpr int64_t kMostItems = int64_t{1} << 30;
  if (tiling.method == Method::Direct) return true;
  return !products.is_depthwise && std::cmp_less_equal(tiling.group(), device.largest_group) &&
         tiling.local_bytes() <= device.local_bytes && tiling.items(products) <= kMostItems;
}

bool is_worth_timing(const Tiling& tiling, const Products& products, const DeviceTraits& device) {
  if (tiling.method == Method::Staged) return tiling.usage(products) >= 0.5;
  if (tiling.tile_pixels > 2 * products.pixels) return false;
  return tiling.method == Method::Direct ||
         (products.depth >= 2 * tiling.slices &&
          (products.pixels <= 4 || tiling.items(products) <= 2 * device.resident_items()));
}

/// A guess, for want of a timing.
bool is_likely(const Tiling& tiling, const Products& products, const DeviceTraits& device) {
  if (tiling.method == Method::Direct) {
    // With few work-items, each had better be short.
    const bool is_idle =
        device.has_local_memory && 8 * tiling.items(products) < device.resident_items();
    return tiling.tile_pixels == 1 || (tiling.tile_pixels == 4 && !is_idle);
  }
  if (!device.has_local_memory) return false;
  return tiling.method == Method::Sliced ||
         (products.taps * products.depth >= tiling.slices * kStagedCells &&
          tiling.usage(products) >= 0.75 && tiling.blocks(products) >= device.compute_units);
}

Variant variant_of(const Tiling& tiling, const Products& products) {
  const auto items = static_cast<size_t>(tiling.items(products));
  std::string macros = fmt::format("{} -DTILE_PIXELS={}", products.macros, tiling.tile_pixels);
  if (tiling.method == Method::Direct)
    return {{products.is_depthwise ? "depthwise" : "product", products.element_size, macros},
            items};
  macros += fmt::format(" -DGROUP_ROWS={} -DGROUP_COLUMNS={} -DGROUP_SLICES={}", tiling.rows,
                        tiling.columns, tiling.slices);
  const bool stages = tiling.method == Method::Staged;
  if (stages) macros += products.staging_macros;
  return {{stages ? "tiled_product" : "sliced_product", products.element_size, macros},
          items,
          static_cast<size_t>(tiling.group())};
}

}  // namespace

void require_known_tile(const std::string& name) {
  std::vector<std::string> names;
  for (const Tiling& tiling : kTilings) names.push_back(tiling.name());
  if (std::ranges::find(names, name) != names.end()) return;
  throw InvalidArgument(
      fmt::format("GpuAcc's Tile is {}; the tiles are {}", quote(name), join(names)));
}

std::vector<Variant> tile_variants(const Products& products, const DeviceTraits& device,
                                   const KernelOptions& options) {
  std::vector<Variant> variants;
  std::ptrdiff_t likely = 0;
  for (const Tiling& tiling : kTilings) {
    if (!can_run(tiling, products, device)) continue;
    if (tiling.name() == options.tile) return {variant_of(tiling, products)};
    if (!is_worth_timing(tiling, products, device)) continue;
    variants.insert(
        is_likely(tiling, products, device) ? variants.begin() + likely++ : variants.end(),
        variant_of(tiling, products));
  }
  return variants;
}

}  // namespace lamina::opencl
