#include "opencl/region/session.h"

#include <optional>
#include <vector>

#include "lamina/error.h"

namespace lamina::opencl {
namespace {

struct TensorBuffer final : DeviceBuffer {
  explicit TensorBuffer(Buffer buffer) : buffer(std::move(buffer)) {}

  Buffer buffer;
};

const Buffer& buffer_of(const DeviceBuffer& tensor) {
  return static_cast<const TensorBuffer&>(tensor).buffer;
}

/// Calls the driver on behalf of a run.
template <class Function>
auto in_run(const Function& function) {
  try {
    require_own_driver();
    return function();
  } catch (const BackendError& error) {
    throw RunError(error.what());
  }
}

class DeviceSession final : public DeviceContext {
 public:
  explicit DeviceSession(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    return in_run([&] { return std::make_unique<TensorBuffer>(gpu_->device.allocate(bytes)); });
  }

  void upload(DeviceBuffer& to, const void* from, size_t bytes) override {
    in_run([&] { queue().write(buffer_of(to).memory.get(), from, bytes); });
  }

  void download(void* to, const DeviceBuffer& from, size_t bytes) override {
    in_run([&] { queue().read(to, buffer_of(from).memory.get(), bytes); });
  }

  std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory) override {
    std::optional<Buffer> buffer = in_run([&] { return gpu_->device.import(memory); });
    return buffer ? std::make_unique<TensorBuffer>(std::move(*buffer)) : nullptr;
  }

  void hand_to_device(DeviceBuffer& imported) override {
    in_run([&] { queue().synchronize(buffer_of(imported), CL_MAP_WRITE_INVALIDATE_REGION); });
  }

  void hand_to_host(DeviceBuffer& imported) override {
    in_run([&] { queue().synchronize(buffer_of(imported), CL_MAP_READ); });
  }

  /// OpenCL cannot stop what is queued, so a cancelled run would wait just as long in `abandon`.
  void wait() override {
    in_run([&] { queue().wait(); });
    queued_.clear();
  }

  /// A queue may be of no use after a failure, and the failure may have been a want of memory.
  void abandon() noexcept override {
    queue_.reset();
    queued_.clear();
    scratch_.clear();
  }

  void set_timed(bool is_timed) override {
    wait();
    queue_.reset();
    is_timed_ = is_timed;
  }

  std::vector<DeviceTiming> take_timings() override {
    return queue_ ? queue_->take_timings() : std::vector<DeviceTiming>();
  }

  void enqueue(const std::shared_ptr<const Recipe>& recipe, const RunContext& run) {
    find_homes(*recipe, run);
    queued_.push_back(recipe);
    for (size_t slot = 0; slot < recipe->inputs.size(); ++slot) {
      const ValueId id = recipe->inputs[slot];
      copy_unless_same(homes_[id], port(run, slot).memory.get(), recipe->values[id].bytes);
    }
    for (const Launch& launch : recipe->launches) {
      operands_.clear();
      for (const ValueId id : launch.operands)
        operands_.push_back(id != kNoValue ? homes_[id] : nullptr);
      queue().launch(launch.dispatch, launch.arguments, operands_, launch.layer);
    }
    // An output that is a reshaped input, or another output, has its home elsewhere.
    for (size_t slot = 0; slot < recipe->outputs.size(); ++slot) {
      const ValueId id = recipe->outputs[slot];
      copy_unless_same(port(run, run.inputs.size() + slot).memory.get(), homes_[id],
                       recipe->values[id].bytes);
    }
    queue().flush();
  }

 private:
  static const Buffer& port(const RunContext& run, size_t index) {
    const size_t inputs = run.inputs.size();
    return index < inputs ? run.input_buffer<TensorBuffer>(index)->buffer
                          : run.output_buffer<TensorBuffer>(index - inputs)->buffer;
  }

  Queue& queue() { return queue_ ? *queue_ : queue_.emplace(gpu_->device, is_timed_); }

  void copy_unless_same(cl_mem to, cl_mem from, size_t bytes) {
    if (to != from) queue().copy(to, from, bytes);
  }

  cl_mem reserve_scratch(size_t number, size_t bytes) {
    if (number >= scratch_.size()) scratch_.resize(number + 1);
    Buffer& buffer = scratch_[number];
    if (buffer.memory && buffer.bytes < bytes) {
      // The driver would hold both buffers until the queue had done with the old one.
      wait();
      buffer = {};
    }
    if (!buffer.memory) buffer = gpu_->device.allocate(bytes);
    return buffer.memory.get();
  }

  void find_homes(const Recipe& recipe, const RunContext& run) {
    size_t spare = recipe.scratch_bytes.size();
    homes_.clear();
    for (const Value& value : recipe.values) {
      cl_mem home = value.constant ? value.constant->memory.get() : nullptr;
      if (value.scratch) {
        home = reserve_scratch(*value.scratch, recipe.scratch_bytes[*value.scratch]);
      } else if (value.port) {
        const Buffer& own = port(run, *value.port);
        home = value.needs_slack && own.is_imported() ? reserve_scratch(spare++, value.bytes)
                                                      : own.memory.get();
      }
      homes_.push_back(home);
    }
  }

  std::shared_ptr<Gpu> gpu_;
  bool is_timed_ = false;
  std::vector<Buffer> scratch_;
  /// What the queue's commands refer to.
  std::vector<std::shared_ptr<const Recipe>> queued_;
  std::optional<Queue> queue_;
  /// Of one recipe's values, and of one launch. They are kept only for their capacity.
  std::vector<cl_mem> homes_;
  std::vector<cl_mem> operands_;
};

class RegionWorkload final : public Workload {
 public:
  RegionWorkload(std::shared_ptr<Gpu> gpu, Recipe recipe)
      : gpu_(std::move(gpu)),
        promise_(gpu_->device.budget().claim(Budget::Use::Promise, recipe.working_bytes())) {
    gpu_->tuner.prepare(recipe);
    recipe_ = std::make_shared<const Recipe>(std::move(recipe));
  }

  bool uses_device_memory() const override { return true; }

  void run(const RunContext& context) const override {
    in_run([&] { static_cast<DeviceSession*>(context.device)->enqueue(recipe_, context); });
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  Budget::Claim promise_;
  std::shared_ptr<const Recipe> recipe_;
};

}  // namespace

std::unique_ptr<DeviceContext> open_session(std::shared_ptr<Gpu> gpu) {
  return std::make_unique<DeviceSession>(std::move(gpu));
}

std::unique_ptr<Workload> make_region_workload(std::shared_ptr<Gpu> gpu, Recipe recipe) {
  return std::make_unique<RegionWorkload>(std::move(gpu), std::move(recipe));
}

}  // namespace lamina::opencl
