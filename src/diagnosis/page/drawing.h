#pragma once

// What a picture of a plan shows, whoever lays it out.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/diagnosis.h"

namespace lamina {

struct Drawing {
  explicit Drawing(const Diagnosis& diagnosis);

  struct Box {
    /// Empty for a port.
    std::string title;
    std::string name;
    std::string_view color;
  };
  struct Arrow {
    size_t from;
    size_t to;
    /// Empty unless it crosses from one backend to another.
    std::string label{};
    bool copies = false;
  };

  /// The layers, and then the model's inputs and outputs that are copied to or from a device.
  std::vector<Box> boxes;
  size_t layers;
  /// Those into a box come before those out of it.
  std::vector<Arrow> arrows;
};

/// The fill of a share's layers, as "#rrggbb".
std::string_view color_of(const Share& share, const Diagnosis& diagnosis);

std::string html_escaped(std::string_view text);
/// The `<svg>` element.
std::string to_svg(const Drawing& drawing);

}  // namespace lamina
