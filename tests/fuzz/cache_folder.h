#pragma once

#include <filesystem>

#include "choices.h"

namespace lamina::fuzz {

/// A temporary folder for the weight cache.
class CacheFolder {
 public:
  CacheFolder();
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder();

  const std::filesystem::path& path() const { return path_; }
  bool is_empty() const { return std::filesystem::is_empty(path_); }
  /// Changes some of the entries, none of which may be in use.
  void damage(Choices& choices) const;

 private:
  std::filesystem::path path_;
};

}  // namespace lamina::fuzz
