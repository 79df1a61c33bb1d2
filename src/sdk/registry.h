#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/backend/backend.h"
#include "lamina/backend/plugin.h"
#include "lamina/error.h"

namespace lamina {

struct UnknownBackend : InvalidArgument {
  using InvalidArgument::InvalidArgument;
};

/// Backends by id. Safe to use from any thread.
class Registry {
 public:
  /// Throws InvalidArgument if the id is taken, unless by the same plug-in.
  void add(BackendFactory factory, std::string plugin_file = {});
  void remove(std::string_view id);
  std::vector<std::string> ids() const;
  /// Empty unless the backend came from a plug-in.
  std::string plugin_file(std::string_view id) const;

  /// Plug-ins that did not load, which may be why an id is unknown.
  void add_failure(PluginFailure failure);
  std::vector<PluginFailure> failures() const;

  /// These throw UnknownBackend on an unknown id, listing the known ones.
  std::vector<Setting> default_options(std::string_view id) const;
  /// Also throws InvalidArgument on a bad option, and BackendError if the backend cannot start.
  /// Callers that give no options share one instance.
  std::shared_ptr<const Backend> create(std::string_view id,
                                        std::span<const Setting> options) const;

 private:
  struct Entry {
    BackendFactory factory;
    std::string plugin_file;
    std::mutex mutex;
    std::shared_ptr<const Backend> with_defaults;
  };

  std::shared_ptr<Entry> find(std::string_view id) const;
  std::shared_ptr<Entry> require(std::string_view id) const;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
  std::vector<PluginFailure> failures_;
};

}  // namespace lamina
