#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "lamina/conformance.h"
#include "lamina/text.h"

namespace lamina {
namespace {

size_t total(const ConformanceReport& report, size_t ConformanceTally::* count) {
  size_t sum = 0;
  for (const ConformanceTally& tally : report.tallies) sum += tally.*count;
  return sum;
}

size_t case_count(const ConformanceReport& report) {
  return report.accepted() + report.refused() + report.failures.size();
}

std::string indented(std::string_view lines) {
  std::string text;
  while (!lines.empty()) {
    const size_t length = std::min(lines.find('\n'), lines.size());
    text += fmt::format("  {}\n", printable(lines.substr(0, length)));
    lines.remove_prefix(std::min(length + 1, lines.size()));
  }
  return text;
}

}  // namespace

size_t ConformanceReport::accepted() const { return total(*this, &ConformanceTally::accepted); }

size_t ConformanceReport::refused() const { return total(*this, &ConformanceTally::refused); }

std::string to_string(const ConformanceReport& report) {
  std::string text;
  for (const ConformanceFailure& failure : report.failures) {
    text += fmt::format("FAILED {} {}: {}\n{}  replay: {}\n\n", failure.layer, failure.case_id,
                        printable(failure.problem), indented(failure.description),
                        printable(failure.replay));
  }
  return text + fmt::format("{}, seed {}: {} cases, {} accepted, {} refused, {} failed",
                            printable(report.backend), report.seed, case_count(report),
                            report.accepted(), report.refused(), report.failures.size());
}

std::string to_json(const ConformanceReport& report) {
  using Json = nlohmann::json;
  Json json{{"backend", report.backend},   {"seed", report.seed},
            {"cases", case_count(report)}, {"accepted", report.accepted()},
            {"refused", report.refused()}, {"failures", report.failures.size()},
            {"layers", Json::object()},    {"chains", Json::object()},
            {"types", Json::object()},     {"failed", Json::array()}};
  for (const ConformanceTally& tally : report.tallies) {
    Json& counts = json[tally.is_chain ? "chains" : "layers"];
    counts[tally.layer] = counts.value(tally.layer, size_t{0}) + tally.accepted;
    if (tally.accepted > 0) json["types"][tally.layer][tally.type] = tally.accepted;
  }
  for (const ConformanceFailure& failure : report.failures) {
    json["failed"].push_back({{"layer", failure.layer},
                              {"case", failure.case_id},
                              {"problem", failure.problem},
                              {"description", failure.description},
                              {"replay", failure.replay}});
  }
  return json.dump(2, ' ', true, Json::error_handler_t::replace);
}

}  // namespace lamina
