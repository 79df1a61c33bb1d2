#include "formats/lfs_pointer.h"

namespace lamina {

bool is_lfs_pointer(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  return text.size() < kLfsPointerBound && text.starts_with("version https://git-lfs.github.com/");
}

}  // namespace lamina
