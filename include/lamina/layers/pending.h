#pragma once
#include "lamina/layer.h"
namespace lamina {
struct CumProd {
  int32_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  LAMINA_LAYER(CumProd, axis, exclusive, reverse)
};
struct Bucketize {
  LAMINA_LAYER(Bucketize)
};
}  // namespace lamina
