#include "kernel.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <unordered_map>

#include "host_graph.h"
#include "lamina/session.h"
#include "lamina/text.h"

namespace lamina::ort {
namespace {

/// The host moves smaller initializers, so a caller's buffer could get the address of one.
constexpr size_t kLeastTrusted = 1024;

template <class Ports>
std::vector<size_t> find_slots(const Host& host, const Ports& ports,
                               const std::vector<const abi::ValueInfo*>& values) {
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (values[slot] != nullptr) by_name.emplace(host.get(abi::kValueName, values[slot]), slot);
  }
  std::vector<size_t> slots;
  for (const auto& port : ports) {
    const auto found = by_name.find(port.name);
    if (found == by_name.end())
      throw Error(
          fmt::format("ONNX Runtime did not connect {} to its partition", quote(port.name)));
    slots.push_back(found->second);
  }
  return slots;
}

HostTensor input_of(const Host& host, const abi::KernelContext* context, size_t slot) {
  const abi::Value* value = nullptr;
  host.call(abi::kInput, context, slot, &value);
  if (value == nullptr) throw InvalidArgument("an input of Lamina's partition has no value");
  return view_tensor(host, value);
}

}  // namespace

/// What one run needs to itself.
class Kernel::Runner {
 public:
  explicit Runner(const Kernel& kernel)
      : kernel_(kernel),
        host_(kernel.host_),
        session_(kernel.threads_.session(kernel.model_)),
        inputs_(kernel.input_slots_.size()),
        outputs_(kernel.output_slots_.size()),
        options_{.allocate = std::bind_front(&Runner::place_output, this)} {}

  void run(abi::KernelContext* context) {
    context_ = context;
    for (size_t index = 0; index < inputs_.size(); ++index) bind_input(index);
    std::ranges::fill(outputs_, Tensor());
    postponed_.clear();
    session_.run_into(inputs_, outputs_, options_);
    for (const auto& [index, memory] : postponed_)
      std::memcpy(memory, outputs_[index].data(), outputs_[index].bytes().size());
  }

 private:
  void bind_input(size_t index) {
    const HostTensor given = input_of(host_, context_, kernel_.input_slots_[index]);
    const DataType type = kernel_.model_.inputs()[index].info.type;
    inputs_[index] = Tensor::borrow({Shape(given.extents), type}, given.bytes.data());
  }

  void* place_output(size_t index, const TensorInfo& info) {
    abi::Value* value = nullptr;
    host_.call(abi::kOutput, context_, kernel_.output_slots_[index], info.shape.begin(),
               info.shape.rank(), &value);
    const size_t bytes = info.bytes();
    if (value == nullptr || bytes == 0) return nullptr;
    if (host_.get(abi::kByteCount, value) != bytes) {
      throw Error(fmt::format("{} is {}, but ONNX Runtime expects another type",
                              quote(kernel_.model_.outputs()[index].name), to_string(info)));
    }
    void* data = nullptr;
    host_.call(abi::kWritableData, value, &data);
    auto* const memory = static_cast<std::byte*>(data);
    // A caller may bind one buffer to a cache's past and present.
    const bool is_input_too = std::ranges::any_of(inputs_, [&](const Tensor& input) {
      const auto* const first = static_cast<const std::byte*>(input.data());
      return std::less()(first, static_cast<const std::byte*>(memory + bytes)) &&
             std::less()(static_cast<const std::byte*>(memory), first + input.bytes().size());
    });
    if (!is_input_too) return memory;
    postponed_.emplace_back(index, memory);
    return nullptr;
  }

  const Kernel& kernel_;
  Host host_;
  Session session_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  RunOptions options_;
  abi::KernelContext* context_ = nullptr;
  /// The outputs that are copied to the host's memory once the run is over.
  std::vector<std::pair<size_t, std::byte*>> postponed_;
};

Kernel::Kernel(const Host& host, PlannedPartition plan, const abi::Node* fused,
               hosts::SharedThreads& threads)
    : abi::Kernel{.version = abi::kVersion,
                  .create_state = [](abi::Kernel* self, abi::ComputeContext*,
                                     void** state) -> abi::Status* {
                    // The host has freed its weights by now, but they lie below the packed ones in
                    // the heap.
                    if (static_cast<Kernel*>(self)->trims_heap) malloc_trim(0);
                    *state = nullptr;
                    return nullptr;
                  },
                  .compute =
                      [](abi::Kernel* self, void*, abi::KernelContext* context) {
                        auto& kernel = *static_cast<Kernel*>(self);
                        return kernel.host_.guard([&] { kernel.run(context); });
                      },
                  .release_state = [](abi::Kernel*, void*) {}},
      host_(host),
      model_(std::move(plan.model)),
      threads_(threads),
      input_slots_(find_slots(host, model_.inputs(), host.list(abi::kNodeInputs, fused))),
      output_slots_(find_slots(host, model_.outputs(), host.list(abi::kNodeOutputs, fused))),
      defaults_(std::move(plan.defaults)),
      default_slots_(find_slots(host, defaults_, host.list(abi::kNodeInputs, fused))),
      has_stayed_(defaults_.size()) {
  if (plan.general)
    general_ = std::make_unique<Kernel>(host, PlannedPartition{*plan.general}, fused, threads);
}

Kernel::~Kernel() = default;

/// The host leaves a large initializer where it was, so that address needs checking only once.
/// Anywhere else only the values can tell, since a caller's buffer may keep its address and change.
bool Kernel::has_defaults(const abi::KernelContext* context) {
  for (size_t index = 0; index < defaults_.size(); ++index) {
    const HostTensor given = input_of(host_, context, default_slots_[index]);
    const DefaultInput& usual = defaults_[index];
    if (!std::ranges::equal(given.extents, usual.extents)) return false;
    const size_t size = given.bytes.size();
    const bool is_in_place = size >= kLeastTrusted && given.bytes.data() == usual.address;
    if (size == 0 || (is_in_place && has_stayed_[index])) continue;
    if (std::memcmp(given.bytes.data(), usual.bytes.data(), size) != 0) return false;
    if (is_in_place) has_stayed_[index] = true;
  }
  return true;
}

void Kernel::run(abi::KernelContext* context) {
  if (!has_defaults(context)) return general_->run(context);
  std::unique_ptr<Runner> runner;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    runner = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!runner) runner = std::make_unique<Runner>(*this);
  runner->run(context);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(runner));
}

}  // namespace lamina::ort
