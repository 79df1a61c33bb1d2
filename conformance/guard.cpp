#include "conformance/guard.h"

#include <fmt/core.h>

#include <cstring>

#include "lamina/error.h"

namespace lamina::conformance {
namespace {

constexpr size_t kScratchAlignment = 64;

/// A large number in one run and NaN in the next, so that a byte left unwritten is wrong in one.
int poison_for(GuardedEnd end) { return end == GuardedEnd::Back ? 0x7B : 0xFF; }

struct Extent {
  size_t bytes = 0;
  size_t alignment = 1;
};

std::vector<Extent> extents_of(std::span<const TensorInfo* const> infos) {
  std::vector<Extent> extents;
  for (const TensorInfo* info : infos)
    extents.push_back(info != nullptr ? Extent{info->bytes(), size_of(info->type)} : Extent{});
  return extents;
}

std::vector<Extent> extents_of(const Graph& graph, std::span<const TensorId> tensors) {
  std::vector<const TensorInfo*> infos;
  for (const TensorId tensor : tensors)
    infos.push_back(tensor != kAbsent ? &graph.info(tensor) : nullptr);
  return extents_of(infos);
}

class GuardedWorkload final : public Workload {
 public:
  GuardedWorkload(Step& step, const Graph& graph, std::shared_ptr<Guard> guard)
      : inner_(std::move(step.workload)),
        kernel_(step.kernel),
        inputs_(extents_of(graph, step.inputs)),
        outputs_(extents_of(graph, step.outputs)),
        guard_(std::move(guard)) {}

  GuardedWorkload(const GuardedWorkload& earlier, std::unique_ptr<Workload> inner,
                  const Resizing& tensors)
      : inner_(std::move(inner)),
        kernel_(earlier.kernel_),
        inputs_(extents_of(tensors.inputs)),
        outputs_(extents_of(tensors.outputs)),
        guard_(earlier.guard_) {}

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    std::unique_ptr<Workload> inner = inner_->resized(tensors);
    return inner ? std::make_unique<GuardedWorkload>(*this, std::move(inner), tensors) : nullptr;
  }
  size_t scratch_bytes() const override { return inner_->scratch_bytes(); }
  bool is_view() const override { return inner_->is_view(); }
  bool flushes_denormals() const override { return inner_->flushes_denormals(); }
  bool uses_device_memory() const override { return inner_->uses_device_memory(); }

  void run(const RunContext& context) const override {
    if (!guard_->end) return inner_->run(context);
    while (guard_->buffers.size() <= inputs_.size() + outputs_.size())
      guard_->buffers.emplace_back();
    if (uses_device_memory()) return run_on_device(context);

    std::vector<const void*> inputs(inputs_.size());
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (context.input(slot) == nullptr) continue;
      const auto [bytes, alignment] = inputs_[slot];
      inputs[slot] = std::memcpy(input(slot).place(bytes, alignment, *guard_->end),
                                 context.input(slot), bytes);
    }
    std::vector<void*> outputs;
    for (size_t slot = 0; slot < outputs_.size(); ++slot) {
      outputs.push_back(poisoned(output(slot), outputs_[slot]));
    }
    inner_->run({inputs, outputs, poisoned(scratch(), {scratch_bytes(), kScratchAlignment}),
                 context.threads, context.device});

    inspect(context);
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      std::memcpy(context.output(slot), outputs[slot], outputs_[slot].bytes);
    }
    if (inner_->extends_input()) run_in_place(inputs, outputs, context);
  }

 private:
  GuardedBuffer& scratch() const { return guard_->buffers[0]; }
  GuardedBuffer& input(size_t slot) const { return guard_->buffers[1 + slot]; }
  GuardedBuffer& output(size_t slot) const { return input(inputs_.size() + slot); }

  /// Runs again with the first input at the start of the output, as a key-value cache has it.
  void run_in_place(std::vector<const void*>& inputs, const std::vector<void*>& outputs,
                    const RunContext& first) const {
    const size_t kept = inputs_[0].bytes;
    if (kept > outputs_[0].bytes)
      throw RunError(fmt::format("kernel {} says that it extends a larger input", kernel_));
    inputs[0] = std::memcpy(poisoned(output(0), outputs_[0]), inputs[0], kept);
    inner_->run({inputs, outputs, poisoned(scratch(), {scratch_bytes(), kScratchAlignment}),
                 first.threads, first.device});
    if (std::memcmp(first.output(0), outputs[0], outputs_[0].bytes) != 0)
      throw RunError(fmt::format("kernel {} gives another result in place", kernel_));
  }

  /// A device's memory cannot be fenced, but it can be poisoned and read back.
  void run_on_device(const RunContext& context) const {
    DeviceContext& device = *context.device;
    const auto read_inputs = [&] {
      std::vector<std::vector<std::byte>> copies;
      for (size_t slot = 0; slot < inputs_.size(); ++slot) {
        const auto* buffer = context.input_buffer<DeviceBuffer>(slot);
        std::vector<std::byte>& copy = copies.emplace_back(inputs_[slot].bytes);
        if (!copy.empty()) device.download(copy.data(), *buffer, copy.size());
      }
      device.wait();
      return copies;
    };
    for (size_t slot = 0; slot < outputs_.size(); ++slot) {
      if (outputs_[slot].bytes == 0) continue;
      device.upload(*context.output_buffer<DeviceBuffer>(slot),
                    poisoned(output(slot), outputs_[slot]), outputs_[slot].bytes);
    }
    const auto before = read_inputs();
    inner_->run(context);
    if (read_inputs() != before)
      throw RunError(fmt::format("kernel {} wrote to an input", kernel_));
  }

  std::byte* poisoned(GuardedBuffer& buffer, Extent extent) const {
    std::byte* data = buffer.place(extent.bytes, extent.alignment, *guard_->end);
    std::memset(data, poison_for(*guard_->end), extent.bytes);
    return data;
  }

  void inspect(const RunContext& original) const {
    for (size_t slot = 0; slot < inputs_.size(); ++slot) {
      if (original.input(slot) == nullptr) continue;
      if (!input(slot).has_clean_margins() ||
          std::memcmp(input(slot).data(), original.input(slot), inputs_[slot].bytes) != 0) {
        throw RunError(fmt::format("kernel {} wrote to input {}", kernel_, slot));
      }
    }
    for (size_t slot = 0; slot < outputs_.size(); ++slot) {
      if (!output(slot).has_clean_margins()) {
        throw RunError(fmt::format("kernel {} wrote outside output {}", kernel_, slot));
      }
    }
    if (!scratch().has_clean_margins()) {
      throw RunError(fmt::format("kernel {} wrote outside its scratch space", kernel_));
    }
  }

  std::unique_ptr<Workload> inner_;
  std::string kernel_;
  std::vector<Extent> inputs_;
  std::vector<Extent> outputs_;
  std::shared_ptr<Guard> guard_;
};

class GuardedBackend final : public Backend {
 public:
  GuardedBackend(std::shared_ptr<const Backend> inner, std::shared_ptr<Guard> guard)
      : Backend(inner->id(), inner->capabilities(), ((*inner).*&GuardedBackend::kernels)()),
        inner_(std::move(inner)),
        guard_(std::move(guard)) {}

  int cache_files() const override { return inner_->cache_files(); }
  int preferred_threads() const override { return inner_->preferred_threads(); }
  std::unique_ptr<DeviceContext> open() const override { return inner_->open(); }
  StandIn::Inference inference_for(std::string_view custom_operator) const override {
    return inner_->inference_for(custom_operator);
  }

  std::vector<Step> compile(const Region& region) const override {
    try {
      std::vector<Step> steps = inner_->compile(region);
      for (Step& step : steps) {
        if (!step.workload)
          throw BackendError(fmt::format("kernel {} made no workload", step.kernel));
        step.workload = std::make_unique<GuardedWorkload>(step, region.graph, guard_);
      }
      return steps;
    } catch (const HandBack&) {
      guard_->was_handed_back = true;
      throw;
    } catch (const std::exception& error) {
      guard_->compile_error = error.what();
      throw;
    }
  }

 private:
  std::vector<Refusal> refusals(const Operation& operation) const override {
    return inner_->check(operation).refusals;
  }

  std::shared_ptr<const Backend> inner_;
  std::shared_ptr<Guard> guard_;
};

}  // namespace

std::shared_ptr<const Backend> guarded(std::shared_ptr<const Backend> backend,
                                       std::shared_ptr<Guard> guard) {
  return std::make_shared<GuardedBackend>(std::move(backend), std::move(guard));
}

}  // namespace lamina::conformance
