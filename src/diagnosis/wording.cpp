#include "diagnosis/wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/strings.h"
#include "lamina/backend/backend.h"
#include "lamina/units.h"

namespace lamina {
namespace {

constexpr size_t kMostCauses = 8;
constexpr size_t kMostNames = 3;
constexpr size_t kMostViolations = 20;

std::string line(size_t indent, std::string_view text) {
  return fmt::format("{:{}}{}\n", "", indent, printable(text));
}

std::string more(size_t count, std::string_view noun) {
  return line(2, fmt::format("and {} more {}", count, noun));
}

std::string list_names(const Cause& cause, const Report& report, bool all) {
  const size_t shown = all ? cause.layers.size() : std::min(cause.layers.size(), kMostNames);
  std::vector<std::string> names;
  for (const size_t index : std::span(cause.layers).first(shown))
    names.push_back(quote(report.layers[index].name));
  const size_t rest = cause.layers.size() - shown;
  return join(names) + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::string list_causes(const Diagnosis& diagnosis, bool all) {
  std::string text;
  size_t rank = 0;
  for (const Cause& cause : diagnosis.causes) {
    text += '\n';
    if (rank >= kMostCauses && !all && !cause.blocks)
      return text + more(diagnosis.causes.size() - rank, "causes");
    text += line(2, fmt::format("{}. {}: {}", ++rank, describe_cause(cause, diagnosis),
                                describe_cost(cause, diagnosis)));
    for (const std::string& reason : cause.reasons) text += line(5, "why: " + reason);
    for (const std::string& fix : cause.fixes) text += line(5, "fix: " + fix);
    text += line(5, "at:  " + list_names(cause, diagnosis.report, all));
  }
  return text;
}

std::string list_violations(std::span<const std::string> violations, bool all) {
  if (violations.empty()) return {};
  const size_t shown = all ? violations.size() : std::min(violations.size(), kMostViolations);
  std::string text = "\n";
  for (const std::string& violation : violations.first(shown)) text += line(2, violation);
  return shown < violations.size() ? text + more(violations.size() - shown, "violations") : text;
}

}  // namespace

std::string backend_name(const Share& share) {
  return share.backend.empty() ? std::string(kNobody) : share.backend;
}

std::string describe_rounding(const std::string& backend, const Report& report) {
  const auto found = std::ranges::find(report.backends, backend, &Backend::id);
  switch (found != report.backends.end() ? rounding_of((*found)->capabilities()) : Rounding{}) {
    case Rounding::FixedPointOnce:
      return "rounds quantised products once in fixed point, and other layers to within a step";
    case Rounding::FixedPointTwice:
      return "rounds quantised products twice in fixed point, and other layers to within a step";
    case Rounding::WithinOneStep:
      return "rounds each quantised layer to within a step";
    case Rounding::Lamina:
      break;
  }
  return {};
}

std::string describe_cost(const LayerGroup& group, const Diagnosis& diagnosis) {
  const LayerGroup& total = diagnosis.total;
  std::string text = fmt::format("{} ({})", plural(group.layers.size(), "layer"),
                                 format_share(static_cast<double>(group.layers.size()),
                                              static_cast<double>(total.layers.size())));
  if (group.macs > 0) {
    text += fmt::format(", {} multiply-adds ({})", format_count(group.macs),
                        format_share(group.macs, total.macs));
  }
  if (diagnosis.measured) {
    text += fmt::format(", {} ({})", format_seconds(group.seconds),
                        format_share(group.seconds, total.seconds));
  }
  return text;
}

std::string describe_memory(const Diagnosis& diagnosis) {
  const Report& report = diagnosis.report;
  const std::string weights = format_bytes(report.weight_bytes) + " of weights";
  if (!report.is_placed()) return weights;
  return fmt::format("{}, {} of working memory, {} copied at boundaries", weights,
                     format_bytes(report.arena_bytes), format_bytes(diagnosis.copied_bytes));
}

std::string describe_cause(const Cause& cause, const Diagnosis& diagnosis) {
  const std::vector<LayerReport>& layers = diagnosis.report.layers;
  const std::string& type = layers[cause.layers[0]].type;
  const bool alike =
      std::ranges::all_of(cause.layers, [&](size_t index) { return layers[index].type == type; });
  return fmt::format("{} refuses {}{}", cause.backend, alike ? type : "several types",
                     cause.blocks ? ", and nobody else takes it" : "");
}

std::string verdict(const Diagnosis& diagnosis) {
  const Report& report = diagnosis.report;
  const std::string layers = plural(report.layers.size(), "layer");
  if (!report.is_placed()) {
    const auto is_refused = [](const LayerReport& layer) { return !layer.backend; };
    return fmt::format("cannot run; no listed backend accepts {} of its {}",
                       std::ranges::count_if(report.layers, is_refused), layers);
  }
  return fmt::format(
      "{} in {}{}{}", layers, plural(report.partitions, "partition"),
      diagnosis.measured ? ", taking " + format_seconds(diagnosis.total.seconds) : "",
      report.violations.empty() ? "" : "; this breaks the requirements");
}

std::string summary(const Diagnosis& diagnosis, bool all) {
  size_t width = 0;
  for (const Share& share : diagnosis.shares) width = std::max(width, backend_name(share).size());
  std::string text;
  for (const Share& share : diagnosis.shares) {
    text += line(
        2, fmt::format("{:{}}  {}", backend_name(share), width, describe_cost(share, diagnosis)));
    if (const std::string rule = describe_rounding(share.backend, diagnosis.report); !rule.empty())
      text += line(width + 4, rule);
  }
  text += line(2, describe_memory(diagnosis));
  if (const std::string& reason = diagnosis.report.simplified_for_each_shape; !reason.empty())
    text += line(2, "simplified again for each shape, since " + reason);
  return text + list_violations(diagnosis.report.violations, all) + list_causes(diagnosis, all);
}

}  // namespace lamina
