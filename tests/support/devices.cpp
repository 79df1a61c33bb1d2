#include "support/devices.h"

#include <cstring>
#include <deque>

#include "conformance/cases/evaluate.h"

namespace lamina::test {
namespace {

class Choosy final : public Backend {
 public:
  Choosy(const std::string& id, const StandardCapabilities& capabilities,
         ChoosyBackend::Choice takes, ChoosyBackend::Compile compile, ChoosyBackend::Open open,
         const Costs& costs)
      : Backend(id, capabilities.list(), {}),
        reference_(create_backend(
            "CpuRef",
            std::vector<Setting>{{"Rounding", std::string(to_string(capabilities.rounding))}})),
        takes_(std::move(takes)),
        compile_(std::move(compile)),
        open_(std::move(open)),
        costs_(costs) {}

  std::unique_ptr<DeviceContext> open() const override { return open_ ? open_() : nullptr; }
  Costs costs() const override { return costs_; }
  std::vector<Step> compile(const Region& region) const override {
    return compile_ ? compile_(region, *reference_) : reference_->compile(region);
  }

 private:
  std::vector<Refusal> refusals(const Operation& operation) const override {
    if (takes_(operation)) return reference_->check(operation).refusals;
    return {{"form", "the layer", "unwanted", {}, id() + " does not want it"}};
  }

  std::shared_ptr<const Backend> reference_;
  ChoosyBackend::Choice takes_;
  ChoosyBackend::Compile compile_;
  ChoosyBackend::Open open_;
  Costs costs_;
};

struct MockBuffer final : DeviceBuffer {
  MockBuffer(DeviceLog& log, size_t bytes, void* imported)
      : log(log),
        own(bytes, std::byte{0x5A}),
        address(imported != nullptr ? imported : own.data()) {
    log.bytes_in_use += bytes;
  }
  ~MockBuffer() override { log.bytes_in_use -= own.size(); }

  DeviceLog& log;
  std::vector<std::byte> own;
  void* address;
};

class MockQueue final : public DeviceContext {
 public:
  explicit MockQueue(DeviceLog& log) : log_(log) { ++log.opened; }

  void add(std::function<void()> work) { queue_.push_back(std::move(work)); }

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    if (log_.bytes_in_use + bytes > log_.capacity) throw OutOfMemory("the device is full");
    ++log_.allocations;
    return std::make_unique<MockBuffer>(log_, bytes, nullptr);
  }
  std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory) override {
    if (reinterpret_cast<uintptr_t>(memory.address) % 64 != 0) return nullptr;
    ++log_.imports;
    return std::make_unique<MockBuffer>(log_, 0, memory.address);
  }
  void upload(DeviceBuffer& to, const void* from, size_t bytes) override {
    ++log_.uploads;
    add([&to, from, bytes] { std::memcpy(static_cast<MockBuffer&>(to).address, from, bytes); });
  }
  void download(void* to, const DeviceBuffer& from, size_t bytes) override {
    ++log_.downloads;
    add([to, &from, bytes] {
      std::memcpy(to, static_cast<const MockBuffer&>(from).address, bytes);
    });
  }
  void wait() override {
    log_.waits += queue_.empty() ? 0 : 1;
    for (; !queue_.empty(); queue_.pop_front()) {
      if (log_.before_work) log_.before_work();
      checkpoint();
      queue_.front()();
      ++done_;
    }
  }
  void abandon() noexcept override { queue_.clear(); }
  void set_timed(bool /*is_timed*/) override { done_ = 0; }
  std::vector<DeviceTiming> take_timings() override { return {done_, {"work", 0.5}}; }

 private:
  DeviceLog& log_;
  std::deque<std::function<void()>> queue_;
  size_t done_ = 0;
};

class QueuedWorkload final : public Workload {
 public:
  explicit QueuedWorkload(std::shared_ptr<const Workload> inner) : inner_(std::move(inner)) {}

  bool uses_device_memory() const override { return true; }
  bool is_view() const override { return inner_->is_view(); }
  size_t scratch_bytes() const override { return sizeof(uint64_t); }
  void run(const RunContext& context) const override {
    std::memset(context.scratch, 0x7F, scratch_bytes());  // As a driver's list of arguments would.
    std::vector<const void*> inputs;
    for (size_t slot = 0; slot < context.inputs.size(); ++slot) {
      const auto* buffer = context.input_buffer<MockBuffer>(slot);
      inputs.push_back(buffer != nullptr ? buffer->address : nullptr);
    }
    std::vector<void*> outputs;
    for (size_t slot = 0; slot < context.outputs.size(); ++slot)
      outputs.push_back(context.output_buffer<MockBuffer>(slot)->address);
    static_cast<MockQueue*>(context.device)->add([inner = inner_, inputs, outputs] {
      Tensor scratch({{static_cast<int64_t>(inner->scratch_bytes())}, DataType::UInt8});
      ThreadPool threads(1);
      inner->run({inputs, outputs, scratch.bytes().data(), threads});
    });
  }

 private:
  std::shared_ptr<const Workload> inner_;
};

std::vector<Step> queued_steps(const Region& region, const Backend& reference) {
  std::vector<Step> steps = reference.compile(region);
  for (Step& step : steps)
    step.workload = std::make_unique<QueuedWorkload>(std::move(step.workload));
  return steps;
}

}  // namespace

ChoosyBackend::ChoosyBackend(std::string id, Choice takes, Compile compile, Open open,
                             const StandardCapabilities& capabilities, const Costs& costs)
    : id_(std::move(id)) {
  const auto backend = std::make_shared<Choosy>(id_, capabilities, std::move(takes),
                                                std::move(compile), std::move(open), costs);
  register_backend({id_, {}, [backend](std::span<const Setting>) { return backend; }});
}

ChoosyBackend::~ChoosyBackend() { unregister_backend(id_); }

Step as_one_program(const Region& region, const Backend& reference,
                    std::function<void(size_t layer, Tensor& result)> spoil) {
  const auto run = [graph = region.graph,
                    nodes = std::vector(region.nodes.begin(), region.nodes.end()),
                    inputs = region.inputs(), outputs = region.outputs(), spoil = std::move(spoil),
                    rounding = rounding_of(reference.capabilities())](const RunContext& context) {
    std::vector<Tensor> values(graph.tensor_count());
    for (size_t slot = 0; slot < inputs.size(); ++slot)
      values[index_of(inputs[slot])] =
          Tensor::borrow(graph.info(inputs[slot]), context.input(slot));
    for (size_t layer = 0; layer < nodes.size(); ++layer) {
      conformance::evaluate(graph, nodes[layer], values, rounding);
      if (spoil) spoil(layer, values[index_of(nodes[layer].outputs[0])]);
    }
    for (size_t slot = 0; slot < outputs.size(); ++slot)
      std::ranges::copy(values[index_of(outputs[slot])].bytes(), context.output<std::byte>(slot));
  };
  return region.step(make_workload(run), "program");
}

MockDevice::MockDevice(const std::string& id, DeviceLog& log, Choice takes,
                       const StandardCapabilities& capabilities)
    : ChoosyBackend(
          id, std::move(takes), queued_steps, [&log] { return std::make_unique<MockQueue>(log); },
          capabilities) {}

}  // namespace lamina::test
