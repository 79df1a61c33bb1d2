#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "files.h"
#include "model_command.h"
#include "text.h"
#include "timing.h"

namespace lamina::cli {
namespace {

/// `getrusage` would not do: its peak survives `exec`, and so may be that of whoever started us.
size_t peak_resident_bytes() {
  constexpr const char* kStatus = "/proc/self/status";
  std::ifstream status(kStatus);
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  cannot_read(kStatus, "it does not give the peak memory");
}

struct Measurement {
  double load = 0;
  double median = 0;
  double p90 = 0;
  double fastest = 0;
  size_t runs = 0;
  size_t peak_bytes = 0;
};

class BenchCommand final : public ModelCommand {
 public:
  BenchCommand() : ModelCommand("bench", "Time a model, on random inputs unless they are given") {
    for (Flag& flag : repetition_.flags()) add(std::move(flag));
  }

 private:
  ExitStatus run_on(const Model& model) override {
    std::vector<Input> inputs = given_inputs(model);
    const double start = now();
    // A model with free extents would otherwise plan in its first run.
    plan_for_inputs(model, inputs, options().limits);
    Session session(model);
    const double load = load_seconds() + (now() - start);
    fill_at_random(model, inputs, options().limits);
    const Measurement result = measure(session, tensors_of(inputs), load);
    const Json idle = report_idle_backends(session);
    wants_json() ? print_json(model, inputs, result, idle) : print_text(model, inputs, result);
    return ExitStatus::Done;
  }

  Measurement measure(Session& session, std::span<const Tensor> tensors, double load) const {
    std::vector<Tensor> outputs(session.model().outputs().size());
    const auto run = [&] { run_again(session, tensors, outputs, run_options()); };
    repetition_.warm_up(run);
    const std::vector<double> times = repetition_.measure(run);
    return {.load = load,
            .median = percentile(times, 0.5),
            .p90 = percentile(times, 0.9),
            .fastest = std::ranges::min(times),
            .runs = times.size(),
            .peak_bytes = peak_resident_bytes()};
  }

  void print_text(const Model& model, std::span<const Input> inputs,
                  const Measurement& result) const {
    print_title(fmt::format("{} on {}", plural(result.runs, "run"),
                            plural(static_cast<size_t>(model.threads()), "thread")));
    Table table("<>");
    table.add_row({"median", format_seconds(result.median)});
    table.add_row({"90th percentile", format_seconds(result.p90)});
    table.add_row({"fastest", format_seconds(result.fastest)});
    table.add_row({"loading and planning", format_seconds(result.load)});
    table.add_row({"peak memory", format_bytes(result.peak_bytes)});
    fmt::print("{}\n{}", input_table(model, inputs).text(), table.text());
  }

  static void print_json(const Model& model, std::span<const Input> inputs,
                         const Measurement& result, const Json& idle) {
    fmt::print("{}", Json::object({{"median_ms", 1000 * result.median},
                                   {"p90_ms", 1000 * result.p90},
                                   {"min_ms", 1000 * result.fastest},
                                   {"load_ms", 1000 * result.load},
                                   {"peak_rss_mb", static_cast<double>(result.peak_bytes) / 1e6},
                                   {"runs", result.runs},
                                   {"threads", model.threads()},
                                   {"inputs", inputs_json(model, inputs)},
                                   {"idle_backends", idle}})
                         .text());
  }

  Repetition repetition_;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace lamina::cli
