#include "weights/weight_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "core/hash.h"
#include "core/strings.h"
#include "lamina/error.h"
#include "weights/slabs.h"

// A file holds the packed bytes, which so start on a page, and then a checksum of them and its
// name.

namespace lamina {
namespace {

constexpr std::string_view kExtension = ".lamina-weights";
constexpr std::string_view kDraftSuffix = ".XXXXXX";
constexpr time_t kDay = time_t{24} * 60 * 60;
constexpr time_t kLongestUnused = 30 * kDay;

/// For `dl_iterate_phdr`: appends the notes of the binary that holds this code to a string.
int append_own_notes(dl_phdr_info* binary, size_t /*size*/, void* text) {
  const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
  const auto own = reinterpret_cast<uintptr_t>(&kExtension) - binary->dlpi_addr;
  const auto holds_own = [&](const auto& segment) {
    return own - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_own)) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr);
    static_cast<std::string*>(text)->append(notes, segment.p_memsz);
  }
  return 1;
}

/// Two builds of one version may pack differently. The linker's build ID tells them apart.
const std::string& build_identity() {
  static const std::string identity = [] {
    std::string text = LAMINA_VERSION;
    dl_iterate_phdr(append_own_notes, &text);
    return hash_of(text);
  }();
  return identity;
}

std::string name_for(const std::string& key) {
  return to_hex(hash_of(build_identity() + key)).append(kExtension);
}

/// Also true of a draft that a killed process left behind.
bool is_own_name(std::string_view name) {
  constexpr size_t kDigits = 2 * kHashBytes;
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return false;
  name.remove_prefix(kDigits);
  if (!name.starts_with(kExtension)) return false;
  name.remove_prefix(kExtension.size());
  return name.empty() || (name.size() == kDraftSuffix.size() && name[0] == '.');
}

std::string checksum_of(const std::string& name, std::span<const std::byte> packed) {
  return hash_of(name + hash_of(packed));
}

bool write_all(const FileDescriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes = bytes.subspan(static_cast<size_t>(std::max<ssize_t>(written, 0)));
  }
  return true;
}

std::error_code last_error() { return {errno, std::generic_category()}; }

}  // namespace

WeightFolder::WeightFolder(const std::string& path) : path_(path) {
  if (path.find('\0') != std::string::npos) fail(std::make_error_code(std::errc::invalid_argument));
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) fail(error);
  // Later plans must find it, wherever the process has moved to.
  path_ = std::filesystem::absolute(path_, error);
  if (error) fail(error);
}

Tensor WeightFolder::find(const std::string& key, std::optional<size_t> expected) const {
  const std::string name = name_for(key);
  const FileDescriptor file(open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kHashBytes || (expected && size != *expected + kHashBytes)) return {};
  const size_t bytes = size - kHashBytes;
  MemoryBudget::Charge charge = MemoryScope::charge(bytes, "packed weights");
  Mapping pages = map_file(file, size, MAP_POPULATE);
  if (!pages) return {};
  const std::string_view stated(reinterpret_cast<const char*>(pages.get() + bytes), kHashBytes);
  if (stated != checksum_of(name, {pages.get(), bytes})) return {};
  // Many file systems do not record reading, so the time of modification stands for the last use.
  if (std::time(nullptr) - status.st_mtime > kDay) futimens(file.get(), nullptr);
  return tensor_in(std::move(pages), bytes, std::move(charge));
}

bool WeightFolder::has(const std::string& key) const {
  return access(path_of(name_for(key)).c_str(), F_OK) == 0;
}

Tensor WeightFolder::store(const std::string& key, Tensor packed) {
  if (!has_stored_.test_and_set()) remove_unused_files();
  const std::string name = name_for(key);
  const std::string checksum = checksum_of(name, packed.bytes());
  const std::string path = path_of(name);
  std::string draft = path + std::string(kDraftSuffix);
  std::error_code ignored;
  std::filesystem::create_directories(path_, ignored);  // It may be deleted at any time.
  const FileDescriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) fail(last_error());
  // No fsync: the checksum exposes whatever a power cut leaves.
  if (!write_all(file, packed.bytes()) || !write_all(file, std::as_bytes(std::span(checksum))) ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::error_code cause = last_error();
    unlink(draft.c_str());
    fail(cause);
  }
  const size_t bytes = packed.bytes().size();
  Mapping pages = map_file(file, bytes);
  if (!pages) return packed;
  packed = {};
  return tensor_in(std::move(pages), bytes, MemoryScope::charge(bytes, "packed weights"));
}

std::string WeightFolder::path_of(const std::string& name) const { return (path_ / name).string(); }

void WeightFolder::remove_unused_files() const {
  const time_t oldest = std::time(nullptr) - kLongestUnused;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    struct stat status{};
    if (is_own_name(path.filename().native()) && lstat(path.c_str(), &status) == 0 &&
        S_ISREG(status.st_mode) && status.st_mtime < oldest)
      unlink(path.c_str());
  }
}

void WeightFolder::fail(std::error_code cause) const {
  throw FileError(fmt::format("cannot write to the weight cache {}: {}", quote(path_.native()),
                              cause.message()));
}

}  // namespace lamina
