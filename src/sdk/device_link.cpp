#include "sdk/device_link.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/watch.h"

namespace lamina {
namespace {

/// A loop whose tensors all stay on the device would otherwise queue without end.
constexpr size_t kLongestQueue = 1024;

}  // namespace

std::shared_ptr<DeviceLink> DeviceLink::open(std::shared_ptr<const Backend> backend) {
  auto link = std::make_shared<DeviceLink>(*backend);
  link->owned_ = std::move(backend);
  return link->context_ || link->backend_->takes_turns() ? link : nullptr;
}

DeviceLink::DeviceLink(const Backend& backend) : backend_(&backend) {
  take_turn();
  context_ = backend.open();
  held_turn_ = {};
}

void DeviceLink::take_turn() {
  if (!held_turn_) held_turn_ = wait_for_turn(*backend_);
}

DeviceContext* DeviceLink::enter() {
  if (queued_ >= kLongestQueue) wait();
  take_turn();
  ++queued_;
  if (timed_since_ && *timed_since_ != epoch_) stop_timing();  // The observed run failed.
  return context_.get();
}

DeviceContext& DeviceLink::context() {
  if (!context_) throw RunError("a workload uses device memory, but its backend opens no device");
  return *enter();
}

void DeviceLink::settle() {
  if (uses_host_memory_ || held_turn_) wait();
}

void DeviceLink::wait() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (queued_ == 0) return;
  try {
    if (context_) context_->wait();
  } catch (const RunError&) {
    rethrow_with_context(backend_->id());
  }
  ++traffic_.waits;
  queued_ = 0;
  uses_host_memory_ = false;
  held_turn_ = {};
}

void DeviceLink::wait_quietly() noexcept {
  try {
    wait();
  } catch (...) {
    abandon();
    failure_ = std::current_exception();
  }
}

void DeviceLink::abandon() noexcept {
  failure_ = nullptr;
  ++epoch_;
  const Watch uninterrupted;
  if (queued_ > 0 && context_) context_->abandon();
  queued_ = 0;
  uses_host_memory_ = false;
  held_turn_ = {};
}

DeviceBuffer& DeviceLink::reserve(DeviceBlock& block, size_t bytes) {
  if (block.buffer && bytes <= block.capacity) return *block.buffer;
  if (block.buffer) wait();
  DeviceContext& device = context();
  block = {};
  block.buffer = device.allocate(std::max<size_t>(bytes, 1));
  if (!block.buffer) throw RunError(fmt::format("{} allocated no buffer", backend_->id()));
  block.capacity = bytes;
  return *block.buffer;
}

DeviceBuffer& DeviceLink::reserve_in_pool(size_t slot, size_t bytes) {
  if (slot >= pool_.size()) pool_.resize(slot + 1);
  return reserve(pool_[slot], bytes);
}

void DeviceLink::free_pool() {
  wait();
  pool_.clear();
}

void DeviceLink::upload(DeviceBuffer& to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  DeviceContext& device = context();
  uses_host_memory_ = true;
  device.upload(to, from, bytes);
  ++traffic_.uploads;
  traffic_.bytes += bytes;
}

void DeviceLink::download(void* to, const DeviceBuffer& from, size_t bytes) {
  if (bytes == 0) return;
  DeviceContext& device = context();
  uses_host_memory_ = true;
  device.download(to, from, bytes);
  ++traffic_.downloads;
  traffic_.bytes += bytes;
}

Tensor DeviceLink::copy_of(const TensorInfo& info, const DeviceBuffer& buffer) {
  Tensor copy = Tensor::uninitialized(info);
  try {
    download(copy.data(), buffer, info.bytes());
    wait();
  } catch (...) {
    abandon();
    throw;
  }
  return copy;
}

std::unique_ptr<DeviceBuffer> DeviceLink::import(const SharedMemory& memory) {
  return context().import(memory);
}

void DeviceLink::hand_to_device(DeviceBuffer& imported) { context().hand_to_device(imported); }

void DeviceLink::hand_to_host(DeviceBuffer& imported) {
  DeviceContext& device = context();
  uses_host_memory_ = true;
  device.hand_to_host(imported);
}

void DeviceLink::begin_observing() {
  wait();
  traffic_ = {};
  if (!context_) return;
  context().set_timed(true);
  timed_since_ = epoch_;
}

std::vector<DeviceTiming> DeviceLink::stop_timing() {
  timed_since_.reset();
  std::vector<DeviceTiming> timings = context_->take_timings();
  context_->set_timed(false);
  return timings;
}

std::vector<DeviceTiming> DeviceLink::end_observing(Traffic& traffic) {
  if (!context_) {
    wait();
    return {};
  }
  traffic = traffic_;
  traffic.waits += traffic.downloads > 0 || backend_->takes_turns() ? 1 : 0;
  wait();
  enter();
  std::vector<DeviceTiming> timings = stop_timing();
  wait();
  return timings;
}

Residence::~Residence() {
  // An import can go on any thread, but only between runs.
  if (link_ && shared_.bytes == 0) link_->wait_quietly();
}

void Residence::reset(const void* host, size_t bytes) {
  host_ = const_cast<void*>(host);  // Only a tensor that a device has computed is written.
  bytes_ = bytes;
  on_device_since_.reset();
  is_only_on_device_ = false;
}

void Residence::begin_fetch() {
  if (!is_only_on_device_) return;
  is_imported_ ? link_->hand_to_host(*block_.buffer)
               : link_->download(host_, *block_.buffer, bytes_);
  is_only_on_device_ = false;
}

void Residence::bring_back() {
  try {
    begin_fetch();
    link_->wait();
  } catch (...) {
    link_->abandon();
    is_only_on_device_ = true;
    throw;
  }
}

DeviceBuffer& Residence::buffer_on(const std::shared_ptr<DeviceLink>& link) {
  if (link != link_) {
    if (link_) link_->wait();
    block_ = {};
    on_device_since_.reset();
    is_imported_ = false;
    link_ = link;
    if (shared_.bytes > 0) block_ = {link->import(shared_), shared_.bytes};
    is_imported_ = block_.buffer != nullptr;
  }
  return link->reserve(block_, bytes_);
}

DeviceBuffer& Residence::to_read(const std::shared_ptr<DeviceLink>& link) {
  DeviceBuffer& buffer = buffer_on(link);
  if (!is_only_on_device_ && on_device_since_ != link->epoch())
    is_imported_ ? link->hand_to_device(buffer) : link->upload(buffer, host_, bytes_);
  on_device_since_ = link->epoch();
  return buffer;
}

DeviceBuffer& Residence::to_write(const std::shared_ptr<DeviceLink>& link) {
  DeviceBuffer& buffer = buffer_on(link);
  if (is_imported_) link->hand_to_device(buffer);
  on_device_since_ = link->epoch();
  is_only_on_device_ = true;
  return buffer;
}

}  // namespace lamina
