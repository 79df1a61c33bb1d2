#pragma once

#include <string>
#include <vector>

namespace lamina::cli {

/// The paths of the other files in which a model keeps its tensors. Only ONNX models have any.
std::vector<std::string> external_data_files(const std::string& model_path);

}  // namespace lamina::cli
