#include <mutex>
#include <set>

#include "boundary.h"
#include "lamina/backend/plugin.h"
#include "lamina/layer_type.h"
#include "lamina/support.h"
#include "tensors.h"
#include "values.h"
#include "views.h"

using namespace lamina;
using namespace lamina::c;

struct lamina_backend {
  explicit lamina_backend(LayerSupport opened) : support(std::move(opened)) {
    const auto view = [](const Setting& setting) { return to_c(setting); };
    const std::vector<Setting>& capabilities = store.keep(support.capabilities());
    const std::vector<Setting>& options = store.keep(options_of(support.id()));
    info = {.id = support.id().c_str(),
            .available = support.is_available(),
            .reason = support.reason().c_str(),
            .capability_count = capabilities.size(),
            .capabilities = store.array(capabilities, view),
            .option_count = options.size(),
            .options = store.array(options, view),
            .cache_files = support.cache_files()};
  }

  LayerSupport support;
  Store store;
  lamina_backend_info info{};
};

namespace {

/// A copy that lasts as long as the process, as a plug-in does.
const char* lasting(const std::string& id) {
  static std::mutex mutex;
  static auto& ids = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return ids.insert(id).first->c_str();
}

Support answer_of(const LayerSupport& backend, const lamina_operation& asked) {
  Layer layer = layer_type(required_text(asked.layer, "layer")).make(nullptr);
  size_t index = 0;
  for (const lamina_value& field : required_array(asked.fields, asked.field_count, "fields"))
    layer = read_item("fields", index++, [&] { return with_field(layer, field); });
  InputInfos inputs;
  for (const lamina_tensor_info* info : required_array(asked.inputs, asked.input_count, "inputs")) {
    inputs.push_back(read_item("inputs", inputs.size(), [&] {
      return info != nullptr ? std::optional(from_c(*info)) : std::nullopt;
    }));
  }
  std::vector<TensorInfo> outputs;
  for (const lamina_tensor_info& info :
       required_array(asked.outputs, asked.output_count, "outputs"))
    outputs.push_back(read_item("outputs", outputs.size(), [&] { return from_c(info); }));
  return backend.check(layer, inputs, outputs);
}

}  // namespace

lamina_status lamina_list_backends(lamina_names** ids) {
  return giving(ids, "ids", [] { return new_names(backend_ids()); });
}

lamina_status lamina_load_plugin(const char* path, const char** id) {
  const char* unwanted = nullptr;
  return giving(id != nullptr ? id : &unwanted, "id",
                [&] { return lasting(load_plugin(required_text(path, "path"))); });
}

lamina_status lamina_backend_open(const char* id, const lamina_value* options, size_t option_count,
                                  lamina_backend** backend) {
  return giving(backend, "backend", [&] {
    const std::string name = required_text(id, "id");
    std::vector<Setting> settings;
    for (const lamina_value& option : required_array(options, option_count, "options")) {
      settings.push_back(
          read_item("options", settings.size(), [&] { return to_setting(name, option); }));
    }
    return new lamina_backend(LayerSupport(name, settings));
  });
}

void lamina_backend_free(lamina_backend* backend) { delete backend; }

lamina_status lamina_backend_describe(const lamina_backend* backend,
                                      const lamina_backend_info** info) {
  return giving(info, "info", [&] { return &required(backend, "backend").info; });
}

lamina_status lamina_backend_check(const lamina_backend* backend, const lamina_operation* operation,
                                   lamina_support** support) {
  return giving(support, "support", [&] {
    Support answer =
        answer_of(required(backend, "backend").support, required(operation, "operation"));
    return make_owned([&](Store& store) { return to_c(store.keep(std::move(answer)), store); });
  });
}
