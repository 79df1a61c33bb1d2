#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "json.h"
#include "lamina/session.h"

namespace lamina::cli {

/// What one workload costs in a run, over all its calls.
struct WorkloadProfile {
  WorkloadReport workload;
  /// Whether it computes quantised outputs, so that the integer ceiling applies.
  bool quantized = false;
  /// In the last run that called it.
  size_t calls = 0;
  /// One total for each run that called it.
  std::vector<double> seconds{};
  /// These two are of all its calls in the last such run.
  Traffic traffic{};
  std::vector<DeviceTiming> device_timings{};
};

/// Gathers the workloads' times over several runs.
class Profiler {
 public:
  void begin_run();
  /// For `RunOptions::observer`.
  void record(const WorkloadRun& run);

  /// In order of first call.
  const std::vector<WorkloadProfile>& workloads() const { return workloads_; }
  /// The last run, in the Trace Event format that Perfetto opens.
  Json trace() const;

 private:
  struct Call {
    size_t workload;
    double start;
    double seconds;
  };

  size_t index_of(const WorkloadRun& run);

  std::vector<WorkloadProfile> workloads_;
  std::map<std::string, size_t> indices_;
  /// For each workload, the last run that called it.
  std::vector<size_t> last_runs_;
  size_t run_ = 0;
  double run_start_ = 0;
  std::vector<Call> calls_;
};

}  // namespace lamina::cli
