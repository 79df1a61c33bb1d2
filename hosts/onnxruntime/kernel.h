#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "common/shared_threads.h"
#include "host.h"
#include "planned_partition.h"

namespace lamina::ort {

/// Runs one partition, for any number of the host's threads at once.
class Kernel : public abi::Kernel {
 public:
  /// `fused` is the node that stands for the partition. Its ports have the model's names.
  Kernel(const Host& host, PlannedPartition plan, const abi::Node* fused,
         hosts::SharedThreads& threads);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  /// Whether to give the system its free memory back when the host has made the session.
  bool trims_heap = false;

 private:
  class Runner;

  bool has_defaults(const abi::KernelContext* context);
  void run(abi::KernelContext* context);

  Host host_;
  Model model_;
  hosts::SharedThreads& threads_;
  /// For each of the model's ports, its place among the node's.
  std::vector<size_t> input_slots_;
  std::vector<size_t> output_slots_;

  std::vector<DefaultInput> defaults_;
  std::vector<size_t> default_slots_;
  /// Whether a run has found the default still at its address.
  std::vector<std::atomic<bool>> has_stayed_;
  /// For a run that replaces any of them.
  std::unique_ptr<Kernel> general_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace lamina::ort
