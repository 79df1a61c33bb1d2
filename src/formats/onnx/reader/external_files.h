#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/file.h"
#include "lamina/read_graph.h"
#include "lamina/stored_model.h"

namespace lamina::onnx {

/// The files that hold a model's external data. Each part of them is found once and kept, so every
/// import sees the same weights. Safe to use from any thread.
class ExternalFiles {
 public:
  explicit ExternalFiles(const std::string& model_path);
  /// For a model in memory, which can reach only these parts. They must own their bytes.
  explicit ExternalFiles(std::span<const ExternalPart> parts);
  /// For a model in memory, whose locations stand for these constants. They must outlive this.
  explicit ExternalFiles(const ExternalConstants& supplied) : supplied_(&supplied) {}

  /// Throws InvalidModel if the model may not read `location`, and FileError if it cannot.
  ConstantData constant(std::string_view location, uint64_t offset, const TensorInfo& info);
  std::vector<ExternalPart> parts() const;

 private:
  /// A location, an offset and a length.
  using Range = std::tuple<std::string, uint64_t, uint64_t>;

  StoredBytes part(std::string_view location, uint64_t offset, uint64_t length);
  std::shared_ptr<const OpenFile> open(std::string_view location);

  std::optional<std::string> model_path_;
  const ExternalConstants* supplied_ = nullptr;
  mutable std::mutex mutex_;
  std::map<Range, StoredBytes> parts_;
  /// The large ones, by location.
  std::map<std::string, std::shared_ptr<const OpenFile>, std::less<>> open_files_;
};

}  // namespace lamina::onnx
