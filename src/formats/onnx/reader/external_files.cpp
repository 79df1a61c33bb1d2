#include "onnx/reader/external_files.h"

#include <algorithm>
#include <filesystem>

#include "core/checked.h"
#include "core/strings.h"

namespace lamina::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_within(const fs::path& folder, const fs::path& path) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// A model must not be able to read just any file, so links are followed before the check.
std::string permitted_path(const fs::path& model, std::string_view location) {
  const auto followed = [&](const fs::path& path) {
    std::error_code error;
    fs::path target = fs::weakly_canonical(path, error);
    if (error) throw FileError(fmt::format("cannot read {}: {}", quote(location), error.message()));
    return target;
  };
  if (location.find('\0') == std::string_view::npos) {
    const fs::path folder = followed(model.parent_path());
    const fs::path named = folder / location;
    const fs::path target = followed(named);
    if (lies_within(folder, target)) return target.string();

    // Hugging Face's cache keeps a repository's files in one folder, and lays them out as links.
    const fs::path blobs = followed(model).parent_path();
    if (blobs.filename() == "blobs" && target.parent_path() == blobs &&
        lies_within(folder, followed(named.parent_path()))) {
      return target.string();
    }
  }
  invalid("its external data {} are outside the model's folder", quote(location));
}

}  // namespace

ExternalFiles::ExternalFiles(const std::string& model_path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(model_path, error);
  model_path_ = error ? model_path : absolute.string();
}

SharedBytes ExternalFiles::read(std::string_view location, uint64_t offset, uint64_t length) {
  if (!model_path_) {
    throw FileError(fmt::format("its data are in {}, which a model loaded from memory cannot reach",
                                quote(location)));
  }
  return read_file(permitted_path(*model_path_, location), offset, length);
}

}  // namespace lamina::onnx
