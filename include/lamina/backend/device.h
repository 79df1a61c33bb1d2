#pragma once

// For a backend with memory of its own, a queue, or any other state for each session.

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "lamina/export.h"

namespace lamina {

/// A block of a device's memory. A backend derives from it, and frees the block in its destructor,
/// which any thread may call once no queued work uses the block.
class LAMINA_API DeviceBuffer {
 public:
  virtual ~DeviceBuffer();
};

/// The caller's memory, which a device may be able to use where it lies.
struct SharedMemory {
  /// Where the host sees it.
  void* address = nullptr;
  size_t bytes = 0;
  /// If not -1, a file descriptor such as a dma-buf's, in which it starts at `offset`. Both it and
  /// the address stay valid while the imported buffer lives.
  int descriptor = -1;
  size_t offset = 0;
};

/// Something that a device did, by its own clock.
struct DeviceTiming {
  std::string name;
  double seconds = 0;
};

/// One session's use of a device. One thread calls it at a time. Transfers and workloads may only
/// be queued, but must take effect in the order of the calls. A fault throws RunError.
class LAMINA_API DeviceContext {
 public:
  virtual ~DeviceContext();

  // These three are needed only if some workload `uses_device_memory`.
  /// Aligned as the device needs. `bytes` is never 0. Throws OutOfMemory if there is no room, and
  /// is then asked again once the session has freed what it can.
  virtual std::unique_ptr<DeviceBuffer> allocate(size_t bytes);
  /// To or from the start of the buffer. The host's memory is left alone until `wait` returns.
  virtual void upload(DeviceBuffer& to, const void* from, size_t bytes);
  virtual void download(void* to, const DeviceBuffer& from, size_t bytes);

  /// A buffer that is the caller's memory itself; or null, as for a misaligned address, to have it
  /// copied.
  virtual std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory);
  /// These take the place of copies for an imported buffer, in case caches need cleaning.
  virtual void hand_to_device(DeviceBuffer& /*imported*/) {}
  virtual void hand_to_host(DeviceBuffer& /*imported*/) {}

  /// Returns when all that is queued is done. If that may take long, call `checkpoint()` meanwhile.
  virtual void wait() {}
  /// After any failure or cancellation: drops what it can, and returns once nothing runs.
  virtual void abandon() noexcept;

  /// Says whether `take_timings` will be called for what follows.
  virtual void set_timed(bool /*is_timed*/) {}
  /// After a `wait`: what has been done since the last call.
  virtual std::vector<DeviceTiming> take_timings() { return {}; }
};

}  // namespace lamina
