#include "flag_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "lamina/backend/plugin.h"
#include "lamina/error.h"
#include "lamina/limit_names.h"
#include "lamina/support.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// "500", "2M", "1.5GiB".
size_t parse_amount(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"kB", 1e3},
      {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},    {"k", 1e3},      {"M", 1e6},
      {"G", 1e9},      {"T", 1e12},     {"", 1}};
  const auto& [unit, factor] =
      *std::ranges::find_if(kUnits, [&](const auto& entry) { return text.ends_with(entry.first); });
  const double amount =
      factor * read_number<double>(text.substr(0, text.size() - unit.size())).value_or(-1);
  if (!(amount >= 0 && amount < 0x1p64)) refuse_text(text, "an amount such as 500, 2M or 1.5GiB");
  return static_cast<size_t>(amount);
}

}  // namespace

double parse_seconds(std::string_view text) {
  // A clock's count of nanoseconds overflows not far above this.
  constexpr double kLongest = 1e9;
  const std::optional<double> value = read_number<double>(text);
  if (!value || !(*value > 0)) refuse_text(text, "a number of seconds above 0");
  return std::min(*value, kLongest);
}

std::vector<double> parse_numbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string& piece : split(text, ',')) numbers.push_back(parse_number(trim(piece)));
  return numbers;
}

InputShape parse_input_shape(std::string_view text) {
  constexpr std::string_view kForm = "an input's name and up to 8 extents, as in ids=1x128";
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) refuse_text(text, kForm);
  InputShape given{std::string(text.substr(0, equals)), {}};
  if (equals + 1 == text.size()) return given;
  for (const std::string& piece : split(text.substr(equals + 1), 'x')) {
    const std::optional<int64_t> extent = piece == "?" ? kUnknown : read_number<int64_t>(piece);
    if (!extent || *extent < kUnknown || given.shape.rank() == Shape::kMaxRank)
      refuse_text(text, kForm);
    given.shape.push_back(*extent);
  }
  return given;
}

Pin parse_pin(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) {
    refuse_text(text, "a layer's name or type and a backend, as in Softmax=CpuRef");
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

Setting parse_setting(const std::string& backend, std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) refuse_text(text, "NAME=VALUE");
  return lamina::parse_setting(backend, text.substr(0, equals), text.substr(equals + 1));
}

void set_limit(InputLimits& limits, std::string_view text) {
  std::vector<std::pair<std::string, size_t*>> by_name;
  for (const auto& [name, member] : kLimitNames) by_name.emplace_back(name, &(limits.*member));
  by_name.emplace_back("image_pixels", &limits.image_pixels);
  std::vector<std::string> names;
  for (const auto& [name, limit] : by_name) {
    if (text.starts_with(name + '=')) {
      *limit = parse_amount(text.substr(name.size() + 1));
      return;
    }
    names.push_back(name);
  }
  refuse_text(text, "NAME=N, where NAME is one of " + join(names));
}

Flag path_flag(std::string names, std::string value, std::string help,
               std::optional<std::string>& path) {
  return {std::move(names), std::move(value), std::move(help), [&path](const std::string& text) {
            if (text.empty()) throw InvalidArgument("the name is empty");
            path = text;
          }};
}

Flag plugin_flag() {
  return {"--plugin", "FILE", "Load a backend from a shared library; repeat for each",
          [](const std::string& path) { load_plugin(path); }};
}

Flag json_flag(bool& json) {
  return {"--json", "", "Print JSON", [&json](const std::string&) { json = true; }};
}

Flag backends_flag(std::vector<std::string>& backends, std::string help) {
  return {"--backends", "A,B", std::move(help),
          [&backends](const std::string& text) { backends = parse_backends(text); }};
}

Flag option_flag(std::vector<BackendOptions>& options) {
  return {"--option", "BACKEND.NAME=VALUE", "Set a backend's option; 'lamina backends' lists them",
          [&options](const std::string& text) {
            const size_t dot = text.find('.');
            const size_t equals = text.find('=');
            if (equals == std::string::npos || dot > equals)
              refuse_text(text, "BACKEND.NAME=VALUE");
            const std::string backend = text.substr(0, dot);
            options.push_back({backend, {parse_setting(backend, text.substr(dot + 1))}});
          }};
}

}  // namespace lamina::cli
