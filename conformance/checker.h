#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "conformance/expectation.h"
#include "conformance/generators.h"
#include "conformance/guard.h"
#include "lamina/support.h"

namespace lamina::conformance {

/// A broken promise.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Holds one backend to its answers.
class Checker {
 public:
  /// Replaces the registered backend with a guarded one for good, so is only for a child process.
  Checker(const std::string& backend, std::span<const Setting> options);

  /// Returns whether the backend accepted the case; any exception is a failure.
  bool check(const Generator& generator, const Case& sample);
  const LayerSupport& support() const { return support_; }
  const Backend& backend() const { return *backend_; }

 private:
  std::shared_ptr<Guard> guard_;
  std::shared_ptr<const Backend> backend_;
  LayerSupport support_;
  Latitude latitude_;
};

/// Whether a case is one layer that is put to the backend alone, with nothing behind it.
bool is_single_layer(const Generator& generator);

/// How many of a fixed set of cases the backend accepts as they are: what the support matrix shows.
struct Survey {
  static constexpr size_t kCases = 48;
  size_t accepted = 0;
};
Survey survey(const Backend& backend, const Generator& generator, Kind kind);

}  // namespace lamina::conformance
