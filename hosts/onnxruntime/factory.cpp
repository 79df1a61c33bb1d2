// What the library exports, and the object through which the host makes a provider for a session.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lamina/export.h"
#include "lamina/text.h"
#include "provider.h"

namespace lamina::ort {
namespace {

/// Earlier releases give the partitions of two graphs one name, do not pass a partition what its
/// subgraphs read, or have another meaning for Attention's padding.
constexpr uint32_t kOldestHost = 28;

class Factory : public abi::Factory {
 public:
  Factory(const Host& host, std::string name)
      : abi::Factory{
            .version = abi::kVersion,
            .name = [](const abi::Factory* self) { return of(self).name_.c_str(); },
            .vendor = [](const abi::Factory*) { return "Lamina"; },
            .list_devices =
                [](abi::Factory* self, const abi::HardwareDevice* const* hardware, size_t count,
                   abi::ProviderDevice** devices, size_t room, size_t* listed) {
                  return of(self).host_.guard([&] {
                    *listed = of(self).add_device(self, {hardware, count}, {devices, room});
                  });
                },
            .create_provider =
                [](abi::Factory* self, const abi::HardwareDevice* const*, const abi::Pairs* const*,
                   size_t, const abi::SessionOptions* session, const abi::Logger*,
                   abi::Provider** provider) {
                  const Factory& factory = of(self);
                  return factory.host_.guard([&] {
                    *provider =
                        new Provider(factory.host_, factory.name_, factory.options(session));
                  });
                },
            .release_provider = [](abi::Factory*,
                                   abi::Provider* made) { delete static_cast<Provider*>(made); },
            .vendor_id = [](const abi::Factory*) { return uint32_t{0}; },
            .release = [](const abi::Factory* self) { return of(self).release_.c_str(); },
            .unused_before = {},
            .create_data_transfer = [](abi::Factory*, void** transfer) -> abi::Status* {
              *transfer = nullptr;
              return nullptr;
            },
            .has_streams = [](const abi::Factory*) { return false; },
            .unused_after = {}},
        host_(host),
        name_(std::move(name)) {}

 private:
  static const Factory& of(const abi::Factory* self) { return *static_cast<const Factory*>(self); }

  /// Tensors pass in the processor's memory whatever the backends are, so that is the one device.
  size_t add_device(abi::Factory* self, std::span<const abi::HardwareDevice* const> hardware,
                    std::span<abi::ProviderDevice*> devices) const {
    const auto processor = std::ranges::find_if(hardware, [&](const abi::HardwareDevice* each) {
      return host_.call(abi::kHardwareKind, each) == abi::HardwareKind::Cpu;
    });
    if (processor == hardware.end() || devices.empty()) return 0;
    host_.call_for_provider(abi::kCreateDevice, self, *processor, nullptr, nullptr, devices.data());
    return 1;
  }

  /// The host keeps a provider's options among the session's, as "ep.NAME.OPTION".
  hosts::HostOptions options(const abi::SessionOptions* session) const {
    std::string prefix = "ep." + name_ + ".";
    for (char& letter : prefix)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto entries = host_.own(host_.get(abi::kSessionConfig, session), abi::kReleasePairs);
    const char* const* keys = nullptr;
    const char* const* values = nullptr;
    size_t count = 0;
    host_.call(abi::kReadPairs, entries.get(), &keys, &values, &count);
    std::vector<hosts::TextOption> given;
    for (size_t index = 0; index < count; ++index) {
      if (const std::string_view key = keys[index]; key.starts_with(prefix))
        given.emplace_back(key.substr(prefix.size()), values[index]);
    }
    return hosts::parse_options(given);
  }

  Host host_;
  std::string name_;
  std::string release_{lamina::version()};
};

}  // namespace

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming): the host looks for this name.
LAMINA_API abi::Status* CreateEpFactories(const char* name, const abi::Base* base,
                                          const abi::Logger* /*logger*/, abi::Factory** factories,
                                          size_t room, size_t* count) {
  const abi::Function* table = base->table(kOldestHost);
  // Every version can make a status.
  const Host host(table != nullptr ? table : base->table(1));
  return host.guard([&] {
    if (table == nullptr) {
      throw Error(fmt::format("Lamina needs ONNX Runtime 1.{} or later, but this is {}",
                              kOldestHost, base->release()));
    }
    if (room == 0) throw InvalidArgument("there is no room for Lamina's factory");
    factories[0] = new Factory(host, name);
    *count = 1;
  });
}

// NOLINTNEXTLINE(readability-identifier-naming): the host looks for this name.
LAMINA_API abi::Status* ReleaseEpFactory(abi::Factory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // extern "C"

}  // namespace lamina::ort
