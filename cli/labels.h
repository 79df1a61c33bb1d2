#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "label_file.h"
#include "lamina/tensor.h"

namespace lamina::cli {

struct Prediction {
  size_t index;
  std::string label;
  double score;
  /// Its place in a batch of more than one.
  std::optional<size_t> item;
};

/// The names of a classifier's classes, from a text file with one on each line. The lines are in
/// the order of the classes, or each starts with its class's number.
class Labels {
 public:
  /// Throws FileError.
  explicit Labels(std::string path);

  const std::string& path() const { return path_; }

  /// The `count` best classes of each item of the batch, from the first output that has one score
  /// for each label. Throws InvalidArgument if none has.
  std::vector<Prediction> best(std::span<const Tensor> outputs, size_t count) const;

 private:
  /// A name for each of so many classes, or nothing if the file does not fit them.
  std::optional<std::vector<std::string>> names_for(size_t classes) const;
  /// Why it fits none of `sizes`.
  std::string misfit(std::span<const size_t> sizes) const;

  std::string path_;
  std::vector<LabelLine> lines_;
  /// Whether every line starts with a number.
  bool numbered_;
};

}  // namespace lamina::cli
