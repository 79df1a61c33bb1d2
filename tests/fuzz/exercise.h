#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>

#include "lamina/model.h"

namespace lamina::fuzz {

/// Takes one input of a fuzzer through planning and a run. The options and the data follow from the
/// input's bytes, so that a finding repeats.
class Exercise {
 public:
  explicit Exercise(std::span<const uint8_t> input);

  /// The limits are small, so that any large allocation or long wait shows a hole in them.
  const Options& options() const { return options_; }

  /// Runs the model on `inputs`, or on made-up ones, and returns them if it succeeded. Lamina's
  /// errors are the right answer to a bad model. Any other exception, or a backend that fails to
  /// build what it accepted, is a finding and ends the process.
  std::vector<Tensor> run(const std::function<Model()>& load, std::vector<Tensor> inputs = {});

  /// What to tell libFuzzer. It drops most inputs that were never planned, which would otherwise
  /// fill the corpus and take the turns of those that reach the kernels.
  int verdict() { return was_planned_ || one_in(16) ? 0 : -1; }

 private:
  bool one_in(uint64_t count) { return random_() % count == 0; }
  /// Mostly small numbers, which pass as indexes and extents; sometimes extremes or any bits.
  Tensor make_input(const TensorInfo& info);
  bool load_and_run(const std::function<Model()>& load, std::vector<Tensor>& inputs);

  std::mt19937_64 random_;
  Options options_;
  bool was_planned_ = false;
};

/// For the fuzzers of model files.
int exercise_file(std::span<const uint8_t> file);

}  // namespace lamina::fuzz
