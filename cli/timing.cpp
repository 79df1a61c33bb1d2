#include "timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "flag_values.h"

namespace lamina::cli {
namespace {

constexpr size_t kFewestRuns = 5;
/// Unless asked for more, since the times themselves would show in the peak memory.
constexpr size_t kEnoughRuns = 10'000;
constexpr int64_t kMostRuns = 10'000'000;

}  // namespace

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double percentile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - static_cast<double>(below));
}

void run_again(Session& session, std::span<const Tensor> inputs, std::span<Tensor> outputs,
               const RunOptions& options) {
  std::ranges::fill(outputs, Tensor());
  session.run_into(inputs, outputs, options);
}

std::vector<Flag> Repetition::flags() {
  return {{"--runs", "N", "Time this many runs",
           [this](const std::string& text) { runs_ = parse_integer(text, 1, kMostRuns); }},
          {"--seconds", "S", "Or run for this long (default 1), from 5 to 10,000 times",
           [this](const std::string& text) { seconds_ = parse_seconds(text); }},
          {"--warmup", "N", "Untimed runs beforehand (default 2)",
           [this](const std::string& text) { warmup_ = parse_integer(text, 0, kMostRuns); }}};
}

void Repetition::warm_up(const std::function<void()>& run) const {
  for (int64_t turn = 0; turn < warmup_; ++turn) run();
}

std::vector<double> Repetition::measure(const std::function<void()>& run) const {
  const size_t fewest = runs_ > 0 ? static_cast<size_t>(runs_) : kFewestRuns;
  const size_t most = runs_ > 0 ? fewest : kEnoughRuns;
  const double deadline = now() + seconds_;
  std::vector<double> times;
  while (times.size() < fewest || (times.size() < most && now() < deadline)) {
    const double start = now();
    run();
    times.push_back(now() - start);
  }
  return times;
}

}  // namespace lamina::cli
