#include "plan/input_pattern.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace lamina {

InputPattern::InputPattern(Arguments arguments, std::span<const std::optional<Dims>> expected) {
  // Two axes share a name if they agreed in what was expected, and do in what has come.
  std::map<std::tuple<int64_t, uint32_t, int64_t>, Tie> first_axes;
  for (size_t input = 0; input < arguments.size(); ++input) {
    const Shape& shape = arguments[input].info->shape;
    const bool is_expected =
        input < expected.size() && expected[input] && expected[input]->size() == shape.rank();
    Dims dims = is_expected ? *expected[input] : Dims(shape.begin(), shape.end());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] == shape[axis]) continue;
      const auto [entry, is_new] = first_axes.emplace(
          std::tuple(dims[axis].number_or_unknown(), dims[axis].name(), shape[axis]),
          Tie{0, 0, input, axis});
      const Tie tie{input, axis, entry->second.first_input, entry->second.first_axis};
      if (!is_new) ties_.push_back(tie);
      dims[axis] = Dim::named(
          static_cast<uint32_t>((tie.first_input * Shape::kMaxRank) + tie.first_axis + 1));
    }
    inputs_.push_back({arguments[input].info->with_shape(shape_of(dims)), {}, std::move(dims)});
  }
}

bool InputPattern::admits(Arguments arguments) const {
  const auto fits = [](const BoundInput& input, const Argument& argument) {
    return input.info.shape.is_compatible_with(argument.info->shape);
  };
  const auto holds = [&](const Tie& tie) {
    return arguments[tie.input].info->shape[tie.axis] ==
           arguments[tie.first_input].info->shape[tie.first_axis];
  };
  return is_akin(arguments) && std::ranges::equal(inputs_, arguments, fits) &&
         std::ranges::all_of(ties_, holds);
}

bool InputPattern::is_akin(Arguments arguments) const {
  return std::ranges::equal(
      inputs_, arguments, [](const BoundInput& input, const Argument& argument) {
        const TensorInfo& info = *argument.info;
        return input.info.type == info.type && input.info.shape.rank() == info.shape.rank() &&
               input.info.quantization == info.quantization;
      });
}

InputPattern InputPattern::widened(Arguments arguments) const {
  std::vector<std::optional<Dims>> expected;
  for (const BoundInput& input : inputs_) expected.emplace_back(input.dims);
  return {arguments, expected};
}

bool InputPattern::is_static() const {
  return std::ranges::all_of(inputs_, are_numbers, &BoundInput::dims);
}

}  // namespace lamina
