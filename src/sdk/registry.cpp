#include "sdk/registry.h"

#include <algorithm>
#include <array>

#include "core/checked.h"
#include "core/float_mode.h"
#include "core/strings.h"

namespace lamina {
namespace {

std::string_view kind_of(const SettingValue& value) {
  constexpr std::array kKinds = {"a bool", "an int", "an unsigned int", "a float", "a string"};
  return kKinds.at(value.index());
}

std::vector<Setting> merged_options(const BackendFactory& factory, std::span<const Setting> given) {
  std::vector<Setting> options = factory.options;
  for (const Setting& option : given) {
    const auto known = std::ranges::find(options, option.name, &Setting::name);
    if (known == options.end()) {
      std::vector<std::string> names;
      names.reserve(options.size());
      for (const Setting& other : options) names.push_back(other.name);
      throw InvalidArgument(fmt::format("{} has no option {}; it takes {}", factory.id,
                                        quote(option.name), names.empty() ? "none" : join(names)));
    }
    if (known->value.index() != option.value.index()) {
      throw InvalidArgument(fmt::format("option {} of {} is {}, but was given {}", known->name,
                                        factory.id, kind_of(known->value), kind_of(option.value)));
    }
    known->value = option.value;
  }
  return options;
}

std::shared_ptr<const Backend> start(const BackendFactory& factory,
                                     std::span<const Setting> given) {
  // Everyone shares the tables that it builds, whatever mode its first caller is in.
  const ScopedFloatMode mode;
  std::shared_ptr<const Backend> backend = factory.create(merged_options(factory, given));
  if (!backend || backend->id() != factory.id) {
    throw BackendError(fmt::format("the factory for {} made no backend of that id", factory.id));
  }
  rounding_of(backend->capabilities());  // Refuses a rule that nothing could check.
  return backend;
}

}  // namespace

void Registry::add(BackendFactory factory, std::string plugin_file) {
  if (factory.id.empty() || !factory.create) {
    throw InvalidArgument("a backend needs an id and a function that creates it");
  }
  auto entry = std::make_shared<Entry>();
  entry->factory = std::move(factory);
  entry->plugin_file = std::move(plugin_file);
  const std::scoped_lock lock(mutex_);
  for (const auto& other : entries_) {
    if (other->factory.id != entry->factory.id) continue;
    const std::string& owner = other->plugin_file;
    if (!owner.empty() && owner == entry->plugin_file) return;
    throw InvalidArgument(fmt::format("backend {} is already registered{}",
                                      quote(other->factory.id),
                                      owner.empty() ? "" : ", from " + printable(owner)));
  }
  entries_.push_back(std::move(entry));
}

void Registry::remove(std::string_view id) {
  const std::shared_ptr<Entry> entry = require(id);
  const std::scoped_lock lock(mutex_);
  std::erase(entries_, entry);
}

std::vector<std::string> Registry::ids() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> ids;
  ids.reserve(entries_.size());
  for (const auto& entry : entries_) ids.push_back(entry->factory.id);
  return ids;
}

std::string Registry::plugin_file(std::string_view id) const {
  const std::shared_ptr<Entry> entry = find(id);
  return entry ? entry->plugin_file : std::string();
}

void Registry::add_failure(PluginFailure failure) {
  const std::scoped_lock lock(mutex_);
  failures_.push_back(std::move(failure));
}

std::vector<PluginFailure> Registry::failures() const {
  const std::scoped_lock lock(mutex_);
  return failures_;
}

std::vector<Setting> Registry::default_options(std::string_view id) const {
  return require(id)->factory.options;
}

std::shared_ptr<const Backend> Registry::create(std::string_view id,
                                                std::span<const Setting> options) const {
  const std::shared_ptr<Entry> entry = require(id);
  if (!options.empty()) return start(entry->factory, options);
  const std::scoped_lock lock(entry->mutex);
  if (!entry->with_defaults) entry->with_defaults = start(entry->factory, {});
  return entry->with_defaults;
}

std::shared_ptr<Registry::Entry> Registry::find(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : entries_) {
    if (entry->factory.id == id) return entry;
  }
  return nullptr;
}

std::shared_ptr<Registry::Entry> Registry::require(std::string_view id) const {
  if (std::shared_ptr<Entry> entry = find(id)) return entry;
  std::string message =
      fmt::format("backend {} is not registered; the backends are {}", quote(id), join(ids()));
  for (const PluginFailure& failure : failures()) message += "; " + failure.message;
  throw UnknownBackend(message);
}

}  // namespace lamina
