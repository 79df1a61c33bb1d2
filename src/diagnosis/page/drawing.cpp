#include "diagnosis/page/drawing.h"

#include <fmt/core.h>

#include <array>
#include <map>

#include "lamina/text.h"
#include "lamina/units.h"

namespace lamina {
namespace {

/// Exporters put the telling part of a long name last.
std::string short_name(std::string_view name) {
  constexpr size_t kLongest = 32;
  if (name.size() <= kLongest) return std::string(name);
  name.remove_prefix(name.size() - kLongest);
  while (!name.empty() && (static_cast<unsigned char>(name[0]) & 0xC0U) == 0x80U)
    name.remove_prefix(1);
  return "..." + std::string(name);
}

Drawing::Arrow crossing(size_t from, size_t to, const BoundaryReport& boundary) {
  const bool copies = boundary.type == "MemCopy";
  return {from, to, (copies ? "copy " : "share ") + format_bytes(boundary.bytes), copies};
}

void add_edges(Drawing& drawing, const Report& report) {
  using Key = std::array<std::string_view, 4>;
  std::map<Key, const BoundaryReport*> boundaries;
  for (const BoundaryReport& boundary : report.boundaries)
    boundaries[{boundary.source, boundary.from, boundary.reader, boundary.to}] = &boundary;
  for (size_t index = 0; index < report.layers.size(); ++index) {
    const LayerReport& reader = report.layers[index];
    for (const size_t from : reader.sources) {
      const LayerReport& source = report.layers[from];
      const auto found =
          source.backend && reader.backend
              ? boundaries.find({source.name, *source.backend, reader.name, *reader.backend})
              : boundaries.end();
      drawing.arrows.push_back(found != boundaries.end() ? crossing(from, index, *found->second)
                                                         : Drawing::Arrow{from, index});
    }
  }
}

void add_ports(Drawing& drawing, const Report& report, bool are_inputs) {
  // An input goes to the first layer of a name, and an output comes from the last.
  std::map<std::string_view, size_t> named;
  for (size_t index = 0; index < report.layers.size(); ++index) {
    if (!are_inputs || !named.contains(report.layers[index].name))
      named[report.layers[index].name] = index;
  }
  for (const BoundaryReport& boundary : report.boundaries) {
    const bool enters = boundary.from == kRuntime;
    if (are_inputs ? !enters : enters || boundary.to != kRuntime) continue;
    const size_t port = drawing.boxes.size();
    drawing.boxes.push_back({"", short_name(enters ? boundary.source : boundary.reader), "white"});
    drawing.arrows.push_back(enters ? crossing(port, named[boundary.reader], boundary)
                                    : crossing(named[boundary.source], port, boundary));
  }
}

}  // namespace

Drawing::Drawing(const Diagnosis& diagnosis)
    : boxes(diagnosis.layers.size()), layers(boxes.size()) {
  for (const Share& share : diagnosis.shares) {
    for (const size_t index : share.layers) {
      const LayerReport& layer = diagnosis.report.layers[index];
      const std::string time =
          diagnosis.measured ? ", " + format_seconds(diagnosis.layers[index].seconds) : "";
      boxes[index] = {layer.type + time, short_name(layer.name), color_of(share, diagnosis)};
    }
  }
  add_ports(*this, diagnosis.report, true);
  add_edges(*this, diagnosis.report);
  add_ports(*this, diagnosis.report, false);
}

std::string_view color_of(const Share& share, const Diagnosis& diagnosis) {
  constexpr std::array<std::string_view, 4> kColors = {"#bfe3ff", "#ffd98a", "#c9ecc0", "#e3cdf7"};
  if (share.backend.empty()) return "#ff9d9d";
  if (share.backend == kRuntime) return "#e4e4e7";
  return kColors[static_cast<size_t>(&share - diagnosis.shares.data()) % kColors.size()];
}

std::string html_escaped(std::string_view text) {
  std::string result;
  for (const char character : printable(text)) {
    const bool special = std::string_view("<>&\"'").find(character) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{character}) : std::string(1, character);
  }
  return result;
}

}  // namespace lamina
