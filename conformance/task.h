#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "conformance/checker.h"
#include "lamina/conformance.h"

namespace lamina::conformance {

/// Text of a fixed capacity, which can live in shared memory.
class SharedText {
 public:
  void assign(std::string_view text);
  std::string_view view() const { return {letters_.data(), size_}; }

 private:
  size_t size_;
  std::array<char, 4096> letters_;
};

struct CaseNote {
  size_t index;
  size_t elements;
  SharedText description;
};

/// How far a task has got. It starts as zeros, and outlives a child that crashes.
struct Progress {
  size_t next_index;
  size_t accepted;
  size_t refused;
  CaseNote current;

  size_t failures;
  /// The smallest case that failed.
  CaseNote failed;
  SharedText problem;
  size_t shrinking_draws;

  void record_failure(std::string_view what);
};

/// The cases of one generator in one kind.
struct Task {
  const Generator* generator;
  Kind kind;

  /// Goes on until `quota` cases, times the generator's weight, are accepted, or it is clear that
  /// none will be. After a failure it looks only for a smaller one.
  void advance(Progress& progress, Checker& checker, const ConformanceOptions& options,
               size_t quota) const;
  void check_next(Progress& progress, Checker& checker, const ConformanceOptions& options) const;
  size_t weight() const { return contains(kCommon, kind) ? generator->weight : 1; }
};

}  // namespace lamina::conformance
