#include "cache_folder.h"

#include <cstdlib>
#include <fstream>
#include <set>
#include <string>

#include "findings.h"

namespace lamina::fuzz {

namespace fs = std::filesystem;

CacheFolder::CacheFolder() {
  std::string name = fs::temp_directory_path() / "lamina-fuzz-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) report_finding("cannot make " + name);
  path_ = name;
}

CacheFolder::~CacheFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void CacheFolder::damage(Choices& choices) const {
  const std::set<fs::path> files(fs::directory_iterator(path_), {});
  for (const fs::path& file : files) {
    const uint64_t size = fs::file_size(file);
    // The checksum is at the end.
    const uint64_t place = choices.one_in(2) ? choices.below(size) : size - 1 - choices.below(16);
    switch (choices.below(5)) {
      case 0:
        fs::resize_file(file, choices.one_in(4) ? choices.below(32) : place);
        break;
      case 1:
        fs::resize_file(file, size + 1 + choices.below(5000));
        break;
      case 2:
        std::fstream(file, std::ios::in | std::ios::out | std::ios::binary)
            .seekp(static_cast<std::streamoff>(place))
            .put(static_cast<char>(choices.below(256)));
        break;
      case 3:
        if (const fs::path& other = *files.rbegin(); other != file)
          fs::copy_file(other, file, fs::copy_options::overwrite_existing);
        break;
      default:
        break;
    }
  }
}

}  // namespace lamina::fuzz
