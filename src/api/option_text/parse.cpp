#include "option_text/parse.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "lamina/backend/backend.h"
#include "lamina/backend/plugin.h"
#include "lamina/error.h"
#include "lamina/support.h"
#include "lamina/text.h"

namespace lamina {
namespace {

SettingValue parse_like(const SettingValue& example, std::string_view text) {
  if (std::holds_alternative<bool>(example)) return parse_switch(text);
  if (std::holds_alternative<int32_t>(example))
    return static_cast<int32_t>(parse_integer(text, INT32_MIN, INT32_MAX));
  if (std::holds_alternative<uint32_t>(example))
    return static_cast<uint32_t>(parse_integer(text, 0, UINT32_MAX));
  if (std::holds_alternative<float>(example)) return static_cast<float>(parse_number(text));
  return std::string(text);
}

}  // namespace

void refuse_text(std::string_view text, std::string_view expected) {
  throw InvalidArgument(fmt::format("found {}, expected {}", quote(text), expected));
}

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  const std::optional<int64_t> value = read_number<int64_t>(text);
  if (!value || *value < least || *value > most)
    refuse_text(text, fmt::format("a whole number from {} to {}", least, most));
  return *value;
}

double parse_number(std::string_view text) {
  const std::optional<double> value = read_number<double>(text);
  if (!value || !std::isfinite(*value)) refuse_text(text, "a number");
  return *value;
}

bool parse_switch(std::string_view text) {
  if (text == "true" || text == "True" || text == "1") return true;
  if (text == "false" || text == "False" || text == "0") return false;
  refuse_text(text, "true or false");
}

std::string parse_backend(std::string_view text) {
  const std::vector<std::string> known = backend_ids();
  if (std::ranges::find(known, text) != known.end()) return std::string(text);
  std::string expected = "one of " + printable(join(known));
  for (const PluginFailure& failure : plugin_failures()) expected += "; " + failure.message;
  refuse_text(text, expected);
}

std::vector<std::string> parse_backends(std::string_view text) {
  std::vector<std::string> ids;
  std::istringstream list(std::string(text) + ',');
  for (std::string id; std::getline(list >> std::ws, id, ',');)
    ids.push_back(parse_backend(id.substr(0, id.find_last_not_of(" \t") + 1)));
  return ids;
}

Setting parse_setting(std::string_view backend, std::string_view name, std::string_view text) {
  std::vector<std::string> known;
  for (const Setting& option : default_options(backend)) {
    if (option.name == name) return {option.name, parse_like(option.value, text)};
    known.push_back(option.name);
  }
  throw InvalidArgument(fmt::format("{} has no option {}; it has {}", backend, quote(name),
                                    known.empty() ? "none" : join(known)));
}

}  // namespace lamina
