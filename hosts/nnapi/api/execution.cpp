#include "api/execution.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>

#include "lamina/session.h"

struct ANeuralNetworksBurst {
  const ANeuralNetworksCompilation* compilation;
  std::atomic<bool> is_in_use = false;
};

namespace lamina::nnapi {
namespace {

void require_preparing(const ANeuralNetworksExecution* execution) {
  require_pointers(execution);
  require_state(execution->progress == Progress::Preparing, "the execution has started");
}

/// The binding of an input or output, as yet without a buffer.
Binding describe(const Role& role, const ANeuralNetworksOperandType* given) {
  Binding binding{role.type(), {}};
  if (given == nullptr) return binding;
  // Android keeps the model's quantisation, so programs get away with one that is a little off.
  OperandType described(*given);
  described.scale = binding.type.scale;
  described.zero_point = binding.type.zero_point;
  binding.type.refine(described);
  return binding;
}

void store(ANeuralNetworksExecution& execution, const Role& role, const Binding& binding) {
  std::optional<Binding>& slot = (role.is_input ? execution.inputs : execution.outputs)[role.index];
  require_state(!slot, "the input or output is bound already");
  const TensorInfo& info = binding.type.info;
  const size_t length = binding.bytes.size();
  const bool fits = info.shape.is_static() ? length == info.bytes() : !role.is_input && length > 0;
  if (binding.bytes.data() != nullptr && !fits) {
    invalid("{} {} is {}, but is given {} bytes", role.is_input ? "input" : "output", role.index,
            to_string(info), length);
  }
  slot = binding;
}

void bind_buffer(ANeuralNetworksExecution* execution, bool is_input, int32_t index,
                 const ANeuralNetworksOperandType* type, void* buffer, size_t length) {
  require_pointer(buffer != nullptr || length == 0);
  require_preparing(execution);
  const Role role{&execution->compilation, is_input, static_cast<uint32_t>(index)};
  Binding binding = describe(role, type);
  binding.bytes = {static_cast<std::byte*>(buffer), length};
  store(*execution, role, binding);
}

void bind_memory(ANeuralNetworksExecution* execution, bool is_input, int32_t index,
                 const ANeuralNetworksOperandType* type, const ANeuralNetworksMemory* memory,
                 size_t offset, size_t length) {
  require_pointers(memory);
  require_preparing(execution);
  const Role role{&execution->compilation, is_input, static_cast<uint32_t>(index)};
  Binding binding = describe(role, type);
  binding.memory = memory;
  if (memory->type && offset == 0 && length == 0) {
    require_data(std::ranges::count(memory->roles, role) > 0, "the memory has no such role");
    binding.type.refine(*memory->type);
    binding.bytes = memory->bytes;
  } else {
    binding.bytes = memory->range(offset, length, is_input ? PROT_READ : PROT_WRITE);
  }
  store(*execution, role, binding);
}

/// The caller's buffer as a tensor, if it can be used in place.
Tensor in_place(const Binding& binding) {
  const TensorInfo& info = binding.type.info;
  const auto address = reinterpret_cast<uintptr_t>(binding.bytes.data());
  if (address == 0 || !info.shape.is_static() || address % size_of(info.type) != 0) return {};
  return Tensor::borrow(info, binding.bytes.data());
}

Tensor input_tensor(const Binding& binding) {
  if (binding.bytes.empty()) return {};
  if (const ANeuralNetworksMemory* memory = binding.memory;
      memory != nullptr && memory->type && !memory->is_written) {
    throw Failure(ANEURALNETWORKS_OP_FAILED, "an input's memory has never been written");
  }
  const Tensor tensor = in_place(binding);
  return tensor ? tensor : Tensor::copy_of(binding.type.info, binding.bytes);
}

void deliver(const Tensor& result, Binding& binding) {
  binding.type.refine(result.shape());
  if (binding.bytes.empty()) return;
  binding.is_short = result.bytes().size() > binding.bytes.size();
  if (binding.is_short || result.data() == binding.bytes.data()) return;
  std::ranges::copy(result.bytes(), binding.bytes.begin());
}

double time_limit(const ANeuralNetworksExecution& execution) {
  uint64_t limit = execution.timeout;
  if (execution.compilation.model->has_loop) {
    limit = std::clamp<uint64_t>(execution.loop_timeout, 1, limit == 0 ? UINT64_MAX : limit);
  }
  return static_cast<double>(limit) * 1e-9;
}

void run(ANeuralNetworksExecution& execution) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Tensor> inputs;
  for (const auto& input : execution.inputs) inputs.push_back(input_tensor(*input));
  std::vector<Tensor> outputs;
  for (const auto& output : execution.outputs) outputs.push_back(in_place(*output));
  execution.compilation.run(std::move(inputs), outputs, {.timeout_seconds = time_limit(execution)});
  for (size_t index = 0; index < outputs.size(); ++index)
    deliver(outputs[index], *execution.outputs[index]);
  const std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - start;
  execution.duration = static_cast<uint64_t>(taken.count());
  execution.compilation.last_nanoseconds.store(execution.duration, std::memory_order_relaxed);
  if (std::ranges::any_of(execution.outputs, [](const auto& output) { return output->is_short; })) {
    throw Failure(ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "an output's buffer is too small");
  }
}

/// Shows a computed output's shape to `read`, even if its buffer was too small.
template <class Reader>
int read_shape(const ANeuralNetworksExecution* execution, int32_t index, uint32_t* answer,
               Reader read) {
  return guarded([&] {
    require_pointers(execution, answer);
    require_state(execution->progress == Progress::Completed &&
                      (execution->result == ANEURALNETWORKS_NO_ERROR ||
                       execution->result == ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE),
                  "the execution is incomplete or failed");
    const Binding& output = *at(execution->outputs, index, "output");
    read(output.type.info.shape);
    if (output.is_short)
      throw Failure(ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "the output's buffer is too small");
  });
}

}  // namespace
}  // namespace lamina::nnapi

using namespace lamina::nnapi;

void ANeuralNetworksExecution::begin() {
  require_preparing(this);
  const auto is_bound = [](const std::optional<Binding>& binding) { return binding.has_value(); };
  require_data(std::ranges::all_of(inputs, is_bound) && std::ranges::all_of(outputs, is_bound),
               "an input or output is not bound");
  require_state(progress.exchange(Progress::Computing) == Progress::Preparing,
                "the execution has started");
}

int ANeuralNetworksExecution::complete(int earlier_result) noexcept {
  const int code =
      earlier_result == ANEURALNETWORKS_NO_ERROR ? guarded([&] { run(*this); }) : earlier_result;
  for (const auto& output : outputs) {
    if (output->memory != nullptr) output->memory->is_written = code == ANEURALNETWORKS_NO_ERROR;
  }
  result = code;
  progress = Progress::Completed;  // From here on, another thread may free the execution.
  return code;
}

uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return kDefaultLoopTimeout; }

uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return kMaximumLoopTimeout; }

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    ANeuralNetworksExecution** execution) {
  return guarded([&] {
    require_pointers(compilation, execution);
    *execution = nullptr;
    compilation->require_finished();
    using Bindings = std::vector<std::optional<Binding>>;
    const Definition& model = *compilation->model;
    *execution = new ANeuralNetworksExecution{*compilation, Bindings(model.inputs.size()),
                                              Bindings(model.outputs.size())};
  });
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) {
  if (execution != nullptr && execution->progress != Progress::Computing) delete execution;
}

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer,
                                      size_t length) {
  return guarded(
      [&] { bind_buffer(execution, true, index, type, const_cast<void*>(buffer), length); });
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer,
                                       size_t length) {
  return guarded([&] { bind_buffer(execution, false, index, type, buffer, length); });
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset,
                                                size_t length) {
  return guarded([&] { bind_memory(execution, true, index, type, memory, offset, length); });
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset,
                                                 size_t length) {
  return guarded([&] { bind_memory(execution, false, index, type, memory, offset, length); });
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  return guarded([&] {
    require_pointers(execution);
    execution->compilation.require_one_device();
    require_preparing(execution);
    execution->is_timed = measure;
  });
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t nanoseconds) {
  return guarded([&] {
    require_pointers(execution);
    execution->compilation.require_one_device();
    require_preparing(execution);
    execution->timeout = nanoseconds;
  });
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution,
                                            uint64_t nanoseconds) {
  return guarded([&] {
    require_preparing(execution);
    execution->loop_timeout = std::min(nanoseconds, kMaximumLoopTimeout);
  });
}

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  const int refusal = guarded([&] {
    require_pointers(execution);
    execution->begin();
  });
  return refusal != ANEURALNETWORKS_NO_ERROR ? refusal : execution->complete();
}

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksBurst* burst) {
  const int refusal = guarded([&] {
    require_pointers(execution, burst);
    require_data(burst->compilation == &execution->compilation,
                 "the burst is another compilation's");
    require_state(!burst->is_in_use.exchange(true), "the burst is in use");
  });
  if (refusal != ANEURALNETWORKS_NO_ERROR) return refusal;
  const int result = ANeuralNetworksExecution_compute(execution);
  burst->is_in_use = false;
  return result;
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution,
                                                  int32_t index, uint32_t* rank) {
  return read_shape(execution, index, rank, [&](const lamina::Shape& shape) {
    *rank = static_cast<uint32_t>(shape.rank());
  });
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution,
                                                        int32_t index, uint32_t* dimensions) {
  return read_shape(execution, index, dimensions, [&](const lamina::Shape& shape) {
    require_data(shape.rank() > 0, "a scalar has no dimensions");
    std::ranges::transform(shape, dimensions,
                           [](int64_t extent) { return static_cast<uint32_t>(extent); });
  });
}

int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution, int32_t code,
                                         uint64_t* nanoseconds) {
  return guarded([&] {
    require_pointers(execution, nanoseconds);
    checked_index(code, ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER + 1, "duration");
    *nanoseconds = UINT64_MAX;
    require_state(execution->progress == Progress::Completed &&
                      execution->result == ANEURALNETWORKS_NO_ERROR && execution->is_timed,
                  "the execution is incomplete, failed or was not timed");
    if (code == ANEURALNETWORKS_DURATION_IN_DRIVER ||
        code == ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER) {
      *nanoseconds = execution->duration;
    }
  });
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation,
                                ANeuralNetworksBurst** burst) {
  return guarded([&] {
    require_pointers(compilation, burst);
    *burst = nullptr;
    compilation->require_finished();
    *burst = new ANeuralNetworksBurst{compilation};
  });
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { delete burst; }
