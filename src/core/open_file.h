#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "core/system.h"
#include "lamina/tensor.h"

namespace lamina {

/// A regular file as it was when it was opened. Deleting it, or renaming another over it, changes
/// nothing; once it has been written to, every read fails. Every failure is a FileError that names
/// it. Safe to use from any thread.
class OpenFile {
 public:
  explicit OpenFile(std::string path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  uint64_t size() const { return static_cast<uint64_t>(status_.st_size); }
  /// Whether it is large enough to be worth a descriptor, and the process can spare one.
  bool may_stay_open() const { return may_stay_open_; }
  /// Differs between any two files, and between two states of one.
  std::string identity() const;

  /// Throws unless the file has these bytes, and they would fit the open `MemoryScope`.
  void require_part(uint64_t offset, uint64_t length) const;
  void require_unchanged() const;
  Tensor read(const TensorInfo& info, uint64_t offset) const;
  /// Null if the file system cannot. Keep it briefly: truncating the file makes it fault.
  Mapping map() const { return map_file(descriptor_, size()); }

 private:
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail(int error) const;

  std::string path_;
  FileDescriptor descriptor_;
  struct stat status_{};
  bool may_stay_open_ = false;
};

}  // namespace lamina
