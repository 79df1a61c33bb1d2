#include "common/host_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "lamina/backend/plugin.h"
#include "lamina/lamina.h"
#include "option_text/parse.h"

namespace lamina::hosts {
namespace {

using Text = const std::string&;

void load_backends(HostOptions& /*options*/, Text folder) {
  std::error_code error;
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".so") files.insert(entry.path());
  }
  if (error) refuse_text(folder, "a folder");
  for (const std::string& file : files) load_plugin(file);
}

void set_backends(HostOptions& options, Text text) {
  options.model.backends = parse_backends(text);
}

void set_threads(HostOptions& options, Text text) {
  options.model.threads = static_cast<int>(parse_integer(text, 0, 1024));
}

void set_severity(HostOptions& options, Text text) {
  static const std::vector<std::string> kLevels{"trace",   "debug", "info",
                                                "warning", "error", "fatal"};
  const auto level = std::ranges::find(kLevels, text);
  if (level == kLevels.end()) refuse_text(text, "one of " + join(kLevels));
  options.explain = level < std::ranges::find(kLevels, "warning");
}

/// As in Arm NN, it does nothing unless the backend is listed.
void set_if_listed(HostOptions& options, Text backend, Setting setting) {
  if (std::ranges::count(options.model.backends, backend) != 0)
    options.model.backend_options.push_back({backend, {std::move(setting)}});
}

/// For what Lamina always does, and for a permission that it does not need.
void check_switch(HostOptions& /*options*/, Text text) { parse_switch(text); }

struct OptionRow {
  std::string_view name;
  void (*apply)(HostOptions&, Text);
};

/// Applied in this order, so the backends are known before their options, and Lamina's own name for
/// an option wins over Arm NN's.
constexpr OptionRow kOptionRows[] = {
    {"dynamic-backends-path", load_backends},
    {"backends", set_backends},
    {"number-of-threads", set_threads},
    {"threads", set_threads},
    {"logging-severity", set_severity},
    {"explain", [](HostOptions& options, Text text) { options.explain = parse_switch(text); }},
    {"disable-tflite-runtime-fallback",
     [](HostOptions& options, Text text) { options.fallback = !parse_switch(text); }},
    {"fallback", [](HostOptions& options, Text text) { options.fallback = parse_switch(text); }},
    {"min-partition-work",
     [](HostOptions& options, Text text) {
       options.min_partition_work = static_cast<double>(parse_integer(text, 0, INT64_MAX));
     }},
    {"weight-cache", [](HostOptions& options, Text text) { options.model.weight_cache = text; }},
    {"enable-fast-math",
     [](HostOptions& options, Text text) {
       for (const char* backend : {"CpuAcc", "GpuAcc"})
         set_if_listed(options, backend, {"FastMathEnabled", parse_switch(text)});
     }},
    {"gpu-tuning-level",
     [](HostOptions& options, Text text) {
       set_if_listed(options, "GpuAcc", {"TuningEnabled", parse_integer(text, 0, 3) != 0});
     }},
    {"allow-expanded-dims", check_switch},
    {"infer-output-shape", check_switch},
    {"memory-import", check_switch},
    {"reduce-fp32-to-fp16", check_switch},
};

/// Null for a backend's option, and for an unknown one.
const OptionRow* find_row(std::string name) {
  std::ranges::replace(name, '_', '-');
  const OptionRow* row = std::ranges::find(kOptionRows, name, &OptionRow::name);
  return row != std::end(kOptionRows) ? row : nullptr;
}

void set_backend_option(HostOptions& options, Text name, Text text) {
  const size_t dot = name.find('.');
  if (dot == std::string::npos) {
    std::vector<std::string> known;
    for (const OptionRow& row : kOptionRows) known.emplace_back(row.name);
    throw InvalidArgument(fmt::format("it is unknown; there are {} and BACKEND.NAME", join(known)));
  }
  const std::string backend = name.substr(0, dot);
  if (std::ranges::count(options.model.backends, backend) == 0)
    refuse_text(backend, "one of the listed backends, " + join(options.model.backends));
  options.model.backend_options.push_back(
      {backend, {parse_setting(backend, name.substr(dot + 1), text)}});
}

}  // namespace

HostOptions parse_options(std::span<const TextOption> given, HostOptions defaults) {
  HostOptions options = std::move(defaults);
  const auto apply_those_of = [&](const OptionRow* row) {
    for (const auto& [name, text] : given) {
      if (find_row(name) != row) continue;
      try {
        row != nullptr ? row->apply(options, text) : set_backend_option(options, name, text);
      } catch (const Error& error) {
        throw InvalidArgument(fmt::format("option {}: {}", quote(name), error.what()));
      }
    }
  };
  for (const OptionRow& row : kOptionRows) apply_those_of(&row);
  apply_those_of(nullptr);
  // A backend checks its options' values when it starts, which should not wait for a model.
  for (const BackendOptions& each : options.model.backend_options)
    std::ignore = LayerSupport(each.backend, each.options);
  return options;
}

}  // namespace lamina::hosts
