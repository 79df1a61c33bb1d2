#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lamina/model.h"

namespace lamina::ort {

/// An initializer that the host's caller may replace in any run.
struct DefaultInput {
  std::string name;
  std::vector<int64_t> extents;
  std::vector<std::byte> bytes;
  /// Where the host had them when it offered the graph.
  const void* address = nullptr;
};

/// What a kernel is made from.
struct PlannedPartition {
  /// It has the defaults as constants. Old exporters list every weight as an input, and hardly
  /// anybody replaces one.
  Model model;
  std::vector<DefaultInput> defaults{};
  /// If there are any: the model that has them as inputs, which is planned when a run needs it.
  std::optional<Model> general{};
};

}  // namespace lamina::ort
