#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/session.h"
#include "sdk/turns.h"

namespace lamina {

/// A device's buffer that only ever grows.
struct DeviceBlock {
  std::unique_ptr<DeviceBuffer> buffer{};
  size_t capacity = 0;
};

/// One session's dealings with one backend: its context, the buffers that its plans share, and
/// what has to be waited for.
class DeviceLink {
 public:
  /// Null if the backend keeps nothing for a session, and sessions need not take turns at it.
  static std::shared_ptr<DeviceLink> open(std::shared_ptr<const Backend> backend);
  /// The backend must outlive it.
  explicit DeviceLink(const Backend& backend);

  /// Call before giving the device work. Takes the turn, if there is one, until the next wait.
  DeviceContext* enter();
  /// Waits if that is needed before the host goes on: for a copy, or to give the turn back.
  void settle();
  void wait();
  /// Leaves any failure for the next wait to throw.
  void wait_quietly() noexcept;
  void abandon() noexcept;
  /// Counts those calls, after which a queued upload may never have happened.
  size_t epoch() const { return epoch_; }

  /// Gives `block` room. Its content is lost if it has to grow.
  DeviceBuffer& reserve(DeviceBlock& block, size_t bytes);
  /// The same for one of the blocks that all plans share.
  DeviceBuffer& reserve_in_pool(size_t slot, size_t bytes);
  void free_pool();

  void upload(DeviceBuffer& to, const void* from, size_t bytes);
  void download(void* to, const DeviceBuffer& from, size_t bytes);
  /// Downloads, and waits.
  Tensor copy_of(const TensorInfo& info, const DeviceBuffer& buffer);
  /// Null if the device declines.
  std::unique_ptr<DeviceBuffer> import(const SharedMemory& memory);
  void hand_to_device(DeviceBuffer& imported);
  void hand_to_host(DeviceBuffer& imported);

  /// Starts to count traffic, and has the device time what follows.
  void begin_observing();
  /// Waits for all that was queued.
  std::vector<DeviceTiming> end_observing(Traffic& traffic);

 private:
  DeviceContext& context();
  void take_turn();
  std::vector<DeviceTiming> stop_timing();

  /// A tensor that it holds may outlive the model.
  std::shared_ptr<const Backend> owned_;
  const Backend* backend_;
  Turn held_turn_;
  std::unique_ptr<DeviceContext> context_;
  std::vector<DeviceBlock> pool_;
  /// How often it has been entered since the last wait.
  size_t queued_ = 0;
  size_t epoch_ = 0;
  /// The epoch in which the device was told to time its work, while it does.
  std::optional<size_t> timed_since_;
  bool uses_host_memory_ = false;
  Traffic traffic_;
  std::exception_ptr failure_;
};

/// Lets a tensor that outlives a plan lie on a device, and brings it back when the host wants it.
class Residence {
 public:
  Residence() = default;
  /// For memory that a device may import. It must be the address of every later `reset`.
  explicit Residence(const SharedMemory& shared) : shared_(shared) {}
  Residence(const Residence&) = delete;
  Residence& operator=(const Residence&) = delete;
  ~Residence();

  /// The tensor is now the bytes at `host`, and no device has it.
  void reset(const void* host, size_t bytes);
  /// Brings the host's bytes up to date.
  void fetch() {
    if (is_only_on_device_) bring_back();
  }
  /// Starts that, and leaves the wait to the link.
  void begin_fetch();
  /// Whether `to_read` may be given this link: it has no buffer on another.
  bool is_open_to(const DeviceLink* link) const { return !link_ || link_.get() == link; }

  /// Its buffer on a device, with the tensor in it or on its way.
  DeviceBuffer& to_read(const std::shared_ptr<DeviceLink>& link);
  /// The same for a device that is about to compute it.
  DeviceBuffer& to_write(const std::shared_ptr<DeviceLink>& link);

 private:
  void bring_back();
  DeviceBuffer& buffer_on(const std::shared_ptr<DeviceLink>& link);

  SharedMemory shared_;
  void* host_ = nullptr;
  size_t bytes_ = 0;
  std::shared_ptr<DeviceLink> link_;
  DeviceBlock block_;
  bool is_imported_ = false;
  /// The link's epoch when the device got the tensor, if it has.
  std::optional<size_t> on_device_since_;
  bool is_only_on_device_ = false;
};

}  // namespace lamina
