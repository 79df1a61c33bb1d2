// The C table of a backend that is written with the C++ SDK.

#include <fmt/core.h>

#include <algorithm>

#include "lamina/backend/plugin.h"
#include "lamina/layer_type.h"
#include "sdk/table/calls.h"
#include "sdk/table/region_copy.h"
#include "sdk/table/values.h"

namespace lamina::table {
namespace {

using Call = lamina_table_call;
using SharedBackend = std::shared_ptr<const Backend>;

BackendFactory factory_of(const lamina_table* table) {
  return reinterpret_cast<BackendFactory (*)()>(table->factory)();
}
const Backend& backend_at(const void* handle) {
  return **static_cast<const SharedBackend*>(handle);
}
const Workload& workload_at(const void* handle) { return *static_cast<const Workload*>(handle); }
DeviceContext& device_at(void* handle) { return *static_cast<DeviceContext*>(handle); }

template <class T>
void destroy(void* handle) {
  delete static_cast<T*>(handle);
}

void describe(Call* caller, const lamina_table* table, const lamina_table_sink* sink) {
  answer(caller, [&] {
    BackendFactory factory = factory_of(table);
    if (!factory.create) throw InvalidArgument("a backend needs a function that creates it");
    factory.options.insert(factory.options.begin(), {"id", factory.id});
    give(sink, Encoder().settings(factory.options));
  });
}

void create(Call* caller, const lamina_table* table, lamina_table_values options,
            const lamina_table_sink* sink) {
  answer(caller, [&] {
    const BackendFactory factory = factory_of(table);
    const SharedBackend backend = factory.create(decode(options));
    if (!backend || backend->id() != factory.id)
      throw BackendError(fmt::format("the factory for {} made no backend of that id", factory.id));
    const Costs costs = backend->costs();
    Encoder encoder;
    lamina_table_backend facts{nullptr,
                               encoder.settings(backend->capabilities()),
                               backend->cache_files(),
                               backend->preferred_threads(),
                               costs.seconds_per_operation,
                               costs.seconds_per_region,
                               costs.seconds_per_copied_byte};
    facts.handle = new SharedBackend(backend);
    give(sink, facts);
  });
}

std::vector<Refusal> refusals_of(const Backend& backend, const lamina_table_graph& graph) {
  const lamina_table_layer& layer = graph.layers[0];
  const std::string type = from_text(layer.type);
  static const std::vector<const LayerType*> known = layer_types();
  if (std::ranges::count(known, type, &LayerType::name) == 0)
    return {{"layer",
             "the layer",
             type,
             {},
             fmt::format("{} has no kernel for {}", backend.id(), type)}};
  std::optional<Operation> operation;
  try {
    std::vector<Quantization> quantization;
    for (const TensorInfo& output : decode_outputs(layer, graph))
      quantization.push_back(output.quantization);
    operation.emplace(decode(layer, graph), decode_inputs(layer, graph), quantization);
  } catch (const Error& error) {
    return {{"version",
             "the layer",
             error.what(),
             {},
             fmt::format("{} was built with an earlier Lamina, for which {}", backend.id(),
                         error.what())}};
  }
  return backend.check(*operation).refusals;
}

void check(Call* caller, const void* backend, const lamina_table_graph* layer,
           const lamina_table_sink* sink) {
  answer(caller, [&] {
    for (const Refusal& refusal : refusals_of(backend_at(backend), *layer))
      give(sink, Encoder().refusal(refusal));
  });
}

bool has_inference(Call* caller, const void* backend, lamina_table_text name) {
  return answer(caller,
                [&] { return backend_at(backend).inference_for(from_text(name)) != nullptr; });
}

void infer(Call* caller, const void* backend, const lamina_table_graph* graph,
           const lamina_table_sink* sink) {
  answer(caller, [&] {
    const Layer layer = decode(graph->layers[0], *graph);
    const auto& custom = layer.as<StandIn>();
    const StandIn::Inference inference = backend_at(backend).inference_for(custom.name);
    for (const TensorInfo& output : inference(custom, decode_inputs(graph->layers[0], *graph)))
      give(sink, Encoder::tensor(output));
  });
}

lamina_table_workload release(std::unique_ptr<Workload> workload) {
  if (!workload) return {};
  lamina_table_workload facts{nullptr,
                              workload->scratch_bytes(),
                              workload->is_view(),
                              workload->extends_input(),
                              workload->flushes_denormals(),
                              workload->uses_device_memory()};
  facts.handle = workload.release();
  return facts;
}

void compile(Call* caller, const void* backend, const lamina_table_region* region,
             const lamina_table_sink* sink) {
  answer(caller, [&] {
    RegionCopy copy(*region);
    Encoder encoder;
    try {
      for (Step& step : backend_at(backend).compile(copy.region())) {
        lamina_table_step encoded{{},
                                  encoder.indices(copy.positions(step.inputs)),
                                  encoder.indices(copy.positions(step.outputs)),
                                  encoder.indices(copy.positions(step.layers)),
                                  to_text(step.kernel),
                                  step.precompiled};
        encoded.workload = release(std::move(step.workload));
        give(sink, encoded);
      }
    } catch (const HandBack& request) {
      call(region->hand_back, region, encoder.indices(copy.positions(request.layers)));
      throw;
    }
  });
}

void dispatch(const void* lender, size_t tasks, const void* body, ThreadPool::Call call_body) {
  const auto* run = static_cast<const lamina_table_run*>(lender);
  const std::pair job(body, call_body);
  const auto do_task = [](Call* caller, const void* erased, size_t task, size_t worker) {
    const auto [own_body, own_call] = *static_cast<decltype(&job)>(erased);
    answer(caller, std::bind_front(own_call, own_body, task, worker));
  };
  call(run->parallel_for, run, tasks, &job, +do_task);
}

void run(Call* caller, const void* workload, const lamina_table_run* given) {
  answer(caller, [&] {
    ThreadPool threads({given->threads, given->are_threads_uneven, dispatch, given});
    workload_at(workload).run({{given->inputs, given->input_count},
                               {given->outputs, given->output_count},
                               static_cast<std::byte*>(given->scratch),
                               threads,
                               static_cast<DeviceContext*>(given->device)});
  });
}

lamina_table_workload resized(Call* caller, const void* workload, const lamina_table_graph* graph,
                              size_t threads) {
  return answer(caller, [&] {
    const InputInfos inputs = decode_inputs(graph->layers[0], *graph);
    const std::vector<TensorInfo> outputs = decode_outputs(graph->layers[0], *graph);
    std::vector<const TensorInfo*> infos;
    for (const auto& input : inputs) infos.push_back(input ? &*input : nullptr);
    for (const TensorInfo& output : outputs) infos.push_back(&output);
    return release(workload_at(workload).resized(
        {std::span(infos).first(inputs.size()), std::span(infos).last(outputs.size()), threads}));
  });
}

void add_device_functions(lamina_table& table) {
  table.open = [](Call* caller, const void* backend) {
    return answer(caller, [&]() -> void* { return backend_at(backend).open().release(); });
  };
  table.close = destroy<DeviceContext>;
  table.allocate = [](Call* caller, void* device, size_t bytes) {
    return answer(caller, [&]() -> void* { return device_at(device).allocate(bytes).release(); });
  };
  table.import_memory = [](Call* caller, void* device, void* address, size_t bytes, int descriptor,
                           size_t offset) {
    return answer(caller, [&]() -> void* {
      return device_at(device).import({address, bytes, descriptor, offset}).release();
    });
  };
  table.destroy_buffer = destroy<DeviceBuffer>;
  table.upload = [](Call* caller, void* device, void* buffer, const void* from, size_t bytes) {
    answer(caller,
           [&] { device_at(device).upload(*static_cast<DeviceBuffer*>(buffer), from, bytes); });
  };
  table.download = [](Call* caller, void* device, void* to, const void* buffer, size_t bytes) {
    answer(caller, [&] {
      device_at(device).download(to, *static_cast<const DeviceBuffer*>(buffer), bytes);
    });
  };
  table.hand_over = [](Call* caller, void* device, void* buffer, bool to_host) {
    auto& imported = *static_cast<DeviceBuffer*>(buffer);
    answer(caller, [&] {
      to_host ? device_at(device).hand_to_host(imported)
              : device_at(device).hand_to_device(imported);
    });
  };
  table.wait = [](Call* caller, void* device) {
    answer(caller, [&] { device_at(device).wait(); });
  };
  table.abandon = [](void* device) { device_at(device).abandon(); };
  table.set_timed = [](Call* caller, void* device, bool is_timed) {
    answer(caller, [&] { device_at(device).set_timed(is_timed); });
  };
  table.take_timings = [](Call* caller, void* device, const lamina_table_sink* sink) {
    answer(caller, [&] {
      for (const DeviceTiming& timing : device_at(device).take_timings())
        give(sink, lamina_table_timing{to_text(timing.name), timing.seconds});
    });
  };
}

}  // namespace
}  // namespace lamina::table

namespace lamina {

lamina_table plugin_table(BackendFactory (*factory)()) {
  lamina_table functions{};
  functions.version = LAMINA_TABLE_VERSION;
  functions.factory = reinterpret_cast<void (*)()>(factory);
  functions.describe = table::describe;
  functions.create = table::create;
  functions.destroy = table::destroy<table::SharedBackend>;
  functions.check = table::check;
  functions.has_inference = table::has_inference;
  functions.infer = table::infer;
  functions.compile = table::compile;
  functions.run = table::run;
  functions.resized = table::resized;
  functions.destroy_workload = table::destroy<Workload>;
  table::add_device_functions(functions);
  return functions;
}

}  // namespace lamina
