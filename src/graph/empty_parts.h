#pragma once

#include <cstdint>

#include "graph/value.h"

namespace lamina {

/// Like `concat`, but a part without elements may have any shape, as a decoder's first cache often
/// does.
Value concat_despite_empty(const Values& parts, int64_t axis);

}  // namespace lamina
