#include "tflite/model_file.h"

#include <algorithm>

#include "core/checked.h"

namespace lamina::tflite {

Option option_of(const FileOperator& op, std::string_view name) {
  const auto found = std::ranges::find(op.options, name, &Option::name);
  return found != op.options.end() ? *found : Option{};
}

size_t subgraph_index(const ModelFile& model, const FileOperator& op, std::string_view option) {
  return subgraph_indices(model, op, option)[0];
}

std::vector<size_t> subgraph_indices(const ModelFile& model, const FileOperator& op,
                                     std::string_view option) {
  const Option found = option_of(op, option);
  std::vector<size_t> indices;
  for (const double index : found.list.empty() ? std::vector{found.number} : found.list) {
    if (index < 0 || index >= static_cast<double>(model.graphs.size()))
      invalid("it names subgraph {}, but the file has {}", index, model.graphs.size());
    indices.push_back(static_cast<size_t>(index));
  }
  return indices;
}

}  // namespace lamina::tflite
