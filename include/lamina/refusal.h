#pragma once

#include <string>
#include <vector>

namespace lamina {

/// One reason why a backend does not take a layer.
struct Refusal {
  /// The kind of rule that failed: "type", "rank", "constant", ...
  std::string rule;
  /// What it looked at: "input 0", "output 1", or a descriptor's field.
  std::string slot;
  std::string found;
  /// Any one of these would have passed.
  std::vector<std::string> accepted;
  /// All of that as a sentence: "input 0 is int16; CpuAcc takes float32, int8 or uint8".
  std::string text{};

  bool operator==(const Refusal&) const = default;
};

/// One backend's answer. A yes promises that the layer builds, runs and matches the reference, for
/// every value of its unknown extents. A no holds every rule that failed.
struct Support {
  std::string backend;
  std::vector<Refusal> refusals{};
  /// For a yes that needs `Options::adapt`: the form in which the backend takes the layer, such as
  /// "as int8, with channels first". Otherwise empty.
  std::string adaptation{};

  bool supported() const { return refusals.empty(); }
  explicit operator bool() const { return supported(); }
};

}  // namespace lamina
