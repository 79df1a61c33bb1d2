#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "files.h"
#include "flag_values.h"
#include "lamina/ceiling.h"
#include "lamina/support.h"
#include "model_command.h"
#include "profiler.h"
#include "text.h"
#include "timing.h"

namespace lamina::cli {
namespace {

/// One workload's part in a run.
struct Row {
  WorkloadReport workload;
  size_t calls = 0;
  double seconds = 0;
  double macs = 0;
  /// The multiply-adds a second that all threads could reach; 0 if that is not known.
  double ceiling = 0;
  std::vector<DeviceTiming> device_timings{};

  double rate() const { return macs > 0 && seconds > 0 ? macs / seconds : 0; }
};

struct Profile {
  std::vector<Row> rows;
  size_t runs = 0;
  /// By backend, for those that have any.
  std::map<std::string, Traffic> traffic;
  /// For all threads.
  Ceiling ceiling;
  /// What a run takes besides its workloads: finding plans, branching, looping and copying.
  double between_seconds = 0;
  /// Before the first run, and what that takes beyond a later one.
  double planning_seconds = 0;
  /// Of a whole run.
  double seconds = 0;
  double macs = 0;
};

/// The times of runs that nothing observed.
struct WholeRuns {
  double first = 0;
  std::vector<double> later;
};

Profile summarize(const Profiler& profiler, const WholeRuns& whole, int threads) {
  const Ceiling core = layer_support("CpuAcc").is_available() ? measure_ceiling() : Ceiling();
  Profile profile{{}, whole.later.size(), {}, {core.float32 * threads, core.int8 * threads}};
  for (const auto& [workload, quantized, calls, seconds, traffic, timings] : profiler.workloads()) {
    Row row{workload, calls, percentile(seconds, 0.5),
            static_cast<double>(workload.macs) * static_cast<double>(calls)};
    if (workload.backend.starts_with("Cpu")) {
      row.ceiling = quantized ? profile.ceiling.int8 : profile.ceiling.float32;
    }
    row.device_timings = timings;
    if (traffic.bytes > 0) profile.traffic[workload.backend] += traffic;
    profile.seconds += row.seconds;
    profile.macs += row.macs;
    profile.rows.push_back(std::move(row));
  }
  const double run = percentile(whole.later, 0.5);
  profile.between_seconds = std::max(run - profile.seconds, 0.0);
  profile.planning_seconds = std::max(whole.first - run, 0.0);
  profile.seconds += profile.between_seconds;
  return profile;
}

std::string format_rate(double macs_a_second) { return fmt::format("{:.1f}", macs_a_second / 1e9); }

Table row_table(const Profile& profile) {
  Table table(">>>><<", {"time", "share", "GMAC/s", "ceiling", "backend", "kernel and layers"});
  for (const Row& row : profile.rows) {
    const bool multiplies = row.macs > 0;
    const std::string calls = row.calls > 1 ? fmt::format(" ({} calls)", row.calls) : "";
    table.add_row({format_seconds(row.seconds), format_share(row.seconds, profile.seconds),
                   multiplies ? format_rate(row.rate()) : "",
                   multiplies ? format_share(row.rate(), row.ceiling) : "", row.workload.backend,
                   fmt::format("{}{}: {}", row.workload.kernel, calls, join(row.workload.layers))});
    for (const auto& [name, seconds] : row.device_timings)
      table.add_row({format_seconds(seconds), "", "", "", "", "  on the device: " + name});
  }
  table.add_row({format_seconds(profile.between_seconds),
                 format_share(profile.between_seconds, profile.seconds), "", "",
                 std::string(kRuntime), "between workloads: plans, branches, loops and copies"});
  return table;
}

Json profile_json(const Profile& profile, int threads, const Json& idle) {
  std::vector<Json> rows;
  for (const Row& row : profile.rows) {
    std::vector<Json> timings;
    for (const auto& [name, seconds] : row.device_timings)
      timings.push_back(Json::object({{"name", name}, {"ms", 1000 * seconds}}));
    const bool bounded = row.macs > 0 && row.ceiling > 0;
    rows.push_back(Json::object({{"layers", row.workload.layers},
                                 {"type", row.workload.type},
                                 {"backend", row.workload.backend},
                                 {"kernel", row.workload.kernel},
                                 {"macs", row.workload.macs},
                                 {"calls", row.calls},
                                 {"ms", 1000 * row.seconds},
                                 {"gmacs_per_s", row.rate() / 1e9},
                                 {"ceiling_share", bounded ? row.rate() / row.ceiling : Json()},
                                 {"device", timings}}));
  }
  std::vector<Json> traffic;
  for (const auto& [backend, own] : profile.traffic) {
    traffic.push_back(Json::object({{"backend", backend},
                                    {"uploads", own.uploads},
                                    {"downloads", own.downloads},
                                    {"bytes", own.bytes},
                                    {"waits", own.waits}}));
  }
  const Json ceiling = Json::object(
      {{"float32", profile.ceiling.float32 / 1e9}, {"int8", profile.ceiling.int8 / 1e9}});
  return Json::object({{"total_ms", 1000 * profile.seconds},
                       {"between_ms", 1000 * profile.between_seconds},
                       {"planning_ms", 1000 * profile.planning_seconds},
                       {"runs", profile.runs},
                       {"threads", threads},
                       {"ceiling_gmacs_per_s", ceiling},
                       {"workloads", rows},
                       {"traffic", traffic},
                       {"idle_backends", idle}});
}

class ProfileCommand final : public ModelCommand {
 public:
  ProfileCommand()
      : ModelCommand("profile", "Time each workload, and compare it with the ceiling") {
    add(path_flag("--trace", "FILE", "Write the last run as a trace for Perfetto", trace_path_));
    add({"--slowest", "", "List the slowest workloads first",
         [this](const std::string&) { slowest_first_ = true; }});
    for (Flag& flag : repetition_.flags()) add(std::move(flag));
  }

 private:
  ExitStatus run_on(const Model& model) override {
    if (trace_path_) destinations(model).claim(*trace_path_, FileKind::Trace);
    std::vector<Input> inputs = given_inputs(model);
    const double start = now();
    plan_for_inputs(model, inputs, options().limits);
    Session session(model);
    const double planning = now() - start;
    fill_at_random(model, inputs, options().limits);
    Profiler profiler;
    Profile profile =
        summarize(profiler, observe(session, tensors_of(inputs), profiler), model.threads());
    profile.planning_seconds += planning;
    if (slowest_first_) std::ranges::sort(profile.rows, std::ranges::greater(), &Row::seconds);
    if (trace_path_) write_text(*trace_path_, profiler.trace().text());
    const Json idle = report_idle_backends(session);
    if (wants_json()) {
      fmt::print("{}", profile_json(profile, model.threads(), idle).text());
    } else {
      print_text(profile, model.threads());
    }
    return ExitStatus::Done;
  }

  /// Observed runs take turns with plain ones, since observing takes time between the workloads.
  WholeRuns observe(Session& session, std::span<const Tensor> inputs, Profiler& profiler) const {
    std::vector<Tensor> outputs(session.model().outputs().size());
    const RunOptions plain = run_options();
    const auto time_run = [&] {
      const double start = now();
      run_again(session, inputs, outputs, plain);
      return now() - start;
    };
    WholeRuns whole{time_run(), {}};
    repetition_.warm_up(time_run);
    RunOptions observed = plain;
    observed.observer = [&](const WorkloadRun& run) { profiler.record(run); };
    repetition_.measure([&] {
      whole.later.push_back(time_run());
      profiler.begin_run();
      run_again(session, inputs, outputs, observed);
    });
    return whole;
  }

  void print_text(const Profile& profile, int threads) const {
    print_title(
        fmt::format("{} in {} on {} (medians of {})", plural(profile.rows.size(), "workload"),
                    format_seconds(profile.seconds), plural(static_cast<size_t>(threads), "thread"),
                    plural(profile.runs, "run")));
    fmt::print("{}\n", row_table(profile).text());
    fmt::print("  {} multiply-adds at {} GMAC/s. The ceiling is {} in float32 and {} in int8.\n",
               format_count(profile.macs),
               format_rate(profile.seconds > 0 ? profile.macs / profile.seconds : 0),
               format_rate(profile.ceiling.float32), format_rate(profile.ceiling.int8));
    for (const auto& [backend, traffic] : profile.traffic) {
      fmt::print("  {} made {}, {} and {}, and copied {}.\n", printable(backend),
                 plural(traffic.uploads, "upload"), plural(traffic.downloads, "download"),
                 plural(traffic.waits, "wait"), format_bytes(traffic.bytes));
    }
    fmt::print("  Planning and warming up took {} more, once.\n",
               format_seconds(profile.planning_seconds));
  }

  std::optional<std::string> trace_path_;
  bool slowest_first_ = false;
  Repetition repetition_;
};

}  // namespace

std::unique_ptr<Command> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace lamina::cli
