#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lamina::cli {

/// What the command writes.
enum class FileKind : uint8_t { Array, DumpIndex, Page, Graph, Trace };

/// Decides where a command may write: never over a file that it reads, nor over one of another kind
/// than it is about to write. Ask before any long work. A refusal throws FileError.
class Destinations {
 public:
  /// `sources` are the files that the command reads, besides the model and its external data.
  Destinations(std::string model, std::vector<std::string> sources);

  /// A file in a folder that exists already.
  void claim(const std::string& path, FileKind kind);
  /// Files in a folder that will be made if need be.
  void claim_in(const std::string& folder, std::span<const std::string> paths, FileKind kind);

 private:
  void check_replaceable(const std::string& path, FileKind kind);
  void check_not_read(const std::string& path) const;

  std::string model_;
  std::vector<std::string> sources_;
  /// Finding it means reading the model again, so it waits until a file is at stake.
  bool knows_external_data_ = false;
  std::vector<std::string> claimed_;
};

}  // namespace lamina::cli
