#include <fmt/core.h>

#include <algorithm>

#include "diagnosis/page/grid.h"
#include "lamina/text.h"

namespace lamina {
namespace {

// In pixels.
constexpr size_t kBoxHeight = 40;
constexpr size_t kRowPitch = 72;
constexpr size_t kMargin = 12;
constexpr size_t kLanePitch = 8;
constexpr size_t kLetterWidth = 7;
constexpr size_t kCorner = 8;
constexpr size_t kHeadLength = 6;

class Canvas {
 public:
  explicit Canvas(const Drawing& drawing)
      : drawing_(drawing), grid_(drawing), widths_(grid_.lanes.size()) {
    for (size_t box = 0; box < drawing.boxes.size(); ++box) {
      size_t& width = widths_[grid_.cells[box].column];
      width = std::max(width, width_of(box));
    }
    for (size_t column = 0; column < widths_.size(); ++column)
      lefts_.push_back(lane_at(column, grid_.lanes[column]) + kMargin);
  }

  std::string svg() const {
    // The last label of a crossing may reach past its column.
    const size_t width = lefts_.back() + (8 * kMargin);
    std::string text = fmt::format(
        R"(<svg width="{0}" height="{1}" viewBox="0 0 {0} {1}" xmlns="http://www.w3.org/2000/svg">
<marker id="head" markerUnits="userSpaceOnUse" markerWidth="8" markerHeight="{2}" refX="4"><path d="M0 0h8l-4 {2}z" fill="#71717a"/></marker>
)",
        width, (grid_.rows * kRowPitch) + kMargin, kHeadLength);
    for (const Drawing::Arrow& arrow : drawing_.arrows) text += draw(arrow);
    for (size_t box = 0; box < drawing_.boxes.size(); ++box) text += draw(box);
    return text + "</svg>\n";
  }

 private:
  size_t width_of(size_t box) const {
    const Drawing::Box& own = drawing_.boxes[box];
    const size_t letters = std::max(printable(own.title).size(), printable(own.name).size());
    return (2 * kMargin) + (2 * ((letters * kLetterWidth + 1) / 2));
  }
  size_t middle_of(size_t box) const {
    const size_t column = grid_.cells[box].column;
    return lefts_[column] + (widths_[column] / 2);
  }
  size_t top_of(size_t box) const { return kMargin + (grid_.cells[box].row * kRowPitch); }
  size_t lane_at(size_t column, size_t lane) const {
    return lefts_[column] + widths_[column] + ((lane + 1) * kLanePitch);
  }

  std::string draw(size_t box) const {
    const Drawing::Box& own = drawing_.boxes[box];
    const bool is_port = box >= drawing_.layers;
    const size_t corner = is_port ? kBoxHeight / 2 : kCorner;
    const size_t across = std::max(width_of(box), 2 * corner) - (2 * corner);
    const std::string outline = fmt::format(
        "M{1} {2}h{3}q{0} 0 {0} {0}v{4}q0 {0} -{0} {0}h-{3}q-{0} 0 -{0} -{0}v-{4}q0 -{0} {0} -{0}z",
        corner, middle_of(box) - (across / 2), top_of(box), across, kBoxHeight - (2 * corner));
    const auto line = [&](std::string_view words, size_t baseline) {
      return fmt::format(R"(<text x="{}" y="{}">{}</text>)", middle_of(box), top_of(box) + baseline,
                         html_escaped(words));
    };
    return fmt::format(
        "<g {}><path d=\"{}\" fill=\"{}\"/>{}</g>\n",
        is_port ? R"(class="port")" : fmt::format(R"(id="layer{}" class="node")", box), outline,
        own.color, is_port ? line(own.name, 24) : line(own.title, 17) + line(own.name, 32));
  }

  std::string draw(const Drawing::Arrow& arrow) const {
    size_t x = middle_of(arrow.from);
    size_t y = top_of(arrow.from) + kBoxHeight;
    std::string path = fmt::format("M{} {}", x, y);
    const auto curve_to = [&](size_t next_x, size_t next_y) {
      path += fmt::format("C{0} {1} {2} {1} {2} {3}", x, (y + next_y) / 2, next_x, next_y);
      x = next_x;
      y = next_y;
    };
    const Grid::Cell& source = grid_.cells[arrow.from];
    if (grid_.cells[arrow.to].row > source.row + 1) {
      curve_to(lane_at(source.column, source.lane), top_of(arrow.from) + kRowPitch);
      y = top_of(arrow.to) + kBoxHeight - kRowPitch;
      path += fmt::format("V{}", y);
    }
    const std::string label =
        arrow.label.empty() ? ""
                            : fmt::format(R"(<text x="{}" y="{}">{}</text>)",
                                          ((x + middle_of(arrow.to)) / 2) + 6, y + 16, arrow.label);
    curve_to(middle_of(arrow.to), top_of(arrow.to) - kHeadLength);
    const std::string_view crossing = arrow.copies ? " copy" : " shared";
    return fmt::format("<g class=\"edge{}\"><path d=\"{}\"/>{}</g>\n",
                       label.empty() ? "" : crossing, path, label);
  }

  const Drawing& drawing_;
  Grid grid_;
  /// By column.
  std::vector<size_t> widths_;
  std::vector<size_t> lefts_{kMargin};
};

}  // namespace

std::string to_svg(const Drawing& drawing) { return Canvas(drawing).svg(); }

}  // namespace lamina
