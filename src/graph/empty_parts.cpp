#include "graph/empty_parts.h"

#include <algorithm>

#include "graph/dim_names.h"

namespace lamina {
namespace {

bool has_no_elements(Value x) { return x.info().shape.elements() == 0; }

/// The extents of `x` that must match those of the other parts.
Dims dims_across(Value x, size_t axis) {
  Dims dims = x.dims();
  if (axis < dims.size()) dims[axis] = 0;
  return dims;
}

/// A part whose length is free may turn out to be empty, and not to fit. A `Concat` layer would
/// then fail, so it is only right where that shape can be planned again from the start.
void assume_that_parts_fit(const Values& parts, size_t axis) {
  DimNames* const names = DimNames::of(parts[0].graph());
  const auto has_free_length = [&](Value x) {
    return axis < x.dims().size() && (!x.dims()[axis].is_number() || x.dims()[axis] == 0);
  };
  if (names == nullptr || std::ranges::none_of(parts, has_free_length)) return;
  Dims output = parts[0].dims();
  bool is_proven = true;
  for (const Value part : parts) {
    const Dims dims = part.dims();
    for (size_t each = 0; each < std::min(dims.size(), output.size()); ++each) {
      if (each == axis || dims[each] == output[each]) continue;
      output[each] = names->fresh();
      is_proven = false;
    }
  }
  const auto is_static = [](Value x) { return x.info().shape.is_static(); };
  if (is_proven || std::ranges::all_of(parts, is_static)) return;
  output[axis] = names->fresh();
  if (!names->may_assume()) throw NeedsNumber({{parts[0].type(), output}});
  names->assume();
}

}  // namespace

Value concat_despite_empty(const Values& parts, int64_t axis) {
  const auto model = std::ranges::find_if_not(parts, has_no_elements);
  if (model == parts.end()) return concat(parts, axis);
  const auto along = static_cast<size_t>(model->axis(axis));
  const Dims wanted = dims_across(*model, along);
  const auto may_be_equal = [](Dim a, Dim b) { return a == b || !a.is_number() || !b.is_number(); };
  Values kept = parts;
  std::erase_if(kept, [&](Value x) {
    return has_no_elements(x) && !std::ranges::equal(dims_across(x, along), wanted, may_be_equal);
  });
  assume_that_parts_fit(kept, along);
  return concat(kept, axis);
}

}  // namespace lamina
