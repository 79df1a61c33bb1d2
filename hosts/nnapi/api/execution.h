#pragma once

#include "api/objects.h"

namespace lamina::nnapi {

inline constexpr uint64_t kDefaultLoopTimeout = 2'000'000'000;
inline constexpr uint64_t kMaximumLoopTimeout = 15'000'000'000;

/// The caller's buffer for one input or output.
struct Binding {
  OperandType type;
  /// Null if the operand is omitted.
  std::span<std::byte> bytes;
  const ANeuralNetworksMemory* memory = nullptr;
  /// Whether the result did not fit.
  bool is_short = false;
};

enum class Progress : uint8_t { Preparing, Computing, Completed };

}  // namespace lamina::nnapi

struct ANeuralNetworksExecution {
  /// Checks the bindings, and moves on to `Computing`.
  void begin();
  /// Computes, unless `earlier_result` is an error, and moves on to `Completed`.
  int complete(int earlier_result = ANEURALNETWORKS_NO_ERROR) noexcept;

  const ANeuralNetworksCompilation& compilation;
  std::vector<std::optional<lamina::nnapi::Binding>> inputs;
  std::vector<std::optional<lamina::nnapi::Binding>> outputs;
  /// In nanoseconds. A timeout of 0 is no limit.
  uint64_t timeout = 0;
  uint64_t loop_timeout = lamina::nnapi::kDefaultLoopTimeout;
  uint64_t duration = 0;
  bool is_timed = false;
  int result = ANEURALNETWORKS_NO_ERROR;
  std::atomic<lamina::nnapi::Progress> progress = lamina::nnapi::Progress::Preparing;
};
