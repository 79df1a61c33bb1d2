// The backend SimNpu, which joins Lamina to the simulated chip. See docs/writing-a-backend.md.

#include <lamina/backend/plugin.h>

#include <cstdio>
#include <cstring>

#include "chip.h"
#include "compiler.h"

namespace {

using namespace lamina;

std::shared_ptr<std::byte> allocate_on_chip(size_t bytes) {
  std::shared_ptr<std::byte> block = npu::allocate(bytes);
  if (!block) throw OutOfMemory("SimNpu has no room for " + std::to_string(bytes) + " more bytes");
  return block;
}

struct NpuBuffer final : DeviceBuffer {
  std::shared_ptr<std::byte> owner;
  std::byte* address = nullptr;
};

class NpuContext final : public DeviceContext {
 public:
  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    auto buffer = std::make_unique<NpuBuffer>();
    buffer->owner = allocate_on_chip(bytes);
    buffer->address = buffer->owner.get();
    return buffer;
  }

  std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory) override {
    if (reinterpret_cast<uintptr_t>(memory.address) % npu::kAlignment != 0) return nullptr;
    auto buffer = std::make_unique<NpuBuffer>();
    buffer->address = static_cast<std::byte*>(memory.address);
    return buffer;
  }

  void upload(DeviceBuffer& to, const void* from, size_t bytes) override {
    queue_.copy(static_cast<NpuBuffer&>(to).address, from, bytes);
  }

  void download(void* to, const DeviceBuffer& from, size_t bytes) override {
    queue_.copy(to, static_cast<const NpuBuffer&>(from).address, bytes);
  }

  void launch(const std::byte* program, const RunContext& run) {
    ports_.clear();
    for (size_t slot = 0; slot < run.inputs.size(); ++slot)
      ports_.push_back(run.input_buffer<NpuBuffer>(slot)->address);
    for (size_t slot = 0; slot < run.outputs.size(); ++slot)
      ports_.push_back(run.output_buffer<NpuBuffer>(slot)->address);
    queue_.launch(program, ports_);
  }

  void wait() override {
    constexpr std::array kNames = {"convolve", "pool_max", "pool_sum", "add", "rescale"};
    while (const npu::Queue::Job* job = queue_.step()) {
      if (is_timed_) {
        const npu::Command* command = job->command;
        timings_.push_back(
            {command != nullptr ? kNames[static_cast<size_t>(command->kind)] : "copy",
             job->seconds});
      }
      checkpoint();
    }
    queue_.clear();
  }

  void abandon() noexcept override { queue_.clear(); }

  void set_timed(bool is_timed) override { is_timed_ = is_timed; }
  std::vector<DeviceTiming> take_timings() override { return std::exchange(timings_, {}); }

 private:
  npu::Queue queue_{allocate_on_chip(npu::kWorkspaceBytes)};
  std::vector<std::byte*> ports_;
  bool is_timed_ = false;
  std::vector<DeviceTiming> timings_;
};

class NpuWorkload final : public Workload {
 public:
  explicit NpuWorkload(std::shared_ptr<const Tensor> program)
      : program_(std::move(program)), on_chip_(npu::allocate(program_->bytes().size())) {
    // `OutOfMemory` would end the load. This sends the region to the next backend.
    if (!on_chip_) throw BackendError("the chip has no room for the program");
    std::memcpy(on_chip_.get(), program_->data(), program_->bytes().size());
  }

  bool uses_device_memory() const override { return true; }
  void run(const RunContext& context) const override {
    static_cast<NpuContext*>(context.device)->launch(on_chip_.get(), context);
  }

 private:
  /// While it is held, no other model in the process compiles the same layers.
  std::shared_ptr<const Tensor> program_;
  std::shared_ptr<std::byte> on_chip_;
};

class NpuBackend final : public Backend {
 public:
  explicit NpuBackend(bool is_verbose)
      : Backend(
            "SimNpu",
            StandardCapabilities{.async_execution = false, .rounding = Rounding::FixedPointTwice}
                .list(),
            npu::kernels()),
        is_verbose_(is_verbose) {}

  int cache_files() const override { return 1; }
  Costs costs() const override {
    return {.seconds_per_operation = 1e-12,
            .seconds_per_region = 2e-5,
            .seconds_per_copied_byte = 1e-10};
  }
  std::unique_ptr<DeviceContext> open() const override { return std::make_unique<NpuContext>(); }

  std::vector<Step> compile(const Region& region) const override {
    std::vector<Step> steps;
    for (size_t first = 0; first < region.nodes.size();) {
      const Region rest = region.part(first, region.nodes.size() - first);
      const Region part = rest.part(0, npu::layers_in_program(rest));
      auto program = part.program(npu::kProgramFormat, [&] {
        if (is_verbose_) std::fprintf(stderr, "SimNpu compiles %zu layers\n", part.nodes.size());
        return npu::compile(part);
      });
      steps.push_back(part.step(std::make_unique<NpuWorkload>(std::move(program)), "program"));
      first += part.nodes.size();
    }
    return steps;
  }

 private:
  bool is_verbose_;
};

std::shared_ptr<const Backend> create(std::span<const Setting> options) {
  return std::make_shared<NpuBackend>(get_capability(options, "Verbose") == SettingValue(true));
}

BackendFactory factory() {
  return {.id = "SimNpu", .options = {{"Verbose", false}}, .create = create};
}

}  // namespace

LAMINA_PLUGIN(factory)
