// The functions that the host calls. None lets an exception out.

#include <algorithm>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "common/host_options.h"
#include "division.h"
#include "host_tensor.h"
#include "lamina/error.h"
#include "lamina/export.h"

namespace lamina::litert {
namespace {

/// A cut in the host's graph costs about 0.5 us, and Lamina gains at most half of what it takes.
constexpr double kWorkOfAPartition = 200'000;

/// The subgraphs that are part of some partition, and that the host therefore never runs. It still
/// offers them, and taking them too would pack their weights twice.
class AbsorbedSubgraphs {
 public:
  void add(const Partition& partition) {
    const std::scoped_lock lock(mutex_);
    if (!partition.excerpt().absorbed().empty()) partitions_.insert(&partition);
  }
  void remove(const Partition& partition) {
    const std::scoped_lock lock(mutex_);
    partitions_.erase(&partition);
  }
  bool contains(const abi::Context* subgraph) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(partitions_, [&](const Partition* partition) {
      return std::ranges::count(partition->excerpt().absorbed(), subgraph) != 0;
    });
  }

 private:
  std::mutex mutex_;
  std::set<const Partition*> partitions_;
};

/// Never destroyed, since a host may free its interpreters while the process exits.
AbsorbedSubgraphs& absorbed_subgraphs() {
  static auto* subgraphs = new AbsorbedSubgraphs;
  return *subgraphs;
}

struct Delegate {
  abi::Delegate hosts_view;
  hosts::HostOptions options;
  std::shared_ptr<hosts::SharedThreads> threads = std::make_shared<hosts::SharedThreads>();
};

template <class Report, class Work>
abi::Status guarded(const Report& report, const Work& work) noexcept {
  try {
    work();
    return abi::Status::Ok;
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("a backend threw an unknown exception");
  }
  return abi::Status::Error;
}

auto report_to(abi::Context* context) {
  return [context](const char* message) { context->report(context, "lamina: %s\n", message); };
}

/// The host asks for its partitions from within `replace_nodes`. One delegate may serve several
/// interpreters, on as many threads.
thread_local Division* under_way = nullptr;

void* create_partition(abi::Context* context, const char* group, size_t /*unused*/) {
  if (under_way == nullptr) return nullptr;
  const abi::Ints* nodes = reinterpret_cast<const abi::NodeGroup*>(group)->nodes;
  const auto found = under_way->partitions.find(values(nodes)[0]);
  if (found == under_way->partitions.end()) return nullptr;
  guarded(report_to(context), [&] { absorbed_subgraphs().add(*found->second); });
  return found->second.release();
}

void destroy_partition(abi::Context* /*context*/, void* kernel_data) {
  const std::unique_ptr<Partition> partition(static_cast<Partition*>(kernel_data));
  if (partition) absorbed_subgraphs().remove(*partition);
}

template <void (Partition::*kStep)(abi::Context&)>
abi::Status call_partition(abi::Context* context, abi::Node* node) {
  return guarded(report_to(context), [&] {
    if (node->kernel_data == nullptr)
      throw BackendError("the host has made a partition that it did not announce");
    (static_cast<Partition*>(node->kernel_data)->*kStep)(*context);
  });
}

/// Unless the options say otherwise, Lamina uses as many threads as the host would.
hosts::HostOptions options_in(const abi::Context& context, hosts::HostOptions options) {
  const auto sets_threads = [](const BackendOptions& given) {
    return std::ranges::count(given.options, "NumberOfThreads", &Setting::name) != 0;
  };
  if (options.model.threads == 0 &&
      std::ranges::none_of(options.model.backend_options, sets_threads))
    options.model.threads = std::max(context.threads, 1);
  return options;
}

abi::Status claim_nodes(abi::Context* context, abi::Delegate* hosts_view) {
  return guarded(report_to(context), [&] {
    const auto& delegate = *static_cast<const Delegate*>(hosts_view->data);
    const HostGraph graph(*context);
    if (graph.nodes().empty() || absorbed_subgraphs().contains(context)) return;
    Subgraphs subgraphs(*context);
    Division division =
        divide(graph, subgraphs, options_in(*context, delegate.options), delegate.threads);
    division.log.conclude(delegate.options);

    abi::Kernel kernel{};
    kernel.create = create_partition;
    kernel.destroy = destroy_partition;
    kernel.prepare = call_partition<&Partition::prepare>;
    kernel.run = call_partition<&Partition::run>;
    kernel.custom_name = "Lamina";
    kernel.version = 1;
    const OwnedInts taken = to_host(division.taken);
    under_way = &division;
    const abi::Status status = context->replace_nodes(context, kernel, taken.get(), hosts_view);
    under_way = nullptr;
    require_ok(status, "replace its nodes");
  });
}

}  // namespace

extern "C" LAMINA_API abi::Delegate* tflite_plugin_create_delegate(
    const char* const* names, const char* const* texts, size_t count,
    void (*report_error)(const char*)) {
  abi::Delegate* created = nullptr;
  const auto report = [&](const char* message) {
    if (report_error != nullptr) report_error(message);
  };
  guarded(report, [&] {
    std::vector<hosts::TextOption> given;
    // Python passes an int, and leaves the upper half of the register undefined.
    for (uint32_t index = 0; index < static_cast<uint32_t>(count); ++index)
      given.emplace_back(names[index], texts[index]);
    auto* delegate =
        new Delegate{{}, hosts::parse_options(given, {.min_partition_work = kWorkOfAPartition})};
    created = &delegate->hosts_view;
    created->data = delegate;
    created->claim_nodes = claim_nodes;
    created->flags = abi::kTakesChangingShapes;
  });
  return created;
}

extern "C" LAMINA_API void tflite_plugin_destroy_delegate(abi::Delegate* delegate) {
  if (delegate != nullptr) delete static_cast<Delegate*>(delegate->data);
}

}  // namespace lamina::litert
