#pragma once

// What the C API's opaque pointers point to, where more than one file needs to know.

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "definition.h"
#include "failure.h"

namespace lamina {
struct RunOptions;
}

namespace lamina::nnapi {

class Runners;

enum class State : uint8_t { Building, Finished, Rejected };

/// One input or output of a compilation.
struct Role {
  const ANeuralNetworksCompilation* compilation;
  bool is_input;
  uint32_t index;

  /// Throws if the index is out of range.
  const OperandType& type() const;
  bool operator==(const Role&) const = default;
};

// Both give registered backends only, and log the others.
std::vector<std::string> backends_of(const ANeuralNetworksDevice* const* devices, uint32_t count);
std::vector<std::string> default_backends();

/// Throws on a null entry.
template <class T>
std::span<const T* const> require_entries(const T* const* entries, uint32_t count) {
  for (const T* entry : std::span(entries, count)) require_pointers(entry);
  return {entries, count};
}

}  // namespace lamina::nnapi

struct ANeuralNetworksModel {
  lamina::nnapi::Definition& editable();
  std::shared_ptr<const lamina::nnapi::Definition> finished() const;

  std::shared_ptr<lamina::nnapi::Definition> definition =
      std::make_shared<lamina::nnapi::Definition>();
  lamina::nnapi::State state = lamina::nnapi::State::Building;
};

struct ANeuralNetworksCompilation {
  void require_finished() const;
  void require_one_device() const;
  /// An input that holds no tensor is omitted. An output that holds none is allocated.
  void run(std::vector<lamina::Tensor> inputs, std::span<lamina::Tensor> outputs,
           const lamina::RunOptions& options) const;

  std::shared_ptr<const lamina::nnapi::Definition> model;
  std::vector<std::string> backends;
  bool has_one_device = false;
  std::string cache_directory{};
  lamina::nnapi::State state = lamina::nnapi::State::Building;
  std::shared_ptr<lamina::nnapi::Runners> runners{};
  /// How long the latest execution took.
  mutable std::atomic<uint64_t> last_nanoseconds = UINT64_MAX;
};

struct ANeuralNetworksMemory {
  /// Part of a mapped file, which must permit `access`.
  std::span<std::byte> range(size_t offset, size_t length, int access) const;

  std::shared_ptr<void> owner;
  std::span<std::byte> bytes;
  int protection;
  /// These three are for memory that was made from a descriptor.
  std::optional<lamina::nnapi::OperandType> type{};
  std::vector<lamina::nnapi::Role> roles{};
  mutable std::atomic<bool> is_written = false;
};
