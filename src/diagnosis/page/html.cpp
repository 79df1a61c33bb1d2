#include <fmt/core.h>

#include <algorithm>

#include "core/strings.h"
#include "diagnosis/page/assets.h"
#include "diagnosis/page/drawing.h"
#include "diagnosis/wording.h"
#include "lamina/error.h"
#include "lamina/units.h"

namespace lamina {
namespace {

constexpr size_t kMostLayers = 5000;
constexpr size_t kSlowestShown = 5;

std::string element(std::string_view tag, std::string_view text, std::string_view style = "") {
  return fmt::format("<{0} class=\"{1}\">{2}</{0}>\n", tag, style, html_escaped(text));
}

std::string paragraphs(std::span<const std::string> texts, std::string_view style) {
  std::string html;
  for (const std::string& text : texts) html += element("p", text, style);
  return html;
}

/// A click on it marks the layers in the graph.
std::string button(std::span<const size_t> layers, std::string_view content) {
  std::string indices;
  for (const size_t index : layers) indices += fmt::format("{} ", index);
  return fmt::format("<button data-layers=\"{}\">{}</button>\n", indices, content);
}

std::string shares(const Diagnosis& diagnosis) {
  std::string bar;
  std::string legend;
  for (const Share& share : diagnosis.shares) {
    const std::string_view color = color_of(share, diagnosis);
    const double size =
        diagnosis.measured ? share.seconds * 1e9 : static_cast<double>(share.layers.size());
    bar += fmt::format(R"(<span style="flex:{:.0f};background:{}"></span>)", size, color);
    legend += fmt::format(R"(<p><span class="key" style="background:{}"></span><b>{}</b> {}</p>)",
                          color, html_escaped(backend_name(share)),
                          html_escaped(describe_cost(share, diagnosis)));
    if (const std::string rule = describe_rounding(share.backend, diagnosis.report); !rule.empty())
      legend += element("p", rule, "quiet");
  }
  return "<div class=\"bar\">" + bar + "</div>\n" + legend;
}

std::string causes(const Diagnosis& diagnosis) {
  std::string html = diagnosis.causes.empty() ? "" : element("h2", "Refusals, costliest first");
  for (const Cause& cause : diagnosis.causes) {
    html +=
        button(cause.layers, element("h3", describe_cause(cause, diagnosis)) +
                                 element("p", describe_cost(cause, diagnosis), "quiet") +
                                 paragraphs(cause.reasons, "why") + paragraphs(cause.fixes, "fix"));
  }
  return html;
}

std::string slowest(const Diagnosis& diagnosis) {
  if (!diagnosis.measured) return {};
  std::vector<size_t> order = diagnosis.total.layers;
  const auto seconds = [&](size_t index) { return diagnosis.layers[index].seconds; };
  std::ranges::stable_sort(order, std::greater(), seconds);
  order.resize(std::min(order.size(), kSlowestShown));
  std::string html = element("h2", "Slowest layers");
  for (const size_t index : order) {
    html += button({&index, 1}, element("b", format_seconds(seconds(index))) +
                                    html_escaped(diagnosis.report.layers[index].name));
  }
  return html;
}

std::string detail(const Diagnosis& diagnosis, size_t index) {
  const LayerReport& layer = diagnosis.report.layers[index];
  std::vector<std::string> facts{layer.type + " on " +
                                 layer.backend.value_or(std::string(kNobody))};
  if (layer.macs > 0)
    facts.push_back(format_count(static_cast<double>(layer.macs)) + " multiply-adds");
  if (diagnosis.measured) facts.push_back(format_seconds(diagnosis.layers[index].seconds));
  std::string html = element("h3", layer.name) + element("p", join(facts));
  for (size_t turn = 0; turn < layer.refusals.size(); ++turn) {
    const Support& support = layer.refusals[turn];
    for (const Refusal& refusal : support.refusals)
      html += element("p", fmt::format("Not {}: {}", support.backend, refusal.text), "why");
    html += paragraphs(diagnosis.layers[index].fixes[turn], "fix");
  }
  std::vector<std::string> notes;
  if (!layer.note.empty()) notes.push_back(layer.note);
  if (!layer.absorbed.empty()) notes.push_back("Includes " + join(layer.absorbed));
  if (layer.workload) {
    const WorkloadReport& workload = diagnosis.report.workloads[*layer.workload];
    notes.push_back(fmt::format("Kernel {}{}", workload.kernel,
                                workload.type == layer.type ? "" : ", shared with other layers"));
  }
  if (layer.operation) notes.push_back(to_string(*layer.operation));
  return "<section hidden>" + html + paragraphs(notes, "quiet") + "</section>\n";
}

}  // namespace

std::string to_html(const Diagnosis& diagnosis, std::string_view title) {
  if (diagnosis.layers.size() > kMostLayers) {
    throw LimitExceeded(fmt::format("the plan has {} layers; a page can draw {}",
                                    diagnosis.layers.size(), kMostLayers));
  }
  const std::string overview =
      element("h1", title) + element("p", verdict(diagnosis)) + shares(diagnosis) +
      element("p", describe_memory(diagnosis), "quiet") +
      paragraphs(diagnosis.report.violations, "why") + causes(diagnosis) + slowest(diagnosis);
  std::string details;
  for (size_t index = 0; index < diagnosis.layers.size(); ++index)
    details += detail(diagnosis, index);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{}</title>
<style>{}</style>
<aside>{}</aside>
<main>
<nav><input id="search" type="search" placeholder="Search names, types, backends and reasons">
<span id="matches"></span><button id="next">Next</button>
<button id="out" aria-label="Zoom out">&minus;</button><button id="in" aria-label="Zoom in">+</button>
</nav>
<div id="graph">{}</div>
{}</main>
<script>{}</script>
</html>
)",
                     html_escaped(title), kPageStyle, overview, to_svg(Drawing(diagnosis)), details,
                     kPageScript);
}

}  // namespace lamina
