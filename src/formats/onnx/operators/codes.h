// What the translators of quantised operators share.
#pragma once

#include <string>
#include <string_view>

#include "graph/value.h"

namespace lamina::onnx {

/// "'weights' (int8 [4, 8])", or without the name if it has none.
std::string described(Value x);

// These pass if `x` is absent. Otherwise they throw InvalidModel, naming it and its `role`.
void require_elements(Value x, std::string_view role, int64_t count);
void require_extents(Value x, std::string_view role, const Integers& shape);

/// `shape` with one entry for each block along `axis`.
Integers shape_of_blocks(Integers shape, int32_t axis, int64_t block);

/// MatMulInteger's sums. The zero points may be absent.
Value integer_product(Value a, Value b, Value a_zero, Value b_zero);

}  // namespace lamina::onnx
