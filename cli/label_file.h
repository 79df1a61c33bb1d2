#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace lamina::cli {

/// A line of a labels file that is not blank.
struct LabelLine {
  /// Counted from 1, with the blank lines.
  size_t line = 0;
  std::string text;
  /// The number that starts the line, which may be a class's or part of a name: "5 stars".
  std::optional<size_t> number{};
  /// What follows that number and its separator.
  std::string name{};
};

/// Throws FileError unless the file is UTF-8 and has at least one such line.
std::vector<LabelLine> read_label_lines(const std::string& path);

}  // namespace lamina::cli
