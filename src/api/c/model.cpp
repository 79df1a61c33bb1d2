#include <fmt/core.h>

#include "boundary.h"
#include "handles.h"
#include "lamina/stored_model.h"
#include "tensors.h"

using namespace lamina;
using namespace lamina::c;

struct lamina_file {
  StoredModel stored;
};

namespace {

Options or_defaults(const lamina_options* options) {
  return options != nullptr ? options->options : Options{};
}

lamina_port port_to_c(const PortInfo& port) {
  lamina_port result{port.name.c_str(), to_c(port.info), to_c(port.usual_shape), {}};
  for (size_t axis = 0; axis < LAMINA_MAX_RANK; ++axis)
    result.axis_names[axis] = axis < port.axis_names.size() ? port.axis_names[axis].c_str() : "";
  return result;
}

lamina_metadata metadata_to_c(const Metadata& metadata, Store& store) {
  const auto entry = [](const std::pair<const std::string, std::string>& item) {
    return lamina_entry{item.first.c_str(), item.second.c_str(), item.second.size()};
  };
  return {.format = metadata.format.c_str(),
          .description = metadata.description.c_str(),
          .producer = metadata.producer.c_str(),
          .producer_version = metadata.producer_version.c_str(),
          .domain = metadata.domain.c_str(),
          .version = metadata.version,
          .graph_name = metadata.graph_name.c_str(),
          .graph_description = metadata.graph_description.c_str(),
          .property_count = metadata.properties.size(),
          .properties = store.array(metadata.properties, entry),
          .buffer_count = metadata.buffers.size(),
          .buffers = store.array(metadata.buffers, entry)};
}

/// Borrowed if `owner` is empty.
Tensor file_bytes(const void* data, size_t bytes, const std::shared_ptr<const void>& owner) {
  required_array(static_cast<const std::byte*>(data), bytes, "data");
  // No address space is larger, so this is most likely a failed call's -1.
  if (bytes > size_t{1} << 48) throw InvalidArgument(fmt::format("{} bytes are too many", bytes));
  return Tensor::borrow({{static_cast<int64_t>(bytes)}, DataType::UInt8}, data, owner);
}

}  // namespace

lamina_model::lamina_model(Model loaded)
    : model(std::move(loaded)),
      info{.input_count = model.inputs().size(),
           .inputs = store.array(model.inputs(), port_to_c),
           .output_count = model.outputs().size(),
           .outputs = store.array(model.outputs(), port_to_c),
           .metadata = metadata_to_c(model.metadata(), store),
           .threads = model.threads()} {}

lamina_status lamina_model_load(const char* path, const lamina_options* options,
                                lamina_model** model) {
  return giving(model, "model", [&] {
    return new lamina_model(load(required_text(path, "path"), or_defaults(options)));
  });
}

lamina_status lamina_model_load_memory(const void* data, size_t bytes,
                                       const lamina_options* options, lamina_model** model) {
  return giving(model, "model", [&] {
    return new lamina_model(load(file_bytes(data, bytes, nullptr).bytes(), or_defaults(options)));
  });
}

void lamina_model_free(lamina_model* model) { delete model; }

lamina_status lamina_model_describe(const lamina_model* model, const lamina_model_info** info) {
  return giving(info, "info", [&] { return &required(model, "model").info; });
}

lamina_status lamina_model_explain(const lamina_model* model, const lamina_shape* shapes,
                                   size_t shape_count, lamina_report** report) {
  return giving(report, "report", [&] {
    std::vector<Shape> given;
    for (const lamina_shape& shape : required_array(shapes, shape_count, "shapes"))
      given.push_back(read_item("shapes", given.size(), [&] { return from_c(shape); }));
    return new_report(required(model, "model").model.explain(given));
  });
}

lamina_status lamina_file_open(const char* path, const lamina_options* options,
                               lamina_file** file) {
  return giving(file, "file", [&] {
    return new lamina_file{StoredModel(required_text(path, "path"), or_defaults(options).limits)};
  });
}

lamina_status lamina_file_from_memory(const void* data, size_t bytes, void (*release)(void*),
                                      void* context, lamina_file** file) {
  // The pointer must test true even if `context` is null. It releases the bytes on any way out.
  static const char kLent{};
  auto end = [=](const char*) { release(context); };
  std::unique_ptr<const char, decltype(end)> loan(release != nullptr ? &kLent : nullptr, end);
  return giving(file, "file", [&] {
    return new lamina_file{StoredModel(file_bytes(data, bytes, std::move(loan)))};
  });
}

void lamina_file_free(lamina_file* file) { delete file; }

lamina_status lamina_file_signatures(const lamina_file* file, const lamina_options* options,
                                     lamina_names** signatures) {
  return giving(signatures, "signatures", [&] {
    return new_names(required(file, "file").stored.signatures(or_defaults(options).limits));
  });
}

lamina_status lamina_file_load(const lamina_file* file, const lamina_options* options,
                               lamina_model** model) {
  return giving(model, "model", [&] {
    return new lamina_model(required(file, "file").stored.load(or_defaults(options)));
  });
}
