#pragma once

// Asking backends what they can do, with no graph and no weights.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/export.h"
#include "lamina/operation.h"
#include "lamina/refusal.h"
#include "lamina/settings.h"

namespace lamina {

class Backend;

/// A handle on one backend. If the id is not registered or the backend cannot start, it answers
/// every query with a no that says so.
class LAMINA_API LayerSupport {
 public:
  /// Throws InvalidArgument if the backend has no such option, or it has another type.
  explicit LayerSupport(std::string backend, std::span<const Setting> options = {});

  const std::string& id() const { return id_; }
  bool is_available() const { return backend_ != nullptr; }
  /// Why the backend is not available; empty if it is.
  const std::string& reason() const { return reason_; }
  Capabilities capabilities() const;
  /// How many files the backend needs in order to cache a compiled model.
  int cache_files() const;

  /// A yes may need `Support::adaptation`, which the planner then makes.
  /// `outputs` may be left out, or given to state their quantisation. Throws InvalidModel if the
  /// layer breaks its own definition, since no backend could take it.
  Support check(const Layer& layer, const InputInfos& inputs,
                const std::vector<TensorInfo>& outputs = {}) const;
  Support check(const Operation& operation) const;

 private:
  std::string id_;
  std::string reason_;
  std::shared_ptr<const Backend> backend_;
};

inline LayerSupport layer_support(std::string backend) { return LayerSupport(std::move(backend)); }

/// The answer of a list of backends.
struct Choice {
  /// The first that accepts.
  std::optional<std::string> backend;
  /// The answer of each one before it.
  std::vector<Support> refusals;
};

LAMINA_API Choice first_supporting(const std::vector<std::string>& backends, const Layer& layer,
                                   const InputInfos& inputs,
                                   const std::vector<TensorInfo>& outputs = {});

/// The registered backends, available or not.
LAMINA_API std::vector<std::string> backend_ids();
/// The options that a backend takes, at their defaults. Throws InvalidArgument on an unknown id.
LAMINA_API std::vector<Setting> default_options(std::string_view backend);

/// As in `settings.h`, by id. A backend that is not available has no capabilities or cache files.
LAMINA_API std::optional<SettingValue> get_capability(std::string_view backend,
                                                      std::string_view name);
LAMINA_API bool has_capability(std::string_view backend, std::string_view name);
LAMINA_API bool has_matching_capability(std::string_view backend, const Setting& wanted);
LAMINA_API int number_of_cache_files(std::string_view backend);

}  // namespace lamina
