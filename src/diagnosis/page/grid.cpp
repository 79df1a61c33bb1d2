#include "diagnosis/page/grid.h"

#include <algorithm>
#include <tuple>

namespace lamina {
namespace {

struct Neighbours {
  std::vector<size_t> sources;
  std::vector<size_t> readers;
};

/// Each box goes as high as it can. Then side branches move down to what reads them.
void assign_rows(Grid& grid, const Drawing& drawing, const std::vector<Neighbours>& links) {
  std::vector<Grid::Cell>& cells = grid.cells;
  for (const Drawing::Arrow& arrow : drawing.arrows)
    cells[arrow.to].row = std::max(cells[arrow.to].row, cells[arrow.from].row + 1);
  const auto row_of = [&](size_t box) { return cells[box].row; };
  for (size_t index = 0; index < cells.size(); ++index) {
    const size_t box = index < drawing.layers ? drawing.layers - 1 - index : index;
    if (links[box].sources.size() <= 1 && !links[box].readers.empty())
      cells[box].row = row_of(std::ranges::min(links[box].readers, {}, row_of)) - 1;
    grid.rows = std::max(grid.rows, cells[box].row + 1);
  }
}

/// Each box goes under its leftmost source, or else to the next free column. Those that go on from
/// the row above choose first.
void assign_columns(Grid& grid, std::vector<size_t>& row, const std::vector<Neighbours>& links) {
  const auto column_of = [&](size_t box) { return grid.cells[box].column; };
  for (const size_t box : row) {
    const std::vector<size_t>& sources = links[box].sources;
    if (!sources.empty())
      grid.cells[box].column = column_of(std::ranges::min(sources, {}, column_of));
  }
  std::ranges::sort(row, {}, [&](size_t box) {
    const auto is_just_above = [&](size_t source) {
      return grid.cells[source].row + 1 == grid.cells[box].row;
    };
    return std::tuple(std::ranges::none_of(links[box].sources, is_just_above), column_of(box), box);
  });
  size_t next = 0;
  for (const size_t box : row) {
    grid.cells[box].column = std::max(column_of(box), next);
    next = column_of(box) + 1;
  }
}

}  // namespace

Grid::Grid(const Drawing& drawing) : cells(drawing.boxes.size()) {
  std::vector<Neighbours> links(cells.size());
  for (const Drawing::Arrow& arrow : drawing.arrows) {
    links[arrow.from].readers.push_back(arrow.to);
    links[arrow.to].sources.push_back(arrow.from);
  }
  assign_rows(*this, drawing, links);
  std::vector<std::vector<size_t>> by_row(rows);
  for (size_t box = 0; box < cells.size(); ++box) by_row[cells[box].row].push_back(box);

  // By column and lane: the row in which it is free again.
  std::vector<std::vector<size_t>> ends;
  for (std::vector<size_t>& row : by_row) {
    assign_columns(*this, row, links);
    for (const size_t box : row) {
      Cell& cell = cells[box];
      ends.resize(std::max(ends.size(), cell.column + 1));
      size_t last = 0;
      for (const size_t reader : links[box].readers) last = std::max(last, cells[reader].row);
      if (last <= cell.row + 1) continue;
      std::vector<size_t>& gap = ends[cell.column];
      const auto free = std::ranges::find_if(gap, [&](size_t end) { return end <= cell.row; });
      cell.lane = static_cast<size_t>(free - gap.begin());
      gap.resize(std::max(gap.size(), cell.lane + 1));
      gap[cell.lane] = last;
    }
  }
  for (const std::vector<size_t>& gap : ends) lanes.push_back(gap.size());
}

}  // namespace lamina
