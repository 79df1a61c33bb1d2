#include "graph/dims.h"

#include <algorithm>

#include "core/checked.h"

namespace lamina {

int64_t Dim::number() const {
  if (!is_number()) throw NeedsNumber();
  return number_;
}

bool are_numbers(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_number); }

std::vector<int64_t> numbers_of(const Dims& dims) {
  std::vector<int64_t> numbers(dims.size());
  std::ranges::transform(dims, numbers.begin(), &Dim::number);
  return numbers;
}

Shape shape_of(const Dims& dims) {
  Shape shape;
  for (const Dim dim : dims) shape.push_back(dim.number_or_unknown());
  return shape;
}

std::optional<Dim> quotient(Dims whole, const Dims& part) {
  int64_t divisor = 1;
  for (const Dim dim : part) {
    if (dim.is_number()) {
      divisor = checked_mul(divisor, dim.number());
    } else if (const auto found = std::ranges::find(whole, dim); found != whole.end()) {
      whole.erase(found);
    } else {
      return std::nullopt;
    }
  }
  int64_t dividend = 1;
  for (const Dim dim : whole) dividend = checked_mul(dividend, dim.is_number() ? dim.number() : 1);
  std::erase_if(whole, [](Dim dim) { return dim.is_number(); });
  if (divisor <= 0 || dividend % divisor != 0) return std::nullopt;
  if (whole.empty()) return dividend / divisor;
  return whole.size() == 1 && dividend == divisor ? std::optional(whole[0]) : std::nullopt;
}

}  // namespace lamina
