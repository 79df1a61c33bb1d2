// A backend that takes only Floor. When the plug-in loads, the name of its file picks an id or a
// fault, so that one build serves every test.

#include <dlfcn.h>

#include <cmath>
#include <stdexcept>

#include "lamina/backend/plugin.h"
#include "lamina/layers/elementwise.h"
#include "lamina/support.h"

namespace {

using namespace lamina;

/// "Tiny" for "/plugins/Tiny.so".
std::string own_name() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(own_name), &self);
  const std::string path = self.dli_fname;
  const size_t start = path.rfind('/') + 1;
  return path.substr(start, path.rfind('.') - start);
}

std::unique_ptr<Workload> make_floor(KernelContext& context) {
  return make_workload([count = context.operation().output().elements()](const RunContext& run) {
    for (size_t i = 0; i < count; ++i) run.output<float>()[i] = std::floor(run.input<float>(0)[i]);
  });
}

std::shared_ptr<const Backend> create(std::span<const Setting> /*options*/) {
  KernelTable table;
  table.add<Floor>("floor", {type_in(input(0), {DataType::Float32})}, make_floor);
  return std::make_shared<Backend>(own_name(), StandardCapabilities{}.list(), std::move(table));
}

BackendFactory factory() {
  if (own_name() == "throws") throw std::runtime_error("no licence");
  // Calls back into the registry, which may be in the middle of its search.
  if (backend_ids().empty()) throw std::logic_error("the built-in backends come first");
  return {own_name(), {{"Level", 1}}, create};
}

}  // namespace

extern "C" LAMINA_API const lamina_table* lamina_plugin() {
  static lamina_table table = plugin_table(factory);
  if (own_name() == "future") table.version = 999;
  return &table;
}
