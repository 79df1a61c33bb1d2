#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "command.h"
#include "lamina/session.h"

namespace lamina::cli {

/// Seconds on a clock that never goes back.
double now();

/// The value that `fraction` of them do not exceed, interpolating between neighbours.
double percentile(std::vector<double> values, double fraction);

/// Runs into `outputs` again, whose shapes may differ this time. Where they do not, the session
/// reuses their memory, so no allocation is timed.
void run_again(Session& session, std::span<const Tensor> inputs, std::span<Tensor> outputs,
               const RunOptions& options);

/// How often to run a model in order to time it.
class Repetition {
 public:
  /// `--runs`, `--seconds` and `--warmup`.
  std::vector<Flag> flags();

  void warm_up(const std::function<void()>& run) const;
  /// The seconds that each call took.
  std::vector<double> measure(const std::function<void()>& run) const;

 private:
  /// 0 leaves the number to `seconds_`.
  int64_t runs_ = 0;
  double seconds_ = 1;
  int64_t warmup_ = 2;
};

}  // namespace lamina::cli
