#include "opencl/opencl_backend.h"

#include "core/checked.h"
#include "opencl/layers/table.h"
#include "opencl/layers/tiles.h"
#include "opencl/region/session.h"

namespace lamina::opencl {
namespace {

constexpr const char* kId = "GpuAcc";

Capabilities capabilities_of(const DeviceTraits& device, const KernelOptions& options) {
  Capabilities capabilities =
      StandardCapabilities{.non_const_weights = true,
                           .pre_import_io_tensors = device.import_alignment != 0,
                           .externally_managed_memory = false,
                           .multi_axis_packing = false,
                           .has_fp16 = options.multiplies_halves}
          .list();
  capabilities.push_back({"Device", device.name});
  capabilities.push_back({"MaxTensorElements", static_cast<uint32_t>(device.most_elements)});
  return capabilities;
}

/// The layers that a region gives up when the device runs out of memory at layer `culprit`. They
/// are at least its last quarter, so that few attempts find a part that fits.
std::vector<const Node*> layers_to_shed(const Region& region, size_t culprit) {
  const size_t count = region.nodes.size();
  const size_t first = std::min(culprit, count - divide_rounding_up<size_t>(count, 4));
  std::vector<const Node*> layers;
  for (const Node& node : region.nodes.subspan(first)) layers.push_back(&node);
  return layers;
}

class OpenClBackend final : public Backend {
 public:
  OpenClBackend(std::shared_ptr<Gpu> gpu, LayerTable layers, KernelOptions options, bool caches)
      : Backend(kId, capabilities_of(gpu->device.traits(), options), layers.kernels()),
        gpu_(std::move(gpu)),
        layers_(std::move(layers)),
        options_(std::move(options)),
        caches_(caches) {}

  /// The programs, and the tuner's choices.
  int cache_files() const override { return caches_ ? 2 : 0; }

  /// Nominal: a modest GPU behind a bus of 5 GB/s.
  Costs costs() const override {
    return {.seconds_per_operation = 5e-12,
            .seconds_per_region = 1e-4,
            .seconds_per_copied_byte = 2e-10};
  }

  std::unique_ptr<DeviceContext> open() const override { return open_session(gpu_); }

  std::vector<Step> compile(const Region& region) const override {
    require_own_driver();
    Builder builder(region, gpu_->device, options_);
    try {
      while (builder.advance()) layers_.lower(builder);
      Recipe recipe = builder.finish();
      std::string kernel = "opencl_x" + std::to_string(recipe.launches.size());
      std::vector<Step> steps;
      steps.push_back(
          region.step(make_region_workload(gpu_, std::move(recipe)), std::move(kernel)));
      return steps;
    } catch (const OutOfMemory& error) {
      throw HandBack(layers_to_shed(region, builder.position()), error.what());
    }
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  LayerTable layers_;
  KernelOptions options_;
  bool caches_;
};

template <class T>
T option(std::span<const Setting> options, std::string_view name) {
  return std::get<T>(get_capability(options, name).value());
}

std::string cache_directory(std::span<const Setting> options) {
  if (!option<bool>(options, "CacheEnabled")) return {};
  const auto named = option<std::string>(options, "CacheDirectory");
  return named.empty() ? default_cache_directory() : named;
}

std::shared_ptr<const Backend> start(std::span<const Setting> options) {
  const auto tile = option<std::string>(options, "Tile");
  if (!tile.empty()) require_known_tile(tile);
  const std::string directory = cache_directory(options);
  auto gpu = std::make_shared<Gpu>(option<std::string>(options, "Device"), directory,
                                   option<bool>(options, "TuningEnabled"));
  const DeviceTraits& device = gpu->device.traits();
  LayerTable layers(device.most_elements);
  KernelOptions kernels{tile, device.has_halves && option<bool>(options, "FastMathEnabled")};
  return std::make_shared<OpenClBackend>(std::move(gpu), std::move(layers), std::move(kernels),
                                         !directory.empty());
}

}  // namespace

BackendFactory factory() {
  return {kId,
          {{"Device", std::string()},
           {"CacheEnabled", true},
           {"CacheDirectory", std::string()},
           {"TuningEnabled", false},
           {"FastMathEnabled", false},
           {"Tile", std::string()}},
          start};
}

}  // namespace lamina::opencl
