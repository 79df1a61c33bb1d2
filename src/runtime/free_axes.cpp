#include "runtime/free_axes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/strings.h"
#include "lamina/text.h"

namespace lamina {
namespace {

std::string_view axis_name(const PortInfo& port, size_t axis) {
  return axis < port.axis_names.size() ? std::string_view(port.axis_names[axis])
                                       : std::string_view();
}

/// `extent` along each free axis that has no usual extent of its own, and is not the batch.
Shape trial_shape(const PortInfo& port, int64_t extent) {
  Shape shape = port.usual_shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (port.info.shape[axis] != kUnknown) continue;
    // A decoder's mask covers its cache and its tokens, and these agree only if the cache is empty.
    const std::string_view name = axis_name(port, axis);
    if (name.starts_with("past") && name.find('+') == std::string_view::npos) {
      shape[axis] = 0;
    } else if (shape[axis] == 1 && axis > 0 && !name.starts_with("batch")) {
      shape[axis] = extent;
    }
  }
  return shape;
}

}  // namespace

std::vector<std::optional<Dims>> input_dims(std::span<const PortInfo> inputs) {
  std::map<std::string_view, uint32_t> names;
  uint32_t count = 0;
  std::vector<std::optional<Dims>> all;
  for (const PortInfo& port : inputs) {
    Dims dims(port.info.shape.begin(), port.info.shape.end());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] != kUnknown) continue;
      const std::string_view name = axis_name(port, axis);
      dims[axis] = Dim::named(name.empty() ? ++count : names.emplace(name, ++count).first->second);
    }
    all.push_back(port.info.shape.is_ranked() ? std::optional(std::move(dims)) : std::nullopt);
  }
  return all;
}

std::vector<std::vector<Shape>> trial_shapes(std::span<const PortInfo> inputs) {
  const auto is_ranked = [](const PortInfo& port) { return port.info.shape.is_ranked(); };
  std::vector<std::vector<Shape>> trials;
  if (!std::ranges::all_of(inputs, is_ranked)) return trials;
  // A sentence, a token, and then signals that are long enough for a window.
  for (const int64_t extent : {32, 1, 512, 16384}) {
    std::vector<Shape> shapes;
    for (const PortInfo& port : inputs) shapes.push_back(trial_shape(port, extent));
    if (std::ranges::find(trials, shapes) == trials.end()) trials.push_back(std::move(shapes));
  }
  return trials;
}

std::string describe_free_axes(std::span<const PortInfo> inputs, std::span<const Shape> shapes,
                               std::optional<Dim> name) {
  constexpr size_t kMostShown = 8;
  const std::vector<std::optional<Dims>> dims = input_dims(inputs);
  std::vector<std::string> parts;
  for (size_t input = 0; input < inputs.size() && parts.size() < kMostShown; ++input) {
    const PortInfo& port = inputs[input];
    if (!dims[input] && !name)
      parts.push_back(fmt::format("input {} is {}", quote(port.name), to_string(shapes[input])));
    for (size_t axis = 0; dims[input] && axis < dims[input]->size(); ++axis) {
      const Dim dim = (*dims[input])[axis];
      if (dim.is_number() || (name && dim != name)) continue;
      const std::string_view label = axis_name(port, axis);
      parts.push_back(fmt::format("input {} has {} along axis {}{}", quote(port.name),
                                  shapes[input][axis], axis,
                                  label.empty() ? "" : " (" + quote(label) + ")"));
    }
  }
  return join(parts);
}

}  // namespace lamina
