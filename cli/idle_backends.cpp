#include "idle_backends.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "lamina/backend/backend.h"
#include "lamina/support.h"
#include "text.h"

namespace lamina::cli {
namespace {

std::optional<std::string> why_unavailable(const std::string& id, const Options& options,
                                           const Report& report) {
  const auto is_it = [&](const auto& backend) { return backend->id() == id; };
  if (std::ranges::any_of(report.backends, is_it)) return std::nullopt;
  std::vector<Setting> settings;
  for (const BackendOptions& given : options.backend_options) {
    if (given.backend != id) continue;
    settings.insert(settings.end(), given.options.begin(), given.options.end());
  }
  const LayerSupport support(id, settings);
  return support.is_available() ? std::nullopt : std::optional(support.reason());
}

std::optional<std::string> first_refusal(const std::string& id, const Report& report) {
  for (const LayerReport& layer : report.layers) {
    const auto answer = std::ranges::find(layer.refusals, id, &Support::backend);
    if (answer == layer.refusals.end() || answer->supported()) continue;
    return fmt::format("it refused {} because {}; 'lamina explain' lists every reason",
                       quote(layer.name), answer->refusals[0].text);
  }
  return std::nullopt;
}

}  // namespace

std::vector<IdleBackend> idle_backends(std::span<const std::string> named, const Options& options,
                                       const Report& report) {
  std::set<std::string> busy;
  for (const LayerReport& layer : report.layers) {
    if (layer.backend && *layer.backend != kRuntime) busy.insert(*layer.backend);
  }
  std::set<std::string> seen = busy;
  std::vector<IdleBackend> idle;
  for (const std::string& id : named) {
    if (!seen.insert(id).second) continue;
    const bool is_fallback = id == "CpuRef" || (id == "CpuAcc" && !busy.contains("CpuRef"));
    if (const auto reason = why_unavailable(id, options, report)) {
      idle.push_back({id, *reason});
    } else if (const auto refusal = first_refusal(id, report)) {
      idle.push_back({id, fmt::format("{} took no layer: {}", id, *refusal)});
    } else if (!is_fallback && !busy.empty()) {
      idle.push_back({id, fmt::format("{} took no layer: the order of --backends, or a pin, sent "
                                      "them all to {}",
                                      id, join(std::vector(busy.begin(), busy.end()), " and "))});
    }
  }
  return idle;
}

}  // namespace lamina::cli
