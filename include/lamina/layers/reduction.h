#pragma once

#include <cstdint>
#include <vector>

#include "lamina/data_type.h"
#include "lamina/layer.h"

namespace lamina {

LAMINA_ENUM(ReduceOperation, Sum, Mean, Max, Min, Prod, Any, All)

/// Reducing nothing gives the operation's identity; a mean of nothing is NaN, or zero in integers.
struct Reduce {
  ReduceOperation operation = ReduceOperation::Sum;
  /// May repeat or be negative. None means all.
  std::vector<int64_t> axes{};
  bool keep_dims = false;
  LAMINA_LAYER(Reduce, operation, axes, keep_dims)
};

LAMINA_ENUM(Extreme, Max, Min)

/// The index of the extreme along `axis`, which is dropped.
struct ArgMinMax {
  Extreme function = Extreme::Max;
  int32_t axis = -1;
  DataType index_type = DataType::Int32;
  /// Whether the last of equal values wins instead of the first.
  bool last_index = false;
  LAMINA_LAYER(ArgMinMax, function, axis, index_type, last_index)
};

/// Gives the `k` most extreme values along `axis`, in order, and their indices. The first of equal
/// values comes first.
struct TopK {
  int64_t k = 1;
  int32_t axis = -1;
  Extreme function = Extreme::Max;
  DataType index_type = DataType::Int32;
  LAMINA_LAYER(TopK, k, axis, function, index_type)
};

struct CumSum {
  int32_t axis = 0;
  /// Whether each sum leaves out its own element.
  bool exclusive = false;
  bool reverse = false;
  LAMINA_LAYER(CumSum, axis, exclusive, reverse)
};

/// Running products, as `CumSum` gives running sums.
struct CumProd {
  int32_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  LAMINA_LAYER(CumProd, axis, exclusive, reverse)
};

/// Floats, and a vector of boundaries of their type, which must be in ascending order. Gives, as
/// int32, how many of the boundaries each value reaches. A NaN reaches none.
struct Bucketize {
  LAMINA_LAYER(Bucketize)
};

}  // namespace lamina
