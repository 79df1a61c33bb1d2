#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "choices.h"
#include "lamina/model.h"
#include "session_use.h"

namespace lamina::fuzz {

/// The limits are small, so that any large allocation or long wait shows a hole in them.
inline constexpr Limits kLimits{.tensor_bytes = size_t{512} << 10U,
                                .memory_bytes = size_t{32} << 20U,
                                .layers = 2000,
                                .subgraph_depth = 8,
                                .folding_work = size_t{1} << 21U};

/// Takes one input of a fuzzer through planning, the life of a session and the weight cache.
class Exercise {
 public:
  using Load = std::function<Model(const Options&)>;

  explicit Exercise(std::span<const uint8_t> input);

  Choices& choices() { return choices_; }
  Options& options() { return options_; }

  /// Starts with `inputs`, or with made-up ones. Gives nothing unless that run succeeded.
  std::optional<FirstRun> run(const Load& load, std::vector<Tensor> inputs = {});

  /// What to tell libFuzzer. It drops most inputs that were never planned, which would otherwise
  /// fill the corpus and take the turns of those that reach the kernels.
  int verdict() { return was_planned_ || choices_.one_in(16) ? 0 : -1; }

 private:
  std::optional<FirstRun> use_a_session(const Load& load, std::vector<Tensor> inputs);
  void use_the_weight_cache(const Load& load, const FirstRun& first);

  Choices choices_;
  Options options_;
  bool was_planned_ = false;
  size_t weight_bytes_ = 0;
};

/// For the fuzzers of model files, which also go through the C API.
int exercise_file(std::span<const uint8_t> file);

}  // namespace lamina::fuzz
