#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "lamina/tensor.h"

namespace lamina {

/// Packed weights on disk, one to a file. A file is complete before it gets its name and is never
/// written again, so any number of threads and processes may share the folder without a lock.
class WeightFolder {
 public:
  /// Makes the folder if it is missing. Throws FileError.
  explicit WeightFolder(const std::string& path);

  /// Maps what was stored under `key`. Tests false if that is missing, damaged or not of the
  /// `expected` size.
  Tensor find(const std::string& key, std::optional<size_t> expected) const;
  bool has(const std::string& key) const;
  /// Returns the same bytes, from the new file if that can be mapped. Throws FileError.
  Tensor store(const std::string& key, Tensor packed);

 private:
  std::string path_of(const std::string& name) const;
  void remove_unused_files() const;
  [[noreturn]] void fail(std::error_code cause) const;

  std::filesystem::path path_;
  std::atomic_flag has_stored_;
};

}  // namespace lamina
