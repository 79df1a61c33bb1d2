#include "lamina/shape.h"

#include <algorithm>

#include "core/checked.h"

namespace lamina {

Shape::Shape(std::initializer_list<int64_t> extents) : Shape(std::span(extents)) {}

Shape::Shape(std::span<const int64_t> extents) {
  if (extents.size() > kMaxRank) {
    invalid("rank {} is above the limit of {}", extents.size(), kMaxRank);
  }
  for (const int64_t extent : extents) push_back(extent);
}

void Shape::push_back(int64_t extent) {
  if (rank_ == kMaxRank) invalid("rank {} is above the limit of {}", kMaxRank + 1, kMaxRank);
  if (extent < kUnknown) invalid("extent {} is negative", extent);
  extents_[rank_++] = extent;
}

Shape Shape::unranked() {
  Shape shape;
  shape.ranked_ = false;
  return shape;
}

Shape Shape::unknown(size_t rank) {
  Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) shape.push_back(kUnknown);
  return shape;
}

bool Shape::is_static() const { return ranked_ && std::find(begin(), end(), kUnknown) == end(); }

int64_t Shape::elements(size_t first, size_t last) const {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  int64_t product = 1;
  bool empty = false;
  bool unknown = false;
  for (size_t axis = first; axis < last; ++axis) {
    const int64_t extent = extents_[axis];
    if (extent <= 0) [[unlikely]] {
      if (extent < kUnknown) invalid("extent {} is negative", extent);
      (extent == 0 ? empty : unknown) = true;
    } else if (__builtin_mul_overflow(product, extent, &product) || product > kMostElements) {
      invalid("shape {} has too many elements", to_string(*this));
    }
  }
  if (empty) return 0;
  return unknown ? kUnknown : product;
}

bool Shape::is_compatible_with(const Shape& other) const {
  if (!ranked_ || !other.ranked_) return true;
  return std::equal(begin(), end(), other.begin(), other.end(),
                    [](int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; });
}

std::string to_string(const Shape& shape) {
  if (!shape.is_ranked()) return "[...]";
  std::string text = "[";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent == kUnknown ? "?" : std::to_string(extent);
  }
  return text + "]";
}

}  // namespace lamina
