#include "profiler.h"

#include <fmt/core.h>

#include <algorithm>

#include "text.h"
#include "timing.h"

namespace lamina::cli {
namespace {

/// A loop can make any number of calls; the trace keeps the first ones.
constexpr size_t kMostTracedCalls = 100'000;

}  // namespace

void Profiler::begin_run() {
  ++run_;
  calls_.clear();
  run_start_ = now();
}

size_t Profiler::index_of(const WorkloadRun& run) {
  // A report's address would not do: its plan may be dropped and made again between runs.
  const WorkloadReport& report = run.workload;
  const std::string key = fmt::format("{}\n{}\n{}\n{}", report.backend, report.kernel, report.macs,
                                      join(report.layers));
  const auto [entry, is_new] = indices_.try_emplace(key, workloads_.size());
  if (is_new) {
    const auto is_quantized = [](const Tensor& output) { return !is_float(output.type()); };
    workloads_.push_back({report, std::ranges::any_of(run.outputs, is_quantized)});
    last_runs_.push_back(0);
  }
  return entry->second;
}

void Profiler::record(const WorkloadRun& run) {
  const double start = now() - run.seconds - run_start_;
  const size_t index = index_of(run);
  WorkloadProfile& profile = workloads_[index];
  if (last_runs_[index] != run_) {
    last_runs_[index] = run_;
    profile.calls = 0;
    profile.traffic = {};
    profile.device_timings.clear();
    profile.seconds.push_back(0);
  }
  ++profile.calls;
  profile.seconds.back() += run.seconds;
  profile.traffic += run.traffic;
  // A later call's are added to the first's, item by item.
  profile.device_timings.resize(std::max(profile.device_timings.size(), run.device_timings.size()));
  for (size_t item = 0; const DeviceTiming& timing : run.device_timings) {
    DeviceTiming& total = profile.device_timings[item++];
    total = {timing.name, total.seconds + timing.seconds};
  }
  if (calls_.size() < kMostTracedCalls) calls_.push_back({index, start, run.seconds});
}

Json Profiler::trace() const {
  std::vector<Json> events;
  for (const Call& call : calls_) {
    const WorkloadReport& workload = workloads_[call.workload].workload;
    const Json details = Json::object(
        {{"kernel", workload.kernel}, {"layers", workload.layers}, {"macs", workload.macs}});
    events.push_back(Json::object({{"name", workload.layers.front()},
                                   {"cat", workload.backend},
                                   {"ph", "X"},
                                   {"ts", 1e6 * call.start},
                                   {"dur", 1e6 * call.seconds},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"args", details}}));
  }
  return Json::object({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

}  // namespace lamina::cli
