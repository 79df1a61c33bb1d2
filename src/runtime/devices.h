#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/frame.h"
#include "sdk/device_link.h"

namespace lamina {

/// A session's links to its backends, and the copies that a schedule makes between them and the
/// host.
class Devices {
 public:
  /// What a schedule is running on.
  struct Ports {
    const Plan& plan;
    Arguments arguments;
    OutputSink& sink;
    std::span<void* const> outputs;
    std::byte* arena;

    /// Fetches an input that lies on a device.
    const void* address(const Location& location) const;
  };

  explicit Devices(const PlanContext& context)
      : context_(context), links_(context.with_converters.size()) {}

  /// Lets the last one finish with the host's memory. Null if the backend has no link.
  DeviceLink* turn_to(const Call& call) {
    const std::optional<std::shared_ptr<DeviceLink>>& known = links_[call.backend];
    return current_ == nullptr && known && !*known ? nullptr : change_link(call);
  }
  void settle();
  void wait();
  void abandon() noexcept;
  /// Frees the buffers that plans share. Returns whether there is any device.
  bool free_buffers();

  // For a schedule that has tensors on a device:
  void begin(const Ports& ports);
  /// Uploads what the call needs, and puts its buffers among `operands`.
  void prepare(const Ports& ports, const Call& call, std::span<void*> operands);
  void download(const Ports& ports, const Call& call);

 private:
  DeviceLink* change_link(const Call& call);
  DeviceBuffer& pooled(const Ports& ports, size_t tensor) const;
  /// Null unless the transfer is of an input that this device has, or may keep.
  Residence* residence_of(const Ports& ports, const Transfer& upload) const;

  const PlanContext& context_;
  /// By backend; empty until it has been asked for one.
  std::vector<std::optional<std::shared_ptr<DeviceLink>>> links_;
  DeviceLink* current_ = nullptr;
  /// By tensor of the schedule under way.
  std::vector<DeviceBuffer*> buffers_;
  std::vector<Residence*> kept_;
};

}  // namespace lamina
