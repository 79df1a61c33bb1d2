#include "runtime/devices.h"

#include <utility>

namespace lamina {

const void* Devices::Ports::address(const Location& location) const {
  switch (location.area) {
    case Location::Area::Arena:
      return arena + location.index;
    case Location::Area::Input:
      return arguments[location.index].data();
    case Location::Area::Output:
      return outputs[location.index];
    case Location::Area::Constant:
      return plan.constants[location.index].get();
    case Location::Area::Device:
    case Location::Area::Nowhere:
      break;
  }
  return nullptr;
}

DeviceLink* Devices::change_link(const Call& call) {
  std::optional<std::shared_ptr<DeviceLink>>& known = links_[call.backend];
  if (!call.is_on_device || !known || known->get() != current_) settle();
  if (!known) known = DeviceLink::open(context_.with_converters[call.backend].backend);
  if (call.is_on_device && !*known)
    throw RunError("a workload uses device memory, but its backend opens no device");
  return current_ = known->get();
}

void Devices::settle() {
  if (current_ != nullptr) std::exchange(current_, nullptr)->settle();
}

void Devices::wait() {
  current_ = nullptr;
  for (const auto& link : links_) {
    if (link && *link) (*link)->wait();
  }
}

void Devices::abandon() noexcept {
  current_ = nullptr;
  for (const auto& link : links_) {
    if (link && *link) (*link)->abandon();
  }
}

bool Devices::free_buffers() {
  bool has_any = false;
  for (const auto& link : links_) {
    if (!link || !*link) continue;
    (*link)->free_pool();
    has_any = true;
  }
  return has_any;
}

Residence* Devices::residence_of(const Ports& ports, const Transfer& upload) const {
  if (upload.host.area != Location::Area::Input) return nullptr;
  Residence* const residence = ports.arguments[upload.host.index].residence;
  const auto& link = links_[ports.plan.schedule->device_tensors[upload.tensor].backend];
  return residence != nullptr && residence->is_open_to(link ? link->get() : nullptr) ? residence
                                                                                     : nullptr;
}

void Devices::begin(const Ports& ports) {
  const Schedule& schedule = *ports.plan.schedule;
  buffers_.assign(schedule.device_tensors.size(), nullptr);
  kept_.assign(schedule.device_tensors.size(), nullptr);
  // What another device holds is fetched now, while this session has no backend's turn.
  for (const Transfer& transfer : schedule.transfers) {
    if (residence_of(ports, transfer) == nullptr) ports.address(transfer.host);
  }
}

DeviceBuffer& Devices::pooled(const Ports& ports, size_t tensor) const {
  return current_->reserve_in_pool(ports.plan.schedule->device_tensors[tensor].slot,
                                   ports.plan.device_bytes[tensor]);
}

void Devices::prepare(const Ports& ports, const Call& call, std::span<void*> operands) {
  const Schedule& schedule = *ports.plan.schedule;
  const std::shared_ptr<DeviceLink>& link = *links_[call.backend];
  for (const Transfer& upload : schedule.uploads_of(call)) {
    DeviceBuffer*& buffer = buffers_[upload.tensor];
    if (Residence* const residence = residence_of(ports, upload)) {
      buffer = &residence->to_read(link);
    } else {
      buffer = &pooled(ports, upload.tensor);
      link->upload(*buffer, ports.address(upload.host), ports.plan.device_bytes[upload.tensor]);
    }
  }
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Location& location = schedule.locations[call.first_location + slot];
    if (location.area != Location::Area::Device) continue;
    const size_t tensor = location.index;
    if (slot >= call.input_count) {
      if (const std::optional<size_t> output = schedule.device_tensors[tensor].output)
        kept_[tensor] = ports.sink.keep(*output);
      buffers_[tensor] =
          kept_[tensor] != nullptr ? &kept_[tensor]->to_write(link) : &pooled(ports, tensor);
    }
    operands[slot] = buffers_[tensor];
  }
}

void Devices::download(const Ports& ports, const Call& call) {
  for (const auto& [tensor, host, is_only_for_caller] : ports.plan.schedule->downloads_of(call)) {
    if (kept_[tensor] == nullptr) {
      current_->download(const_cast<void*>(ports.address(host)), *buffers_[tensor],
                         ports.plan.device_bytes[tensor]);
    } else if (!is_only_for_caller) {
      kept_[tensor]->begin_fetch();
    }
  }
}

}  // namespace lamina
