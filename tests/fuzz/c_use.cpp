#include "c_use.h"

#include <array>
#include <string>
#include <vector>

#include "api/c/tensors.h"
#include "api/c/values.h"
#include "findings.h"
#include "lamina/limit_names.h"

namespace lamina::fuzz {
namespace {

void inspect_bytes(const void* data, size_t bytes) {
  // The copy must not be optimised away.
  static std::string copy;
  if (bytes > 0) copy.assign(static_cast<const char*>(data), bytes);
}

void inspect_texts(std::initializer_list<std::string_view> texts) {
  for (const std::string_view text : texts) inspect_bytes(text.data(), text.size());
}

void inspect(const lamina_names& names) {
  for (const char* name : std::span(names.names, names.count)) inspect_texts({name});
}

void inspect(const lamina_tensor_info& info) {
  inspect_bytes(info.quantization.scales, info.quantization.count * sizeof(float));
  inspect_bytes(info.quantization.zero_points, info.quantization.count * sizeof(int32_t));
}

void inspect(const lamina_tensor& tensor) {
  inspect(tensor.info);
  inspect_bytes(tensor.data, tensor.bytes);
}

void inspect(const lamina_port& port) {
  inspect(port.info);
  inspect_texts({port.name});
  inspect(lamina_names{LAMINA_MAX_RANK, port.axis_names});
}

void inspect(const lamina_entry& entry) {
  inspect_texts({entry.name, {entry.value, entry.bytes + 1}});
}

void inspect(const lamina_workload& workload) {
  inspect_texts({workload.backend, workload.kernel, workload.type});
  inspect(workload.layers);
}

void inspect(const lamina_layer_report& layer) {
  inspect_texts({layer.name, layer.type, layer.note});
  inspect(layer.absorbed);
  for (const lamina_support& answer : std::span(layer.answers, layer.answer_count))
    fuzz::inspect(answer);
}

template <class Item>
void inspect_all(const Item* items, size_t count) {
  for (const Item& item : std::span(items, count)) inspect(item);
}

void inspect(const lamina_report& report) {
  inspect_texts({report.verdict, report.summary});
  inspect(report.violations);
  inspect_all(report.layers, report.layer_count);
  inspect_all(report.workloads, report.workload_count);
}

void inspect(const lamina_model_info& info) {
  inspect_all(info.inputs, info.input_count);
  inspect_all(info.outputs, info.output_count);
  const lamina_metadata& about = info.metadata;
  inspect_texts({about.format, about.description, about.producer, about.producer_version,
                 about.domain, about.graph_name, about.graph_description});
  inspect_all(about.properties, about.property_count);
  inspect_all(about.buffers, about.buffer_count);
}

Owned<lamina_options> options_for_c(const Options& given) {
  auto options = own(lamina_options_free, lamina_options_create);
  lamina_options* const to = options.get();
  std::vector<const char*> backends;
  for (const std::string& id : given.backends) backends.push_back(id.c_str());
  lamina_options_set_backends(to, backends.data(), backends.size());
  for (const auto& [backend, settings] : given.backend_options) {
    for (const Setting& setting : settings) {
      const lamina_value value = c::to_c(setting);
      lamina_options_set_backend_option(to, backend.c_str(), &value);
    }
  }
  for (const auto& [input, shape] : given.shapes) {
    const lamina_shape extents = c::to_c(shape);
    lamina_options_set_shape(to, input.c_str(), &extents);
  }
  for (const auto& [name, member] : kLimitNames)
    lamina_options_set_limit(to, std::string(name).c_str(), given.limits.*member);
  lamina_options_set_threads(to, given.threads);
  lamina_options_set_signature(to, given.signature.c_str());
  lamina_options_set_simplify(to, given.simplify);
  lamina_options_set_kv_cache(to, given.kv_cache);
  return options;
}

/// The model outlives its file, its options and the caller's bytes.
Owned<lamina_model> load_for_c(std::span<const uint8_t> file, const Options& given,
                               Choices& choices) {
  using Bytes = std::vector<uint8_t>;
  const Owned<lamina_options> options = options_for_c(given);
  auto bytes = std::make_unique<Bytes>(file.begin(), file.end());
  const uint8_t* const data = bytes->data();
  if (choices.one_in(2))
    return own(lamina_model_free, lamina_model_load_memory, data, file.size(), options.get());
  const auto release = [](void* lent) { delete static_cast<Bytes*>(lent); };
  const auto stored = own(lamina_file_free, lamina_file_from_memory, data, file.size(), +release,
                          static_cast<void*>(bytes.release()));
  if (const auto names =
          own(lamina_names_free, lamina_file_signatures, stored.get(), options.get()))
    inspect(*names);
  return own(lamina_model_free, lamina_file_load, stored.get(), options.get());
}

class CSessionUser {
 public:
  CSessionUser(lamina_session* session, const FirstRun& first, Choices& choices)
      : session_(session), first_(first), choices_(choices), outputs_(first.outputs.size()) {
    for (const Tensor& input : first.inputs) inputs_.push_back(c::to_c(input));
    const auto is_late = [](void* steps) { return (*static_cast<int*>(steps))-- <= 0; };
    lamina_session_set_cancel_callback(session, is_late, &steps_);
  }

  void repeat_first_run() {
    if (!run(inputs_)) return;
    std::vector<Tensor> found;
    for (const lamina_tensor& output : outputs_) found.push_back(c::from_c(output));
    first_.require_repeated(found, "between C++ and C");
  }

  /// Each buffer is as large as the first run needed, or a little smaller, or left to the session.
  void run_into_buffers() {
    std::vector<std::vector<std::byte>> memory;
    std::vector<lamina_buffer> buffers;
    for (const Tensor& output : first_.outputs) {
      size_t bytes = choices_.one_in(4) ? 0 : output.bytes().size();
      if (bytes > 0 && choices_.one_in(8)) --bytes;
      buffers.push_back({memory.emplace_back(bytes).data(), bytes});
    }
    steps_ = kMostSteps;
    std::vector<lamina_tensor> outputs(buffers.size());
    if (is_ok(lamina_session_run_into(session_, inputs_.data(), inputs_.size(), buffers.data(),
                                      outputs.data(), outputs.size())))
      inspect_all(outputs.data(), outputs.size());
  }

  /// Outputs point into the session, and may be the next run's inputs.
  void feed_outputs_back() {
    if (!run(inputs_)) return;
    for (int turn = 0; turn < 2; ++turn) {
      std::vector<lamina_tensor> inputs = inputs_;
      for (lamina_tensor& input : inputs) {
        for (const lamina_tensor& output : outputs_) {
          if (output.bytes == input.bytes && output.info.type == input.info.type)
            input.data = output.data;
        }
      }
      if (!run(inputs)) return;
    }
  }

  void restore_state() {
    const auto state = own(lamina_state_free, lamina_session_get_state, session_);
    if (!state) return;
    run(inputs_);
    inspect_all(state->tensors, state->count);
    is_ok(lamina_session_set_state(session_, state->tensors, state->count));
    is_ok(lamina_session_rewind(session_, choices_.below(3)));
  }

  void observe() {
    const auto observer = [](void*, const lamina_workload* workload, double,
                             const lamina_tensor* outputs, size_t count) {
      inspect(*workload);
      inspect_all(outputs, count);
    };
    lamina_session_set_observer(session_, observer, nullptr);
    run(inputs_);
    lamina_session_set_observer(session_, nullptr, nullptr);
  }

 private:
  bool run(std::span<const lamina_tensor> inputs) {
    steps_ = kMostSteps;
    const bool has_run = is_ok(lamina_session_run(session_, inputs.data(), inputs.size(),
                                                  outputs_.data(), outputs_.size()));
    if (has_run) inspect_all(outputs_.data(), outputs_.size());
    return has_run;
  }

  lamina_session* session_;
  const FirstRun& first_;
  Choices& choices_;
  std::vector<lamina_tensor> inputs_;
  std::vector<lamina_tensor> outputs_;
  int steps_ = 0;
};

}  // namespace

bool is_ok(lamina_status status) {
  if (status == LAMINA_INTERNAL_ERROR || status == LAMINA_BACKEND_ERROR ||
      status == LAMINA_OUT_OF_MEMORY)
    report_finding(lamina_last_error());
  return status == LAMINA_OK;
}

void inspect(const lamina_support& support) {
  inspect_texts({support.backend, support.adaptation});
  for (const lamina_refusal& refusal : std::span(support.refusals, support.refusal_count)) {
    inspect_texts({refusal.rule, refusal.slot, refusal.found, refusal.text});
    inspect(refusal.accepted);
  }
}

void use_from_c(std::span<const uint8_t> file, const Options& options,
                const std::optional<FirstRun>& first, Choices& choices) {
  Owned<lamina_model> model = load_for_c(file, options, choices);
  const lamina_model_info* info = nullptr;
  if (!is_ok(lamina_model_describe(model.get(), &info))) return;
  inspect(*info);
  if (!first) {
    const auto report = own(lamina_report_free, lamina_model_explain, model.get(), nullptr, 0U);
    model.reset();
    if (report) inspect(*report);
    return;
  }
  auto session = own(lamina_session_free, lamina_session_create, model.get());
  model.reset();
  if (!session) return;
  CSessionUser user(session.get(), *first, choices);
  user.repeat_first_run();
  constexpr std::array kUses = {&CSessionUser::run_into_buffers, &CSessionUser::feed_outputs_back,
                                &CSessionUser::restore_state, &CSessionUser::observe};
  for (int turn = 0; turn < 2; ++turn) (user.*choices.pick(kUses))();
  const auto report = own(lamina_report_free, lamina_session_explain, session.get());
  session.reset();
  if (report) inspect(*report);
}

}  // namespace lamina::fuzz
