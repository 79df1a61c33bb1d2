#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/file.h"

namespace lamina::onnx {

/// The files that hold a model's external data.
class ExternalFiles {
 public:
  /// For a model in memory, which has none.
  ExternalFiles() = default;
  explicit ExternalFiles(const std::string& model_path);

  /// Throws InvalidModel if the model may not read `location`, and FileError if it cannot.
  SharedBytes read(std::string_view location, uint64_t offset, uint64_t length);

 private:
  std::optional<std::string> model_path_;
};

}  // namespace lamina::onnx
