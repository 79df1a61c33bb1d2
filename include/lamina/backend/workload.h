#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "lamina/backend/checkpoint.h"
#include "lamina/backend/device.h"
#include "lamina/backend/thread_pool.h"
#include "lamina/export.h"
#include "lamina/tensor.h"

namespace lamina {

/// What a workload runs on. Tensors are dense and aligned only for their element type. They may be
/// the caller's own buffers, so a kernel touches nothing outside them. Outputs overlap nothing.
struct RunContext {
  /// In slot order; null if the input is absent or was packed.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// `scratch_bytes()` bytes of no particular content, aligned to 64.
  std::byte* scratch;
  ThreadPool& threads;
  /// What `Backend::open` gave for this session.
  DeviceContext* device = nullptr;

  template <class T = void>
  const T* input(size_t slot) const {
    return slot < inputs.size() ? static_cast<const T*>(inputs[slot]) : nullptr;
  }
  template <class T = void>
  T* output(size_t slot = 0) const {
    return static_cast<T*>(outputs[slot]);
  }

  /// In place of those two, for a workload that `uses_device_memory`. `T` is what the device
  /// allocates. The tensor is at the start of the buffer, which may be longer.
  template <class T>
  const T* input_buffer(size_t slot) const {
    return static_cast<const T*>(input<DeviceBuffer>(slot));
  }
  template <class T>
  T* output_buffer(size_t slot = 0) const {
    return static_cast<T*>(output<DeviceBuffer>(slot));
  }
};

/// A workload's tensors at other shapes.
struct Resizing {
  /// In slot order; null if the input is absent or was packed.
  std::span<const TensorInfo* const> inputs;
  std::span<const TensorInfo* const> outputs;
  size_t threads;
};

/// One or more layers, ready to run on fixed shapes. Sessions share it, so it is immutable.
class LAMINA_API Workload {
 public:
  virtual ~Workload() = default;

  /// Allocates nothing, and throws only RunError, for bad data, or what `checkpoint` throws. It is
  /// not called if it has outputs and all are empty.
  virtual void run(const RunContext& context) const = 0;
  virtual size_t scratch_bytes() const { return 0; }
  /// Whether the output is the first input's bytes unchanged. The planner then gives both one
  /// address where it can, and calls `run` only where it cannot.
  virtual bool is_view() const { return false; }
  /// Whether the output starts as the first input's bytes, and `run` copes if the two have one
  /// address. A session's key-value cache then grows in place.
  virtual bool extends_input() const { return false; }
  /// Whether its tensors are buffers of the backend's `DeviceContext`. Lamina then copies them only
  /// where the host or another device needs them, and `run` may return once the work is queued.
  virtual bool uses_device_memory() const { return false; }

  /// Whether to run it, on all threads, with denormals taken as zero. Many processors are a hundred
  /// times slower on them, but docs/numerics.md allows this only in sums of products.
  virtual bool flushes_denormals() const { return false; }
  /// A short cut for a new shape: the workload that compiling would give, or null to be compiled.
  /// The layers' descriptors and constants are as they were, and the backend still accepts them.
  virtual std::unique_ptr<Workload> resized(const Resizing& /*tensors*/) const { return nullptr; }
};

/// A workload from a function of `const RunContext&`.
template <class Function>
std::unique_ptr<Workload> make_workload(Function function, size_t scratch_bytes = 0) {
  class Adapter final : public Workload {
   public:
    Adapter(Function function, size_t scratch)
        : function_(std::move(function)), scratch_(scratch) {}
    void run(const RunContext& context) const override { function_(context); }
    size_t scratch_bytes() const override { return scratch_; }

   private:
    Function function_;
    size_t scratch_;
  };
  return std::unique_ptr<Workload>(new Adapter(std::move(function), scratch_bytes));
}

/// The workload of a layer that leaves `bytes` bytes as they are, such as a reshape.
LAMINA_API std::unique_ptr<Workload> make_view(size_t bytes);

}  // namespace lamina
