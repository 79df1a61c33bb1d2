#include "runtime/imports.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/checked.h"
#include "core/system.h"

namespace lamina {
namespace {

void require_importable(const TensorInfo& info) {
  if (!info.shape.is_static() || info.elements() == 0)
    throw InvalidArgument(fmt::format("cannot import memory for {}", to_string(info)));
}

[[noreturn]] void refuse_descriptor(int descriptor, std::string_view cause) {
  throw InvalidArgument(fmt::format("cannot import file descriptor {}: {}", descriptor, cause));
}

[[noreturn]] void refuse_descriptor(int descriptor) {
  refuse_descriptor(descriptor, std::generic_category().message(errno));
}

}  // namespace

struct Imports::Entry {
  explicit Entry(int descriptor) : file(descriptor) {}

  /// A dma-buf wants to be told when the processor uses it. Any other file ignores this.
  void bracket(uint64_t edge) const {
    dma_buf_sync request{edge | DMA_BUF_SYNC_RW};
    if (file) ioctl(file.get(), DMA_BUF_IOCTL_SYNC, &request);
  }

  FileDescriptor file;
  Mapping pages;
  SharedMemory memory;
  std::optional<Residence> residence;
};

Tensor Imports::add(const TensorInfo& info, void* address) {
  require_importable(info);
  auto entry = std::make_shared<Entry>(-1);
  entry->memory = {address, info.bytes()};
  return remember(info, std::move(entry));
}

Tensor Imports::add(const TensorInfo& info, int descriptor, size_t offset) {
  require_importable(info);
  auto entry = std::make_shared<Entry>(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  struct stat status{};
  if (!entry->file || fstat(entry->file.get(), &status) != 0) refuse_descriptor(descriptor);
  const size_t end = saturating_add(offset, info.bytes());
  if (end > static_cast<size_t>(status.st_size)) {
    refuse_descriptor(
        descriptor, fmt::format("it has {} bytes, but the tensor ends at {}", status.st_size, end));
  }
  void* const pages = mmap(nullptr, end, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (pages == MAP_FAILED) refuse_descriptor(descriptor);
  entry->pages = Mapping(static_cast<std::byte*>(pages), {end});
  entry->memory = {entry->pages.get() + offset, info.bytes(), entry->file.get(), offset};
  return remember(info, std::move(entry));
}

Tensor Imports::remember(const TensorInfo& info, std::shared_ptr<Entry> entry) {
  Tensor tensor = Tensor::borrow(info, entry->memory.address, entry);
  entry->residence.emplace(entry->memory);
  std::erase_if(entries_, [](const std::weak_ptr<Entry>& old) { return old.expired(); });
  entries_.push_back(entry);
  in_use_.reserve(entries_.size());
  return tensor;
}

Residence* Imports::find(const void* address, size_t bytes) {
  for (const std::weak_ptr<Entry>& known : entries_) {
    std::shared_ptr<Entry> entry = known.lock();
    if (!entry || entry->memory.address != address || entry->memory.bytes != bytes) continue;
    if (std::ranges::find(in_use_, entry) == in_use_.end()) {
      entry->bracket(DMA_BUF_SYNC_START);
      entry->residence->reset(address, bytes);
      in_use_.push_back(entry);
    }
    return &*entry->residence;
  }
  return nullptr;
}

void Imports::fetch() {
  for (const std::shared_ptr<Entry>& entry : in_use_) entry->residence->fetch();
}

void Imports::end_run() noexcept {
  for (const std::shared_ptr<Entry>& entry : in_use_) entry->bracket(DMA_BUF_SYNC_END);
  in_use_.clear();
}

}  // namespace lamina
