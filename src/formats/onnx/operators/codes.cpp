#include "onnx/operators/codes.h"

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"

namespace lamina::onnx {

std::string described(Value x) {
  const std::string& name = x.graph().name(x.id());
  const std::string info = to_string(x.info());
  return name.empty() ? info : fmt::format("{} ({})", quote(name), info);
}

void require_elements(Value x, std::string_view role, int64_t count) {
  if (x.is_present() && x.elements() != count)
    invalid("{} is {}; {} elements are expected", role, described(x), count);
}

void require_extents(Value x, std::string_view role, const Integers& shape) {
  if (x.is_present() && x.shape() != shape)
    invalid("{} is {}; shape {} is expected", role, described(x), to_string(shape));
}

Integers shape_of_blocks(Integers shape, int32_t axis, int64_t block) {
  shape[axis] = divide_rounding_up(shape[axis], block);
  return shape;
}

}  // namespace lamina::onnx
