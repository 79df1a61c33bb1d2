#include "lamina/model.h"

#include <algorithm>
#include <unordered_set>

#include "api/builtin_backends.h"
#include "api/make_model.h"
#include "core/api_call.h"
#include "core/checked.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/control_flow.h"
#include "runtime/model_impl.h"

namespace lamina {
namespace {

constexpr int kMostThreads = 1024;

void require_listed(const Options& options, const std::string& backend, std::string_view use) {
  if (std::ranges::find(options.backends, backend) == options.backends.end()) {
    throw InvalidArgument(fmt::format("{} {}, which is not among the backends {}", use,
                                      quote(backend), printable(join(options.backends))));
  }
}

std::vector<ListedBackend> start_backends(const Options& options) {
  if (options.backends.empty()) throw InvalidArgument("the list of backends is empty");
  for (const BackendOptions& given : options.backend_options) {
    require_listed(options, given.backend, "there are options for");
  }
  for (const Pin& pin : options.pins) require_listed(options, pin.backend, "a layer is pinned to");
  if (!options.require.empty())
    require_listed(options, options.require, "every layer is required on");
  std::vector<ListedBackend> backends;
  for (const std::string& id : options.backends) {
    if (std::ranges::find(backends, id, &ListedBackend::id) != backends.end()) continue;
    std::vector<Setting> settings;
    for (const BackendOptions& given : options.backend_options) {
      if (given.backend == id)
        settings.insert(settings.end(), given.options.begin(), given.options.end());
    }
    backends.push_back(start_backend(id, settings));
  }
  return backends;
}

std::vector<ListedBackend> with_converters(std::vector<ListedBackend> backends) {
  const auto has = [&](const char* id) {
    return std::ranges::count(backends, id, &ListedBackend::id) > 0;
  };
  if (has("CpuRef")) return backends;
  if (!has("CpuAcc") && std::ranges::count(registry().ids(), "CpuAcc") > 0)
    backends.push_back(start_backend("CpuAcc", {}));
  backends.push_back(start_backend("CpuRef", {}));
  return backends;
}

size_t thread_count(const Options& options, std::span<const ListedBackend> backends) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    throw InvalidArgument(
        fmt::format("threads is {}; it must be from 0 to {}", options.threads, kMostThreads));
  }
  int threads = options.threads;
  for (const ListedBackend& listed : backends) {
    if (threads == 0 && listed.backend) threads = listed.backend->preferred_threads();
  }
  return static_cast<size_t>(threads > 0 ? threads : ThreadPool::default_size());
}

Permissions permissions_of(const Options& options, std::span<const ListedBackend> backends) {
  Permissions permissions;
  for (const BackendOptions& given : options.backend_options) {
    for (const Setting& setting : given.options) {
      if (given.backend == "CpuAcc" && setting.name == "FastMathEnabled")
        permissions.quantize_inputs = setting.value == SettingValue(true);
    }
  }
  const auto first = std::ranges::find_if(
      backends, [](const ListedBackend& listed) { return listed.backend != nullptr; });
  const Operation decompression(Decompress{}, {TensorInfo{{1, 32}, DataType::UInt4}});
  permissions.decompress_in_runs =
      first != backends.end() && first->check(decompression).supported();
  return permissions;
}

std::unique_ptr<const PlanContext> make_context(const Options& options, bool keeps_constants) {
  auto context = std::make_unique<PlanContext>();
  context->backends = start_backends(options);
  context->with_converters = with_converters(context->backends);
  context->reference = registry().create("CpuRef", {});
  const auto tuned = std::ranges::find(context->backends, "CpuAcc", &ListedBackend::id);
  if (tuned != context->backends.end()) context->bulk_folder = tuned->backend;
  context->threads = thread_count(options, context->backends);
  context->permissions = permissions_of(options, context->backends);
  context->simplify = options.simplify;
  context->adapt = options.adapt;
  context->pins = options.pins;
  context->require = options.require;
  context->max_partitions = options.max_partitions;
  context->limits = options.limits;
  context->memory = MemoryBudget(options.limits.memory_bytes);
  context->keeps_constants = keeps_constants;
  if (!options.weight_cache.empty()) context->weights.use_folder(options.weight_cache);
  return context;
}

/// An importer has applied these already; a graph that was built by hand must match them.
void check_shape_options(const Graph& graph, const Options& options) {
  for (const InputShape& given : options.shapes) {
    const auto port = std::ranges::find(graph.inputs(), given.input, &Port::name);
    if (port == graph.inputs().end()) {
      std::vector<std::string> names;
      for (const Port& input : graph.inputs()) names.push_back(quote(input.name));
      throw InvalidArgument(fmt::format("a shape is given for {}, but the inputs are {}",
                                        quote(given.input), join(names)));
    }
    const Shape& shape = graph.info(port->tensor).shape;
    if (!shape.is_compatible_with(given.shape)) {
      throw InvalidArgument(fmt::format("input {} has shape {}, and cannot be given {}",
                                        quote(given.input), to_string(shape),
                                        to_string(given.shape)));
    }
  }
}

bool has_layer_named(const Graph& graph, const std::string& name,
                     std::unordered_set<const Graph*>& seen) {
  const auto within = [&](const std::shared_ptr<const Graph>& inner) {
    return seen.insert(inner.get()).second && has_layer_named(*inner, name, seen);
  };
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    const auto* choice = node.layer.get_if<If>();
    const auto* loop = node.layer.get_if<While>();
    return node.name == name ||
           (choice != nullptr && (within(choice->then_branch) || within(choice->else_branch))) ||
           (loop != nullptr && (within(loop->condition) || within(loop->body)));
  });
}

/// A pin that matched nothing would fail silently.
void check_pins(const Graph& graph, const Options& options) {
  for (const Pin& pin : options.pins) {
    const auto is_type = [&](const LayerType* type) { return type->name == pin.layer; };
    std::unordered_set<const Graph*> seen;
    if (!std::ranges::any_of(layer_types(), is_type) && !has_layer_named(graph, pin.layer, seen)) {
      throw InvalidArgument(fmt::format(
          "{} is pinned, but is neither a layer of the model nor a layer type", quote(pin.layer)));
    }
  }
}

}  // namespace

std::shared_ptr<ModelImpl> make_model(Graph graph, const Options& options, bool keeps_constants) {
  GraphEditor(graph).name_nodes();
  check_pins(graph, options);
  check_shape_options(graph, options);
  return std::make_shared<ModelImpl>(std::move(graph), options.kv_cache,
                                     make_context(options, keeps_constants));
}

Model::Model(Graph graph, const Options& options)
    : impl_(api_call("loading the model",
                     [&] { return make_model(std::move(graph), options, false); })) {}

std::span<const PortInfo> Model::inputs() const { return impl_->inputs(); }

std::span<const PortInfo> Model::outputs() const { return impl_->outputs(); }

const Metadata& Model::metadata() const { return impl_->metadata(); }

int Model::threads() const { return static_cast<int>(impl_->context().threads); }

std::vector<Shape> Model::output_shapes(std::span<const Shape> inputs) const {
  return api_call("planning the model", [&] { return impl_->output_shapes(inputs); });
}

Report Model::explain(std::span<const Shape> shapes) const {
  return api_call("planning the model", [&] { return impl_->explain(shapes); });
}

std::optional<std::vector<Shape>> Model::trial_shapes() const {
  return api_call("planning the model", [&] { return impl_->valid_shapes(); });
}

std::string_view version() { return LAMINA_VERSION; }

}  // namespace lamina
