#include <fmt/core.h>

#include <algorithm>

#include "boundary.h"
#include "handles.h"
#include "lamina/limit_names.h"
#include "lamina/text.h"
#include "tensors.h"
#include "values.h"

using namespace lamina;
using namespace lamina::c;

namespace {

template <class Change>
lamina_status change_options(lamina_options* options, const Change& change) {
  return guarded([&] { change(required(options, "options").options); });
}

/// Takes the place of any earlier item with the same key.
template <class Item>
void put(std::vector<Item>& items, Item item, std::string Item::* key) {
  const auto old = std::ranges::find(items, item.*key, key);
  if (old == items.end()) return items.push_back(std::move(item));
  *old = std::move(item);
}

}  // namespace

lamina_status lamina_options_create(lamina_options** options) {
  return giving(options, "options", [] { return new lamina_options; });
}

void lamina_options_free(lamina_options* options) { delete options; }

lamina_status lamina_options_set_backends(lamina_options* options, const char* const* backends,
                                          size_t count) {
  return change_options(options, [&](Options& all) {
    std::vector<std::string> ids;
    for (const char* id : required_array(backends, count, "backends"))
      ids.push_back(read_item("backends", ids.size(), [&] { return required_text(id, "it"); }));
    all.backends = std::move(ids);
  });
}

lamina_status lamina_options_set_backend_option(lamina_options* options, const char* backend,
                                                const lamina_value* option) {
  return change_options(options, [&](Options& all) {
    const std::string id = required_text(backend, "backend");
    BackendOptions given{id, {to_setting(id, required(option, "option"))}};
    const auto old = std::ranges::find(all.backend_options, id, &BackendOptions::backend);
    if (old == all.backend_options.end()) return all.backend_options.push_back(std::move(given));
    put(old->options, given.options[0], &Setting::name);
  });
}

lamina_status lamina_options_set_threads(lamina_options* options, int threads) {
  return change_options(options, [&](Options& all) { all.threads = threads; });
}

lamina_status lamina_options_set_shape(lamina_options* options, const char* input,
                                       const lamina_shape* shape) {
  return change_options(options, [&](Options& all) {
    const std::string name = required_text(input, "input");
    put(all.shapes, {name, from_c(required(shape, "shape"))}, &InputShape::input);
  });
}

lamina_status lamina_options_set_signature(lamina_options* options, const char* signature) {
  return change_options(
      options, [&](Options& all) { all.signature = required_text(signature, "signature"); });
}

lamina_status lamina_options_set_simplify(lamina_options* options, bool simplify) {
  return change_options(options, [&](Options& all) { all.simplify = simplify; });
}

lamina_status lamina_options_set_adapt(lamina_options* options, bool adapt) {
  return change_options(options, [&](Options& all) { all.adapt = adapt; });
}

lamina_status lamina_options_set_pin(lamina_options* options, const char* layer,
                                     const char* backend) {
  return change_options(options, [&](Options& all) {
    const std::string name = required_text(layer, "layer");
    const std::string id = required_text(backend, "backend");
    put(all.pins, {name, id}, &Pin::layer);
  });
}

lamina_status lamina_options_set_require(lamina_options* options, const char* backend) {
  return change_options(options,
                        [&](Options& all) { all.require = required_text(backend, "backend"); });
}

lamina_status lamina_options_set_max_partitions(lamina_options* options, size_t partitions) {
  return change_options(options, [&](Options& all) { all.max_partitions = partitions; });
}

lamina_status lamina_options_set_limit(lamina_options* options, const char* limit, size_t value) {
  return change_options(options, [&](Options& all) {
    const std::string wanted = required_text(limit, "limit");
    std::vector<std::string> known;
    for (const auto& [name, member] : kLimitNames) {
      if (name == wanted) {
        all.limits.*member = value;
        return;
      }
      known.emplace_back(name);
    }
    throw InvalidArgument(
        fmt::format("there is no limit {}; the limits are {}", quote(wanted), join(known)));
  });
}

lamina_status lamina_options_set_kv_cache(lamina_options* options, size_t positions) {
  return change_options(options, [&](Options& all) { all.kv_cache = positions; });
}

lamina_status lamina_options_set_weight_cache(lamina_options* options, const char* folder) {
  return change_options(options,
                        [&](Options& all) { all.weight_cache = required_text(folder, "folder"); });
}
