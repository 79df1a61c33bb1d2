#include "lamina/session.h"

#include <fmt/core.h>

#include <atomic>

#include "boundary.h"
#include "handles.h"
#include "result_memory.h"
#include "tensors.h"

using namespace lamina;
using namespace lamina::c;

struct lamina_session {
  explicit lamina_session(Session made)
      : session(std::move(made)),
        results(session.model().outputs().size()),
        pending(results.size()),
        buffers(results.size()),
        memory(results.size()) {
    options.buffers = buffers;
  }

  Session session;
  RunOptions options;
  std::atomic<bool> is_busy = false;
  // These are kept from run to run, so that a run need not allocate them.
  std::vector<Tensor> inputs;
  /// The caller's outputs point at the quantisation of these, which a failed run must not disturb.
  std::vector<Tensor> results;
  std::vector<Tensor> pending;
  std::vector<OutputBuffer> buffers;
  std::vector<ResultMemory> memory;
};

namespace {

/// Sole use of a session, while it lasts.
class Turn {
 public:
  explicit Turn(lamina_session* handle, std::string_view name = "session")
      : session_(required(handle, name)) {
    if (session_.is_busy.exchange(true, std::memory_order_acquire))
      throw InvalidArgument("the session is busy with another call");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { session_.is_busy.store(false, std::memory_order_release); }

  lamina_session& operator*() const { return session_; }
  lamina_session* operator->() const { return &session_; }

 private:
  lamina_session& session_;
};

void bind_inputs(lamina_session& self, std::span<const lamina_tensor> inputs) {
  const std::span ports = self.session.model().inputs();
  const Quantization none;
  self.inputs.clear();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Quantization& likely = index < ports.size() ? ports[index].info.quantization : none;
    self.inputs.push_back(
        read_item("inputs", index, [&] { return from_c(inputs[index], likely); }));
  }
}

/// Either of `buffers` and `outputs` may be null.
void run_once(lamina_session* session, std::span<const lamina_tensor> inputs,
              const lamina_buffer* buffers, lamina_tensor* outputs, size_t count) {
  const Turn self(session);
  if (count != self->results.size()) {
    throw InvalidArgument(
        fmt::format("output_count is {}, but the model has {}", count, self->results.size()));
  }
  bind_inputs(*self, inputs);
  for (size_t index = 0; index < count; ++index) {
    const auto [data, capacity] = buffers != nullptr ? buffers[index] : lamina_buffer{};
    if (data == nullptr && capacity > 0) refuse_item("buffers", index, "data is null");
    self->buffers[index] = data != nullptr ? OutputBuffer{{static_cast<std::byte*>(data), capacity}}
                                           : self->memory[index].buffer_for(self->inputs);
    self->pending[index] = {};
  }
  self->session.run_into(self->inputs, self->pending, self->options);
  self->results.swap(self->pending);
  for (size_t index = 0; index < count; ++index) {
    self->memory[index].adopt(self->results[index]);
    self->pending[index] = {};
    if (outputs != nullptr) outputs[index] = to_c(self->results[index]);
  }
}

const lamina_tensor* tensors_to_c(std::span<const Tensor> tensors, Store& store) {
  return store.array(tensors, [](const Tensor& tensor) { return to_c(tensor); });
}

}  // namespace

lamina_status lamina_session_create(const lamina_model* model, lamina_session** session) {
  return giving(session, "session",
                [&] { return new lamina_session(Session(required(model, "model").model)); });
}

lamina_status lamina_session_create_sharing(const lamina_model* model, lamina_session* other,
                                            lamina_session** session) {
  return giving(session, "session", [&] {
    const Turn sharing(other, "other");
    return new lamina_session(Session(required(model, "model").model, sharing->session));
  });
}

void lamina_session_free(lamina_session* session) { delete session; }

lamina_status lamina_session_run(lamina_session* session, const lamina_tensor* inputs,
                                 size_t input_count, lamina_tensor* outputs, size_t output_count) {
  return guarded([&] {
    required_array(outputs, output_count, "outputs");
    run_once(session, required_array(inputs, input_count, "inputs"), nullptr, outputs,
             output_count);
  });
}

lamina_status lamina_session_run_into(lamina_session* session, const lamina_tensor* inputs,
                                      size_t input_count, const lamina_buffer* buffers,
                                      lamina_tensor* outputs, size_t output_count) {
  return guarded([&] {
    required_array(buffers, output_count, "buffers");
    run_once(session, required_array(inputs, input_count, "inputs"), buffers, outputs,
             output_count);
  });
}

lamina_status lamina_session_set_timeout(lamina_session* session, double seconds) {
  return guarded([&] {
    const Turn self(session);
    if (!(seconds >= 0))
      throw InvalidArgument(fmt::format("the timeout is {}; it must be 0 or more", seconds));
    self->options.timeout_seconds = seconds;
  });
}

lamina_status lamina_session_set_cancel_callback(lamina_session* session,
                                                 lamina_cancel_callback callback, void* context) {
  return guarded([&] {
    const Turn self(session);
    self->options.cancelled = nullptr;
    if (callback != nullptr) self->options.cancelled = [=] { return callback(context); };
  });
}

lamina_status lamina_session_set_observer(lamina_session* session, lamina_observer observer,
                                          void* context) {
  return guarded([&] {
    const Turn self(session);
    self->options.observer = nullptr;
    if (observer == nullptr) return;
    self->options.observer = [=](const WorkloadRun& run) {
      Store store;
      const lamina_workload workload = to_c(run.workload, store);
      observer(context, &workload, run.seconds, tensors_to_c(run.outputs, store),
               run.outputs.size());
    };
  });
}

lamina_status lamina_session_get_state(lamina_session* session, lamina_state** state) {
  return giving(state, "state", [&] {
    return make_owned([&](Store& store) {
      const std::vector<Tensor>& tensors = store.keep(Turn(session)->session.state());
      return lamina_state{tensors.size(), tensors_to_c(tensors, store)};
    });
  });
}

void lamina_state_free(lamina_state* state) { free_owned(state); }

lamina_status lamina_session_set_state(lamina_session* session, const lamina_tensor* tensors,
                                       size_t count) {
  return guarded([&] {
    std::vector<Tensor> state;
    for (const lamina_tensor& tensor : required_array(tensors, count, "tensors"))
      state.push_back(read_item("tensors", state.size(), [&] { return from_c(tensor); }));
    Turn(session)->session.set_state(state);
  });
}

lamina_status lamina_session_reset(lamina_session* session) {
  return guarded([&] { Turn(session)->session.reset(); });
}

lamina_status lamina_session_cached_length(lamina_session* session, size_t* length) {
  return guarded([&] { required(length, "length") = Turn(session)->session.cached_length(); });
}

lamina_status lamina_session_rewind(lamina_session* session, size_t length) {
  return guarded([&] { Turn(session)->session.rewind(length); });
}

lamina_status lamina_session_explain(lamina_session* session, lamina_report** report) {
  return giving(report, "report", [&] { return new_report(Turn(session)->session.explain()); });
}
