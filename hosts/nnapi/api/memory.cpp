#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "api/objects.h"

using namespace lamina::nnapi;

struct ANeuralNetworksMemoryDesc {
  std::optional<OperandType> type;
  /// What `setDimensions` gave before any role did.
  lamina::Shape shape = lamina::Shape::unranked();
  std::vector<Role> roles;
  bool is_finished = false;
};

namespace {

void require_unfinished(const ANeuralNetworksMemoryDesc* descriptor) {
  require_pointers(descriptor);
  require_state(!descriptor->is_finished, "the memory descriptor is finished");
}

void add_role(ANeuralNetworksMemoryDesc* descriptor, const Role& role, float frequency) {
  require_pointers(role.compilation);
  require_unfinished(descriptor);
  require_data(role.compilation->state == State::Finished, "the compilation is unfinished");
  require_data(std::ranges::count(descriptor->roles, role) == 0, "the role is repeated");
  if (!(frequency > 0 && frequency <= 1)) invalid("frequency {} is not in (0, 1]", frequency);
  OperandType type = role.type();
  if (descriptor->type) {
    type.refine(*descriptor->type);
    require_data(type.info.quantization == descriptor->type->info.quantization,
                 "the roles' scales differ");
  }
  type.refine(descriptor->shape);
  descriptor->type = type;
  descriptor->roles.push_back(role);
}

[[noreturn]] void fail(const char* reason) { throw Failure(ANEURALNETWORKS_OP_FAILED, reason); }

}  // namespace

std::span<std::byte> ANeuralNetworksMemory::range(size_t offset, size_t length, int access) const {
  require_data(!type, "memory from a descriptor can only be used whole, in its roles");
  require_data((protection & access) == access, "the memory's protection forbids this use");
  if (length == 0 || offset > bytes.size() || length > bytes.size() - offset) {
    invalid("{} bytes at offset {} are not a part of {} bytes", length, offset, bytes.size());
  }
  return bytes.subspan(offset, length);
}

int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  return guarded([&] {
    require_pointers(memory);
    *memory = nullptr;
    struct stat file{};
    if (fstat(fd, &file) != 0) fail("the file descriptor is not open");
    require_data(size > 0, "the memory's size is zero");
    // Touching a mapping past the end of its file would raise SIGBUS.
    const auto file_size = static_cast<size_t>(file.st_size);
    if (S_ISREG(file.st_mode) && (offset > file_size || size > file_size - offset)) {
      invalid("{} bytes at offset {} are not within a file of {}", size, offset, file_size);
    }
    void* start = mmap(nullptr, size, protect, MAP_SHARED, fd, static_cast<off_t>(offset));
    if (start == MAP_FAILED) fail("the file cannot be mapped");
    const std::shared_ptr<void> mapping(start, [size](void* mapped) { munmap(mapped, size); });
    *memory = new ANeuralNetworksMemory{mapping, {static_cast<std::byte*>(start), size}, protect};
  });
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* buffer,
                                                    ANeuralNetworksMemory** memory) {
  return guarded([&] {
    require_pointers(buffer, memory);
    *memory = nullptr;
    fail("hardware buffers exist only on Android");
  });
}

int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* descriptor,
                                         ANeuralNetworksMemory** memory) {
  return guarded([&] {
    require_pointers(descriptor, memory);
    *memory = nullptr;
    require_state(descriptor->is_finished, "the memory descriptor is unfinished");
    if (!descriptor->type->info.shape.is_static()) fail("the memory's shape is not fully known");
    const auto tensor = std::make_shared<lamina::Tensor>(descriptor->type->info);
    *memory = new ANeuralNetworksMemory{tensor, tensor->bytes(), PROT_READ | PROT_WRITE,
                                        descriptor->type, descriptor->roles};
  });
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* from, const ANeuralNetworksMemory* to) {
  return guarded([&] {
    require_pointers(from, to);
    if (from == to) return;
    const bool source_is_ready = !from->type || from->is_written;
    to->is_written = false;
    require_data(source_is_ready, "the source has never been written");
    require_data((from->protection & PROT_READ) != 0 && (to->protection & PROT_WRITE) != 0,
                 "a memory's protection forbids the copy");
    if (from->bytes.size() != to->bytes.size()) {
      invalid("{} bytes cannot be copied to {}", from->bytes.size(), to->bytes.size());
    }
    if (from->type && to->type) OperandType(*to->type).refine(*from->type);
    std::memmove(to->bytes.data(), from->bytes.data(), to->bytes.size());
    to->is_written = true;
  });
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { delete memory; }

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** descriptor) {
  return guarded([&] {
    require_pointers(descriptor);
    *descriptor = new ANeuralNetworksMemoryDesc;
  });
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* descriptor) { delete descriptor; }

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* descriptor,
                                           const ANeuralNetworksCompilation* compilation,
                                           uint32_t index, float frequency) {
  return guarded([&] { add_role(descriptor, {compilation, true, index}, frequency); });
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* descriptor,
                                            const ANeuralNetworksCompilation* compilation,
                                            uint32_t index, float frequency) {
  return guarded([&] { add_role(descriptor, {compilation, false, index}, frequency); });
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* descriptor, uint32_t rank,
                                            const uint32_t* dimensions) {
  return guarded([&] {
    require_pointer(dimensions != nullptr || rank == 0);
    require_unfinished(descriptor);
    const lamina::Shape shape = merged(descriptor->shape, tensor_shape(dimensions, rank));
    if (descriptor->type) descriptor->type->refine(shape);
    descriptor->shape = shape;
  });
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* descriptor) {
  return guarded([&] {
    require_unfinished(descriptor);
    require_data(!descriptor->roles.empty(), "the memory descriptor has no role");
    descriptor->is_finished = true;
  });
}
