#include "core/file.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "core/budget.h"
#include "core/checked.h"
#include "core/strings.h"

namespace lamina {

Tensor SharedBytes::tensor(const TensorInfo& info, std::span<const std::byte> part) const {
  if (!info.shape.is_static() || part.size() != info.bytes()) {
    invalid("its data have {} bytes, which do not fit {}", part.size(), to_string(info));
  }
  // Small tensors tend to outlive packing, and would keep the whole file in memory.
  constexpr size_t kSmallestShared = 4096;
  const bool aligned = reinterpret_cast<uintptr_t>(part.data()) % size_of(info.type) == 0;
  if (owner && aligned && part.size() >= kSmallestShared) {
    return Tensor::borrow(info, part.data(), owner);
  }
  return Tensor::copy_of(info, part);
}

SharedBytes read_file(const std::string& path, uint64_t offset, std::optional<uint64_t> length) {
  const auto failure = [&](const std::string& cause) {
    return FileError(fmt::format("cannot read {}: {}", quote(path), cause));
  };
  if (path.find('\0') != std::string::npos) throw failure("its name holds a null byte");
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) throw failure(error.message());
  if (offset > size || length.value_or(0) > size - offset) {
    throw failure(fmt::format("it has {} bytes, but {} are wanted at offset {}", size,
                              length.value_or(0), offset));
  }
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw failure(std::generic_category().message(errno));

  const uint64_t wanted = length.value_or(size - offset);
  MemoryScope::charge(wanted, quote(path));  // Only so that a refusal names the file.
  Tensor buffer = Tensor::uninitialized({{static_cast<int64_t>(wanted)}, DataType::UInt8});
  if (fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      std::fread(buffer.data(), 1, wanted, file.get()) != wanted) {
    throw failure("it ended early");
  }
  return {buffer.bytes(), buffer.owner()};
}

}  // namespace lamina
