#include "opencl/opencl_backend.h"

#include "opencl/layers/table.h"
#include "opencl/region/region_workload.h"

namespace lamina::opencl {
namespace {

constexpr const char* kId = "GpuAcc";

Capabilities capabilities_of(const Device& device) {
  Capabilities capabilities = StandardCapabilities{.non_const_weights = true,
                                                   .pre_import_io_tensors = false,
                                                   .externally_managed_memory = false,
                                                   .multi_axis_packing = false}
                                  .list();
  capabilities.push_back({"Device", device.name()});
  capabilities.push_back({"MaxTensorElements", static_cast<uint32_t>(device.most_elements())});
  return capabilities;
}

class OpenClBackend final : public Backend {
 public:
  OpenClBackend(std::shared_ptr<Gpu> gpu, LayerTable layers, bool caches)
      : Backend(kId, capabilities_of(gpu->device), layers.kernels()),
        gpu_(std::move(gpu)),
        layers_(std::move(layers)),
        caches_(caches) {}

  /// The programs, and the work-group sizes.
  int cache_files() const override { return caches_ ? 2 : 0; }

  /// Nominal: a modest GPU behind a bus of 5 GB/s.
  Costs costs() const override {
    return {.seconds_per_operation = 5e-12,
            .seconds_per_region = 1e-4,
            .seconds_per_copied_byte = 2e-10};
  }

  std::vector<Step> compile(const Region& region) const override {
    require_own_driver();
    Builder builder(region, gpu_->device);
    while (builder.advance()) layers_.lower(builder);

    std::vector<Step> steps(1);
    Step& step = steps[0];
    Recipe recipe = builder.finish(step);
    for (const Node& node : region.nodes) step.layers.push_back(&node);
    step.kernel = "opencl_x" + std::to_string(recipe.launches.size());
    step.precompiled = true;
    step.workload = make_region_workload(gpu_, std::move(recipe));
    return steps;
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  LayerTable layers_;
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
  const std::string directory = cache_directory(options);
  auto gpu = std::make_shared<Gpu>(option<std::string>(options, "Device"), directory,
                                   option<bool>(options, "TuningEnabled"));
  LayerTable layers(gpu->device.most_elements());
  return std::make_shared<OpenClBackend>(std::move(gpu), std::move(layers), !directory.empty());
}

}  // namespace

BackendFactory factory() {
  return {kId,
          {{"Device", std::string()},
           {"CacheEnabled", true},
           {"CacheDirectory", std::string()},
           {"TuningEnabled", false}},
          start};
}

}  // namespace lamina::opencl
