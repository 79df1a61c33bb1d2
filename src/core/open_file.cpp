#include "core/open_file.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/budget.h"
#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/strings.h"

namespace lamina {
namespace {

constexpr uint64_t kSmallestLeftOpen = uint64_t{8} << 20U;

std::atomic<rlim_t> open_file_count{0};

/// A model may have a file for each tensor, and the descriptors are the application's.
bool has_spare_descriptors() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && open_file_count < limit.rlim_cur / 4;
}

/// Leaves out the time of the last change of status, which deleting or renaming also sets.
std::string state_of_contents(const struct stat& status) {
  std::string state;
  append_key(state, status.st_dev);
  append_key(state, status.st_ino);
  append_key(state, status.st_size);
  append_key(state, status.st_mtim.tv_sec);
  append_key(state, status.st_mtim.tv_nsec);
  return state;
}

}  // namespace

OpenFile::OpenFile(std::string path)
    : path_(std::move(path)),
      // Without O_NONBLOCK, opening a pipe would wait for a writer.
      descriptor_(path_.find('\0') == std::string::npos
                      ? open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                      : -1) {
  if (path_.find('\0') != std::string::npos) fail("its name holds a null byte");
  if (!descriptor_ || fstat(descriptor_.get(), &status_) != 0) fail(errno);
  if (!S_ISREG(status_.st_mode)) fail(S_ISDIR(status_.st_mode) ? EISDIR : ENOTSUP);
  may_stay_open_ = size() >= kSmallestLeftOpen && has_spare_descriptors();
  ++open_file_count;
}

OpenFile::~OpenFile() { --open_file_count; }

std::string OpenFile::identity() const {
  std::string identity = state_of_contents(status_);
  append_key(identity, status_.st_ctim.tv_sec);
  append_key(identity, status_.st_ctim.tv_nsec);
  return identity;
}

void OpenFile::require_part(uint64_t offset, uint64_t length) const {
  if (offset > size() || length > size() - offset)
    fail(fmt::format("it has {} bytes, but {} are wanted at offset {}", size(), length, offset));
  MemoryScope::charge(length, quote(path_));
}

void OpenFile::require_unchanged() const {
  struct stat now{};
  if (fstat(descriptor_.get(), &now) != 0) fail(errno);
  if (state_of_contents(now) != state_of_contents(status_)) {
    fail(
        "it has been modified in place since it was opened; load it again, and replace a large "
        "file by renaming a new one over it");
  }
}

Tensor OpenFile::read(const TensorInfo& info, uint64_t offset) const {
  require_part(offset, info.bytes());
  Tensor tensor = Tensor::uninitialized(info);
  std::span<std::byte> rest = tensor.bytes();
  while (!rest.empty()) {
    const ssize_t count =
        pread(descriptor_.get(), rest.data(), rest.size(), static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(errno);
    rest = rest.subspan(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
  // A write sets the time before it sets the bytes, so checking afterwards misses none.
  require_unchanged();
  if (!rest.empty()) fail("it ended early");
  return tensor;
}

void OpenFile::fail(std::string_view cause) const {
  throw FileError(fmt::format("cannot read {}: {}", quote(path_), cause));
}

void OpenFile::fail(int error) const { fail(std::generic_category().message(error)); }

}  // namespace lamina
