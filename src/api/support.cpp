#include "lamina/support.h"

#include "api/builtin_backends.h"
#include "core/checked.h"
#include "core/float_mode.h"
#include "rewrite/adaptation.h"

namespace lamina {
namespace {

/// A custom operator gets its backend's inference.
Layer as_planned(const Layer& layer, const Backend* backend) {
  if (backend == nullptr || !layer.is<StandIn>()) return layer;
  StandIn custom = layer.as<StandIn>();
  if (!custom.inference) custom.inference = backend->inference_for(custom.name);
  return custom;
}

Operation checked_operation(const Layer& layer, const InputInfos& inputs,
                            const std::vector<TensorInfo>& outputs) {
  const ScopedFloatMode mode;
  std::vector<Quantization> quantization;
  quantization.reserve(outputs.size());
  for (const TensorInfo& output : outputs) quantization.push_back(output.quantization);
  Operation operation(layer, inputs, quantization);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const TensorInfo& inferred = operation.output(slot);
    if (inferred.type != outputs[slot].type ||
        !inferred.shape.is_compatible_with(outputs[slot].shape)) {
      invalid("{}: output {} is given as {}, but would be {}", layer.type_name(), slot,
              to_string(outputs[slot]), to_string(inferred));
    }
  }
  return operation;
}

}  // namespace

LayerSupport::LayerSupport(std::string backend, std::span<const Setting> options)
    : id_(std::move(backend)) {
  // Asking first whether it is registered would race with a thread that removes it.
  try {
    ListedBackend started = start_backend(id_, options);
    backend_ = std::move(started.backend);
    reason_ = std::move(started.unavailable_because);
  } catch (const UnknownBackend& error) {
    reason_ = error.what();
  }
}

Capabilities LayerSupport::capabilities() const {
  return backend_ ? backend_->capabilities() : Capabilities{};
}

int LayerSupport::cache_files() const { return backend_ ? backend_->cache_files() : 0; }

Support LayerSupport::check(const Layer& layer, const InputInfos& inputs,
                            const std::vector<TensorInfo>& outputs) const {
  return check(checked_operation(as_planned(layer, backend_.get()), inputs, outputs));
}

Support LayerSupport::check(const Operation& operation) const {
  const ScopedFloatMode mode;  // As in planning, so that both get one answer.
  Support support = ListedBackend{id_, backend_, reason_}.check(operation);
  if (support || !backend_) return support;
  FoldingContext context;
  context.reference = registry().create("CpuRef", {});
  ConstantFolder folder(context);
  try {
    if (const auto form = Adapter(folder, context.limits).find(*backend_, operation))
      return {id_, {}, form->text()};
  } catch (const LimitExceeded&) {  // NOLINT(bugprone-empty-catch): planning would stop there too.
  }
  return support;
}

Choice first_supporting(const std::vector<std::string>& backends, const Layer& layer,
                        const InputInfos& inputs, const std::vector<TensorInfo>& outputs) {
  Choice choice;
  for (const std::string& id : backends) {
    Support support = layer_support(id).check(layer, inputs, outputs);
    if (support) {
      choice.backend = id;
      break;
    }
    choice.refusals.push_back(std::move(support));
  }
  return choice;
}

std::vector<std::string> backend_ids() { return registry().ids(); }

std::vector<Setting> default_options(std::string_view backend) {
  return registry().default_options(backend);
}

std::optional<SettingValue> get_capability(std::string_view backend, std::string_view name) {
  return get_capability(layer_support(std::string(backend)).capabilities(), name);
}

bool has_capability(std::string_view backend, std::string_view name) {
  return get_capability(backend, name).has_value();
}

bool has_matching_capability(std::string_view backend, const Setting& wanted) {
  return has_matching_capability(layer_support(std::string(backend)).capabilities(), wanted);
}

int number_of_cache_files(std::string_view backend) {
  return layer_support(std::string(backend)).cache_files();
}

}  // namespace lamina
