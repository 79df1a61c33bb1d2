#include <fmt/core.h>

#include "diagnosis/page/drawing.h"
#include "lamina/text.h"

namespace lamina {
namespace {

/// For a quoted label. Graphviz expands backslashes and HTML entities there.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : printable(text)) {
    if (character == '"' || character == '\\') result += '\\';
    result += character;
    if (character == '&') result += "amp;";
  }
  return result;
}

std::string dot_node(const Drawing& drawing, size_t index) {
  const Drawing::Box& box = drawing.boxes[index];
  if (index >= drawing.layers) {
    return fmt::format("  n{} [shape=ellipse fillcolor={} label=\"{}\"]\n", index, box.color,
                       escaped(box.name));
  }
  return fmt::format("  n{0} [id=layer{0} fillcolor=\"{1}\" label=\"{2}\\n{3}\"]\n", index,
                     box.color, escaped(box.title), escaped(box.name));
}

std::string dot_edge(const Drawing::Arrow& arrow) {
  const std::string edge = fmt::format("  n{} -> n{}", arrow.from, arrow.to);
  if (arrow.label.empty()) return edge + '\n';
  const std::string_view style =
      arrow.copies ? R"(color="#c2410c" fontcolor="#c2410c" penwidth=2.5)" : "style=dashed";
  return fmt::format("{} [class={} label=\" {}\" {}]\n", edge, arrow.copies ? "copy" : "shared",
                     arrow.label, style);
}

}  // namespace

std::string to_dot(const Diagnosis& diagnosis) {
  // The limits and the straight edges shorten the layout of a large graph.
  std::string text = fmt::format(R"(digraph model {{
  graph [bgcolor=transparent ranksep=0.25 nodesep=0.25 nslimit=4 mclimit=0.5 splines={}]
  node [shape=box style="filled,rounded" color="#52525b" fontname=Helvetica fontsize=11 height=0.4]
  edge [color="#71717a" arrowsize=0.6 fontname=Helvetica fontsize=10]
)",
                                 diagnosis.layers.size() > 2000 ? "line" : "true");
  const Drawing drawing(diagnosis);
  for (size_t index = 0; index < drawing.boxes.size(); ++index) text += dot_node(drawing, index);
  for (const Drawing::Arrow& arrow : drawing.arrows) text += dot_edge(arrow);
  return text + "}\n";
}

}  // namespace lamina
