#include "conformance/task.h"

#include <fmt/core.h>

#include "conformance/child_processes.h"

namespace lamina::conformance {
namespace {

/// A search for a smaller failing case ends at either of these.
constexpr size_t kShrinkingDraws = 400;
constexpr size_t kShrinkingSteps = 8;
/// Enough to fill a quota for a backend that takes one case in a survey's worth, with much to
/// spare.
constexpr size_t kDrawsPerAccepted = 10 * Survey::kCases;

}  // namespace

void SharedText::assign(std::string_view text) {
  size_ = text.copy(letters_.data(), letters_.size());
}

void Progress::record_failure(std::string_view what) {
  ++failures;
  failed = current;
  problem.assign(what);
}

void Task::check_next(Progress& progress, Checker& checker,
                      const ConformanceOptions& options) const {
  set_deadline(options.timeout_seconds);
  CaseNote& note = progress.current;
  note.index = progress.next_index++;
  note.elements = 0;
  note.description.assign("(the case could not be generated)");
  const Size size = size_of_case(kind, note.index);
  const bool is_shrinking = progress.failures > 0;
  if (is_shrinking && size == Size::Large) return;
  try {
    const Case sample = generator->draw(
        kind, options.seed, note.index, size,
        [&](const Operation& operation) { return checker.support().check(operation).supported(); });
    note.elements = sample.size();
    if (is_shrinking && note.elements >= progress.failed.elements) return;
    note.description.assign(to_string(sample));
    ++(checker.check(*generator, sample) ? progress.accepted : progress.refused);
  } catch (const Violation& violation) {
    progress.record_failure(violation.what());
  } catch (const std::exception& error) {
    progress.record_failure(fmt::format("it threw: {}", error.what()));
  }
}

void Task::advance(Progress& progress, Checker& checker, const ConformanceOptions& options,
                   size_t quota) const {
  const size_t wanted = quota * weight();
  // Only the fewest that were asked for are worth a long search.
  constexpr size_t kDrawsPerExtra = 8;
  const size_t most_draws =
      std::max(options.cases_per_type * weight() * kDrawsPerAccepted, wanted * kDrawsPerExtra);
  std::optional<bool> is_in_matrix;
  while (progress.failures == 0 && progress.accepted < wanted) {
    if (progress.next_index >= most_draws) return;
    if (progress.accepted == 0 && progress.next_index >= options.cases_per_type) {
      if (!is_in_matrix) {
        is_in_matrix =
            is_single_layer(*generator) && survey(checker.backend(), *generator, kind).accepted > 0;
      }
      if (!*is_in_matrix) return;
    }
    check_next(progress, checker, options);
  }
  while (progress.failures > 0 && progress.failures < kShrinkingSteps &&
         progress.failed.elements > 0 && progress.shrinking_draws++ < kShrinkingDraws) {
    check_next(progress, checker, options);
  }
}

}  // namespace lamina::conformance
