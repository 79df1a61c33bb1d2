#pragma once

#include <map>
#include <string>

#include "common/host_options.h"
#include "common/shared_threads.h"
#include "division.h"
#include "host.h"

namespace lamina::ort {

/// Lamina's part in one of the host's sessions. The host offers each graph, branches and loops'
/// bodies before the graph that holds them, and then asks for a kernel for each partition claimed.
class Provider : public abi::Provider {
 public:
  /// `name` is the one that the library was registered under.
  Provider(const Host& host, std::string name, hosts::HostOptions options);

 private:
  void claim_from(const abi::Graph* source, abi::SupportInfo* claims);
  bool waits_for_parent(const abi::Graph* source) const;
  void fuse(const HostGraph& graph, std::span<const size_t> nodes, abi::SupportInfo* claims) const;
  void conclude(const HostGraph& graph, const Division& division) const;
  void make_kernels(std::span<const abi::Node*> fused, std::span<abi::Kernel*> kernels);

  Host host_;
  std::string name_;
  hosts::HostOptions options_;
  hosts::SharedThreads threads_;
  /// What was claimed from the last graph, by the name of each model's first output.
  std::map<std::string, PlannedPartition, std::less<>> claimed_;
  bool has_large_weights_ = false;
  /// Why the session must fail, or else empty.
  std::string failure_;
};

}  // namespace lamina::ort
