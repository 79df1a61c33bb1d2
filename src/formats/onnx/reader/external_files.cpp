#include "onnx/reader/external_files.h"

#include <algorithm>
#include <filesystem>

#include "core/checked.h"
#include "core/open_file.h"
#include "core/strings.h"
#include "formats/lfs_pointer.h"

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

/// A small tensor would otherwise take the pointer's text for its values.
void refuse_lfs_pointer(const std::string& path, std::string_view location) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (!error && size < kLfsPointerBound && is_lfs_pointer(read_file(path).bytes)) {
    throw FileError(fmt::format("cannot read {}: {}", quote(location), kIsLfsPointer));
  }
}

}  // namespace

ExternalFiles::ExternalFiles(const std::string& model_path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(model_path, error);
  model_path_ = error ? model_path : absolute.string();
}

ExternalFiles::ExternalFiles(std::span<const ExternalPart> parts) {
  for (const auto& [location, offset, tensor] : parts) {
    parts_.insert_or_assign({location, offset, tensor.bytes().size()}, StoredBytes(tensor));
  }
}

ConstantData ExternalFiles::constant(std::string_view location, uint64_t offset,
                                     const TensorInfo& info) {
  if (supplied_ == nullptr) return part(location, offset, info.bytes()).constant(info);
  const auto found = supplied_->find(location);
  if (found == supplied_->end() || !found->second || offset != 0 ||
      found->second.info().bytes() != info.bytes()) {
    invalid("its external data, {} bytes at offset {} of {}, were not supplied", info.bytes(),
            offset, quote(location));
  }
  return found->second.viewed_as(info);
}

StoredBytes ExternalFiles::part(std::string_view location, uint64_t offset, uint64_t length) {
  const Range range(location, offset, length);
  const std::scoped_lock lock(mutex_);
  if (const auto found = parts_.find(range); found != parts_.end()) return found->second;
  return parts_.try_emplace(range, open(location), offset, length).first->second;
}

std::shared_ptr<const OpenFile> ExternalFiles::open(std::string_view location) {
  if (const auto found = open_files_.find(location); found != open_files_.end())
    return found->second;
  if (!model_path_) {
    throw FileError(fmt::format("its data are in {}, which a model loaded from memory cannot reach",
                                quote(location)));
  }
  const std::string path = permitted_path(*model_path_, location);
  refuse_lfs_pointer(path, location);
  auto file = std::make_shared<const OpenFile>(path);
  if (file->may_stay_open()) open_files_.emplace(location, file);
  return file;
}

std::vector<ExternalPart> ExternalFiles::parts() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ExternalPart> parts;
  for (const auto& [range, part] : parts_) {
    const auto& [location, offset, length] = range;
    parts.push_back({location, offset, part.bytes()});
  }
  return parts;
}

}  // namespace lamina::onnx
