#include "metadata_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "table.h"
#include "text.h"

namespace lamina::cli {
namespace {

constexpr size_t kMostMetadataRows = 16;
constexpr size_t kLongestMetadataValue = 80;

std::string shortened(const std::string& value, bool all) {
  if (all || value.size() <= kLongestMetadataValue) return value;
  size_t end = kLongestMetadataValue;
  while (end > 0 && (value[end] & 0xC0) == 0x80) --end;  // Not within a character.
  return value.substr(0, end) + "...";
}

/// Some buffers, such as `min_runtime_version`, are text that is padded with zeros.
std::string text_or_size(const std::string& bytes) {
  const std::string text = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
  return !text.empty() && printable(text) == text ? text : format_bytes(bytes.size());
}

}  // namespace

std::string metadata_text(const Metadata& metadata, bool all) {
  std::vector<std::pair<std::string, std::string>> rows{
      {"description", metadata.description},
      {"producer", trim(metadata.producer + ' ' + metadata.producer_version)},
      {"domain", metadata.domain},
      {"version", metadata.version != 0 ? std::to_string(metadata.version) : ""},
      {"graph", metadata.graph_name},
      {"graph description", metadata.graph_description}};
  std::erase_if(rows, [](const auto& row) { return row.second.empty(); });
  for (const auto& [name, text] : metadata.properties) rows.emplace_back("property " + name, text);
  for (const auto& [name, bytes] : metadata.buffers)
    rows.emplace_back("buffer " + name, text_or_size(bytes));

  const size_t shown = all ? rows.size() : std::min(rows.size(), kMostMetadataRows);
  Table table("<<");
  // One long name would widen every row, so names are always cut.
  for (const auto& [name, value] : std::span(rows).first(shown))
    table.add_row({shortened(name, false), shortened(value, all)});
  if (shown < rows.size())
    table.add_note(fmt::format("and {} more, which --all lists", rows.size() - shown));
  return table.text();
}

Json metadata_json(const Metadata& metadata) {
  const std::vector<Json::Member> properties(metadata.properties.begin(),
                                             metadata.properties.end());
  std::vector<Json::Member> buffers;
  for (const auto& [name, bytes] : metadata.buffers) {
    const std::span values(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    buffers.emplace_back(name, fmt::format("{:02x}", fmt::join(values, "")));
  }
  return Json::object({{"format", metadata.format},
                       {"description", metadata.description},
                       {"producer", metadata.producer},
                       {"producer_version", metadata.producer_version},
                       {"domain", metadata.domain},
                       {"version", metadata.version},
                       {"graph_name", metadata.graph_name},
                       {"graph_description", metadata.graph_description},
                       {"properties", Json::object(properties)},
                       {"buffers", Json::object(buffers)}});
}

}  // namespace lamina::cli
