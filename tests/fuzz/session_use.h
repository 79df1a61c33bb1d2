#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "choices.h"
#include "findings.h"
#include "lamina/session.h"

namespace lamina::fuzz {

// No limit bounds the time of a run, so these two do.

/// How often a run may ask whether it is cancelled.
inline constexpr int kMostSteps = 500;
bool is_quick(const Report& report);

/// A new session's first run.
struct FirstRun {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  /// False if the model may draw random numbers without a seed.
  bool is_repeatable;

  void require_repeated(std::span<const Tensor> again, std::string_view when) const {
    if (is_repeatable) require_same(outputs, again, when);
  }
};

/// Nothing if the run fails with one of Lamina's errors.
std::optional<std::vector<Tensor>> try_run(Session& session, const std::vector<Tensor>& inputs,
                                           int steps = kMostSteps);

std::vector<Tensor> make_inputs(const Model& model, std::span<const Shape> shapes,
                                Choices& choices);

/// Takes a session through other shapes, failed runs, and changes to its state and its key-value
/// cache. After a reset it must repeat its first run.
void keep_using(Session& session, const FirstRun& first, Choices& choices);

}  // namespace lamina::fuzz
