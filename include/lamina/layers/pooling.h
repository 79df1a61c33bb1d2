#pragma once

#include <cstdint>
#include <vector>

#include "lamina/data_type.h"
#include "lamina/layer.h"
#include "lamina/layers/window.h"

namespace lamina {

LAMINA_ENUM(PoolingFunction, Max, Average,
            L2  // The root of the mean square.
)

/// Padding never supplies a value, and a window that lies wholly in it gives zero. To pool a whole
/// image of unknown size, use `Reduce`.
struct Pooling2d {
  PoolingFunction function = PoolingFunction::Max;
  Size2 window{1, 1};
  Size2 strides{1, 1};
  Size2 dilations{1, 1};
  Padding padding = Padding::Explicit;
  Size2 pad_before{};
  Size2 pad_after{};
  /// Whether a last, partial window counts.
  bool round_up = false;
  /// Whether padded cells count in the divisor. Cells past the padding never do.
  bool count_padding = false;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(Pooling2d, function, window, strides, dilations, padding, pad_before, pad_after,
               round_up, count_padding, layout)
};

struct Pooling3d {
  PoolingFunction function = PoolingFunction::Max;
  Size3 window{1, 1, 1};
  Size3 strides{1, 1, 1};
  Size3 dilations{1, 1, 1};
  Padding padding = Padding::Explicit;
  Size3 pad_before{};
  Size3 pad_after{};
  bool round_up = false;
  bool count_padding = false;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(Pooling3d, function, window, strides, dilations, padding, pad_before, pad_after,
               round_up, count_padding, layout)
};

/// How `ArgMaxPooling` numbers cells. It does not depend on the layout.
LAMINA_ENUM(CellNumbering,
            RowMajor,     // Through all of the input: by sample and channel and then row by row.
            ColumnMajor,  // The same but with the spatial axes reversed.
            InWindow      // Row by row within the window.
)

/// Where in each window the maximum is first found, or the first NaN; -1 if the window lies wholly
/// in padding. Each list has an entry for each of one to three spatial axes.
struct ArgMaxPooling {
  std::vector<int64_t> window{1, 1};
  std::vector<int64_t> strides{1, 1};
  std::vector<int64_t> dilations{1, 1};
  Padding padding = Padding::Explicit;
  std::vector<int64_t> pad_before{0, 0};
  std::vector<int64_t> pad_after{0, 0};
  bool round_up = false;
  CellNumbering numbering = CellNumbering::RowMajor;
  /// Int32 or int64.
  DataType index_type = DataType::Int64;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(ArgMaxPooling, window, strides, dilations, padding, pad_before, pad_after, round_up,
               numbering, index_type, layout)
};

/// Zeros of this shape, with each of the float `values` at the element that its entry of the int64
/// `indices` counts to, row by row. The last of several at one place stays.
struct MaxUnpooling {
  std::vector<int64_t> shape{};
  LAMINA_LAYER(MaxUnpooling, shape)
};

/// Adds windows back into the image that they would be cut from. The input is
/// [N, C * cells of a window, windows], and the output [N, C, image...]. Each list has an entry for
/// each spatial axis.
struct Col2Im {
  std::vector<int64_t> image{1, 1};
  std::vector<int64_t> window{1, 1};
  std::vector<int64_t> strides{1, 1};
  std::vector<int64_t> dilations{1, 1};
  std::vector<int64_t> pad_before{0, 0};
  std::vector<int64_t> pad_after{0, 0};
  LAMINA_LAYER(Col2Im, image, window, strides, dilations, pad_before, pad_after)
};

}  // namespace lamina
