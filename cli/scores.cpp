#include "scores.h"

#include <algorithm>
#include <optional>

#include "lamina/error.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// A detector gives boxes as [..., N, 4], with N class numbers and N scores beside them.
bool has_detections(std::span<const Tensor> outputs) {
  return std::ranges::any_of(outputs, [&](const Tensor& boxes) {
    const Shape& shape = boxes.shape();
    if (shape.rank() < 2 || shape.back() != 4) return false;
    const Shape each_box(shape.extents().first(shape.rank() - 1));
    // [1, 4] is as likely to be four classes, beside the winner and its score.
    return each_box != Shape{1} && std::ranges::count(outputs, each_box, &Tensor::shape) >= 2;
  });
}

/// As ArgMax and TopK give them.
bool holds_class_numbers(const Tensor& output) {
  const bool is_index_type = output.type() == DataType::Int32 || output.type() == DataType::Int64;
  return is_index_type && !output.info().is_quantized() &&
         std::ranges::all_of(output.to_integers(), [](int64_t value) { return value >= 0; });
}

/// The classes lie along one axis, and only a batch axis before it may also be longer than 1.
std::optional<Scores> as_scores(const Tensor& output) {
  const Shape& shape = output.shape();
  const size_t count = output.info().elements();
  if (count == 0) return std::nullopt;
  const auto long_axes = std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; });
  if (long_axes <= 1) return Scores{output, 1, count};
  if (long_axes > 2 || shape[0] == 1) return std::nullopt;
  const auto items = static_cast<size_t>(shape[0]);
  return Scores{output, items, count / items};
}

}  // namespace

std::vector<Scores> find_scores(std::span<const Tensor> outputs) {
  std::vector<std::string> described;
  std::vector<Shape> numbered;
  for (const Tensor& output : outputs) {
    described.push_back(to_string(TensorInfo{output.shape(), output.type()}));
    if (holds_class_numbers(output)) numbered.push_back(output.shape());
  }
  const std::string need = "--labels needs a score for each class, but the model gives ";
  if (has_detections(outputs)) {
    throw InvalidArgument(
        need + "a detector's boxes, each with a class number and a score: " + join(described));
  }
  std::vector<Scores> found;
  for (const Tensor& output : outputs) {
    // Scores beside class numbers are in the order of those numbers, not of the classes.
    if (std::ranges::find(numbered, output.shape()) != numbered.end()) continue;
    if (const std::optional<Scores> scores = as_scores(output)) found.push_back(*scores);
  }
  if (found.empty()) {
    throw InvalidArgument(need + (numbered.empty() ? "" : "class numbers: ") + join(described));
  }
  std::ranges::stable_partition(found, [](const Scores& scores) { return scores.items == 1; });
  return found;
}

}  // namespace lamina::cli
