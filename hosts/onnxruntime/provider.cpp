#include "provider.h"

#include <algorithm>

#include "common/node_log.h"
#include "kernel.h"

namespace lamina::ort {
namespace {

Provider& as_provider(abi::Provider* self) { return *static_cast<Provider*>(self); }

/// A node that can be claimed without consequence. The host also asks which of a model's functions
/// it should expand, and it would keep one that was claimed.
std::optional<size_t> find_token_node(const HostGraph& graph, const Division& division) {
  if (!division.claims.empty()) return division.claims[0].nodes[0];
  const auto found = std::ranges::find_if(graph.nodes, [](const HostNode& node) {
    return node.provider.empty() && (node.domain.empty() || node.domain == "com.microsoft" ||
                                     node.domain.starts_with("ai.onnx"));
  });
  if (found == graph.nodes.end()) return std::nullopt;
  return found - graph.nodes.begin();
}

}  // namespace

Provider::Provider(const Host& host, std::string name, hosts::HostOptions options)
    : abi::Provider{.version = abi::kVersion,
                    .name =
                        [](const abi::Provider* self) {
                          return static_cast<const Provider*>(self)->name_.c_str();
                        },
                    .claim =
                        [](abi::Provider* self, const abi::Graph* graph, abi::SupportInfo* claims) {
                          Provider& provider = as_provider(self);
                          return provider.host_.guard([&] { provider.claim_from(graph, claims); });
                        },
                    .compile =
                        [](abi::Provider* self, const abi::Graph**, const abi::Node** fused,
                           size_t count, abi::Kernel** kernels, abi::Node**) {
                          Provider& provider = as_provider(self);
                          return provider.host_.guard(
                              [&] { provider.make_kernels({fused, count}, {kernels, count}); });
                        },
                    .release_kernels =
                        [](abi::Provider*, abi::Kernel** kernels, size_t count) {
                          for (abi::Kernel* kernel : std::span(kernels, count))
                            delete static_cast<Kernel*>(kernel);
                        },
                    .unused = {}},
      host_(host),
      name_(std::move(name)),
      options_(std::move(options)) {}

void Provider::claim_from(const abi::Graph* source, abi::SupportInfo* claims) {
  claimed_.clear();
  failure_.clear();
  if (waits_for_parent(source)) return;
  const std::shared_ptr<const HostGraph> graph = read_host_graph(host_, source);
  LentWeights weights;
  Division division = divide(*graph, options_, weights);
  try {
    conclude(*graph, division);
  } catch (const UnsupportedModel& error) {
    // The host passes over a failure here, but not one to compile, so give it something to compile.
    failure_ = error.what();
    const std::optional<size_t> node = find_token_node(*graph, division);
    if (!node) throw;
    return fuse(*graph, {&*node, 1}, claims);
  }
  has_large_weights_ = weights.are_large();
  weights.settle(host_.get(abi::kModelPath, source));
  for (auto& [nodes, plan] : division.claims) {
    fuse(*graph, nodes, claims);
    const std::string first_output = plan.model.outputs()[0].name;
    claimed_.emplace(first_output, std::move(plan));
  }
}

/// A branch or a loop can be taken whole only if nothing inside it has been.
bool Provider::waits_for_parent(const abi::Graph* source) const {
  return host_.get(abi::kGraphParent, source) != nullptr &&
         may_take_whole(*read_parent_node(host_, source), options_);
}

void Provider::fuse(const HostGraph& graph, std::span<const size_t> nodes,
                    abi::SupportInfo* claims) const {
  std::vector<const abi::Node*> handles;
  for (const size_t index : nodes) handles.push_back(graph.nodes[index].handle);
  const abi::FusionOptions options{abi::kVersion, true};
  host_.call_for_provider(abi::kFuse, claims, handles.data(), handles.size(), &options);
}

void Provider::conclude(const HostGraph& graph, const Division& division) const {
  std::vector<size_t> partition_of(graph.nodes.size());
  for (size_t number = 0; number < division.claims.size(); ++number) {
    for (const size_t index : division.claims[number].nodes) partition_of[index] = number;
  }
  hosts::NodeLog log;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const HostNode& node = graph.nodes[index];
    // The host offers a graph again once it has expanded the functions that nobody took.
    if (node.provider == name_) continue;
    if (const std::string& reason = division.reasons[index]; reason.empty()) {
      log.taken(node.qualified(), node.name, partition_of[index]);
    } else {
      log.left(node.qualified(), node.name, reason);
    }
  }
  log.conclude(options_);
}

void Provider::make_kernels(std::span<const abi::Node*> fused, std::span<abi::Kernel*> kernels) {
  if (!failure_.empty()) throw UnsupportedModel(failure_);
  std::vector<std::unique_ptr<Kernel>> made;
  for (const abi::Node* node : fused) {
    auto found = claimed_.end();
    for (const abi::ValueInfo* output : host_.list(abi::kNodeOutputs, node)) {
      if (found == claimed_.end()) found = claimed_.find(host_.get(abi::kValueName, output));
    }
    if (found == claimed_.end()) throw Error("Lamina has not claimed this partition");
    made.push_back(std::make_unique<Kernel>(host_, std::move(found->second), node, threads_));
  }
  claimed_.clear();
  if (!made.empty()) made.back()->trims_heap = has_large_weights_;
  std::ranges::transform(made, kernels.begin(), &std::unique_ptr<Kernel>::release);
}

}  // namespace lamina::ort
