#include "sdk/table/proxies.h"

#include "core/rounding.h"
#include "sdk/table/calls.h"
#include "sdk/table/values.h"

namespace lamina::table {
namespace {

struct BufferProxy final : DeviceBuffer {
  explicit BufferProxy(Handle handle) : handle(std::move(handle)) {}

  Handle handle;
};

void* handle_of(const DeviceBuffer* buffer) {
  return buffer != nullptr ? static_cast<const BufferProxy*>(buffer)->handle.get() : nullptr;
}

class DeviceProxy final : public DeviceContext {
 public:
  DeviceProxy(const lamina_table& functions, Handle device)
      : functions_(functions), device_(std::move(device)) {}

  void* handle() const { return device_.get(); }

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    return adopt(call(functions_.allocate, handle(), bytes));
  }
  std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory) override {
    return adopt(call(functions_.import_memory, handle(), memory.address, memory.bytes,
                      memory.descriptor, memory.offset));
  }
  void upload(DeviceBuffer& to, const void* from, size_t bytes) override {
    call(functions_.upload, handle(), handle_of(&to), from, bytes);
  }
  void download(void* to, const DeviceBuffer& from, size_t bytes) override {
    call(functions_.download, handle(), to, handle_of(&from), bytes);
  }
  void hand_to_device(DeviceBuffer& imported) override {
    call(functions_.hand_over, handle(), handle_of(&imported), false);
  }
  void hand_to_host(DeviceBuffer& imported) override {
    call(functions_.hand_over, handle(), handle_of(&imported), true);
  }
  void wait() override { call(functions_.wait, handle()); }
  void abandon() noexcept override { functions_.abandon(handle()); }
  void set_timed(bool is_timed) override { call(functions_.set_timed, handle(), is_timed); }
  std::vector<DeviceTiming> take_timings() override {
    std::vector<DeviceTiming> timings;
    const auto take = [&](const lamina_table_timing& timing) {
      timings.push_back({from_text(timing.name), timing.seconds});
    };
    collect<lamina_table_timing>(take, functions_.take_timings, handle());
    return timings;
  }

 private:
  std::unique_ptr<DeviceBuffer> adopt(void* buffer) const {
    if (buffer == nullptr) return nullptr;
    return std::make_unique<BufferProxy>(Handle(buffer, functions_.destroy_buffer));
  }

  const lamina_table& functions_;
  Handle device_;
};

struct LentRun : lamina_table_run {
  ThreadPool* pool;
};

void lend_threads(lamina_table_call* caller, const lamina_table_run* run, size_t tasks,
                  const void* body, lamina_table_task do_task) {
  answer(caller, [&] {
    static_cast<const LentRun*>(run)->pool->parallel_for(
        tasks, [&](size_t task, size_t worker) { call(do_task, body, task, worker); });
  });
}

class WorkloadProxy final : public Workload {
 public:
  WorkloadProxy(const lamina_table& functions, Handle workload, const lamina_table_workload& facts,
                size_t operands)
      : functions_(functions), workload_(std::move(workload)), facts_(facts), operands_(operands) {}

  void run(const RunContext& context) const override {
    LentRun lent{
        {context.inputs.data(), context.inputs.size(), context.outputs.data(),
         context.outputs.size(), context.scratch,
         context.device != nullptr ? static_cast<DeviceProxy*>(context.device)->handle() : nullptr,
         context.threads.size(), context.threads.is_uneven(), lend_threads},
        &context.threads};
    if (facts_.uses_device_memory) {
      auto* handles = reinterpret_cast<void**>(context.scratch + own_scratch());
      lent.inputs = handles;
      for (size_t slot = 0; slot < lent.input_count; ++slot)
        *handles++ = handle_of(context.input_buffer<DeviceBuffer>(slot));
      lent.outputs = handles;
      for (size_t slot = 0; slot < lent.output_count; ++slot)
        *handles++ = handle_of(context.output_buffer<DeviceBuffer>(slot));
    }
    call(functions_.run, workload_.get(), &lent);
  }

  /// The buffers' handles go after the workload's own, since a run allocates nothing.
  size_t scratch_bytes() const override {
    return facts_.uses_device_memory ? own_scratch() + (operands_ * sizeof(void*))
                                     : facts_.scratch_bytes;
  }
  bool is_view() const override { return facts_.is_view; }
  bool extends_input() const override { return facts_.extends_input; }
  bool uses_device_memory() const override { return facts_.uses_device_memory; }
  bool flushes_denormals() const override { return facts_.flushes_denormals; }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    Encoder encoder;
    const lamina_table_graph graph = encoder.lone_layer(nullptr, tensors.inputs, tensors.outputs);
    return adopt_workload(
        functions_, call(functions_.resized, workload_.get(), &graph, tensors.threads), operands_);
  }

 private:
  size_t own_scratch() const { return round_up(facts_.scratch_bytes, sizeof(void*)); }

  const lamina_table& functions_;
  Handle workload_;
  lamina_table_workload facts_;
  size_t operands_;
};

}  // namespace

std::unique_ptr<Workload> adopt_workload(const lamina_table& functions,
                                         const lamina_table_workload& facts, size_t operands) {
  if (facts.handle == nullptr) return nullptr;
  return std::make_unique<WorkloadProxy>(
      functions, Handle(facts.handle, functions.destroy_workload), facts, operands);
}

std::unique_ptr<DeviceContext> adopt_device(const lamina_table& functions, void* device) {
  if (device == nullptr) return nullptr;
  return std::make_unique<DeviceProxy>(functions, Handle(device, functions.close));
}

}  // namespace lamina::table
