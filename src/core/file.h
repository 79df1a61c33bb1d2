#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "lamina/constant_data.h"
#include "lamina/tensor.h"

namespace lamina {

class OpenFile;

/// Bytes, and what keeps them alive and unchanged; the owner is null if they are only lent.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  /// If the bytes are a mapping of a whole file: that file.
  std::shared_ptr<const OpenFile> file{};

  /// A constant from `part` of the bytes. A large one makes no lasting copy unless they are lent:
  /// it shares them, or fetches them when they are wanted. Throws InvalidModel if the size is
  /// wrong.
  ConstantData constant(const TensorInfo& info, std::span<const std::byte> part) const;
};

/// Bytes that can be had again and again: held in memory, or left in a large file.
class StoredBytes {
 public:
  /// `bytes` must have an owner.
  explicit StoredBytes(Tensor bytes) : held_(std::move(bytes)) {}
  /// These two throw FileError or LimitExceeded.
  explicit StoredBytes(const std::string& path);
  StoredBytes(std::shared_ptr<const OpenFile> file, uint64_t offset, uint64_t length);

  /// All of them, in memory.
  Tensor bytes() const;
  /// All of them as a constant, which must have their size.
  ConstantData constant(const TensorInfo& info) const;
  /// Lends them to `reader`, and reads little of a large file that it does not look at.
  void lend(const std::function<void(const SharedBytes&)>& reader) const;

 private:
  explicit StoredBytes(const std::shared_ptr<const OpenFile>& file);

  Tensor held_;
  std::shared_ptr<const OpenFile> file_;
  uint64_t offset_ = 0;
  uint64_t length_ = 0;
};

/// Reads a regular file. Throws FileError.
SharedBytes read_file(const std::string& path);

}  // namespace lamina
