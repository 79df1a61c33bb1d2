#pragma once

#include <cstddef>
#include <vector>

#include "diagnosis/page/drawing.h"

namespace lamina {

/// Puts each box in a cell, below all that it reads. Arrows that skip rows run down a *lane* in the
/// gap to the right of their source's column, and those from one box share it. So no arrow crosses
/// a box, and the time taken does not grow with the arrows' lengths, as Graphviz's does.
struct Grid {
  explicit Grid(const Drawing& drawing);

  struct Cell {
    size_t row = 0;
    size_t column = 0;
    size_t lane = 0;
  };

  /// By box.
  std::vector<Cell> cells;
  size_t rows = 0;
  /// By column: how many lanes its gap has.
  std::vector<size_t> lanes;
};

}  // namespace lamina
