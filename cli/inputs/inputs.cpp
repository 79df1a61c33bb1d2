#include "inputs/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>

#include "files.h"
#include "inputs/from_array.h"
#include "inputs/image.h"
#include "lamina/backend/elements.h"
#include "lamina/error.h"
#include "text.h"

namespace lamina::cli {
namespace {

std::string list_inputs(std::span<const PortInfo> ports) {
  std::vector<std::string> names;
  for (const PortInfo& port : ports) names.push_back(quote(port.name));
  return plural(ports.size(), "input") + (names.empty() ? "" : ": " + join(names));
}

/// The input whose name and an equals sign start the argument. Names may hold equals signs too.
std::optional<size_t> named_input(std::span<const PortInfo> ports, const std::string& argument) {
  std::optional<size_t> best;
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::string& name = ports[index].name;
    if (!argument.starts_with(name + '=')) continue;
    if (!best || name.size() > ports[*best].name.size()) best = index;
  }
  return best;
}

std::vector<std::optional<std::string>> assign_files(std::span<const PortInfo> ports,
                                                     std::span<const std::string> arguments) {
  std::vector<std::optional<std::string>> files(ports.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    if (const std::optional<size_t> index = named_input(ports, argument)) {
      const std::string& name = ports[*index].name;
      if (files[*index]) throw InvalidArgument(fmt::format("input {} is given twice", quote(name)));
      files[*index] = argument.substr(name.size() + 1);
    } else if (argument.find('=') != std::string::npos && !exists(argument)) {
      throw InvalidArgument(fmt::format("{} is not a file, nor NAME=FILE for the model's {}",
                                        quote(argument), list_inputs(ports)));
    } else {
      unnamed.push_back(argument);
    }
  }
  for (const std::string& path : unnamed) {
    const auto free = std::ranges::find_if(files, [](const auto& file) { return !file; });
    if (free == files.end()) {
      throw InvalidArgument(fmt::format("{} is one file too many: the model takes {}", quote(path),
                                        list_inputs(ports)));
    }
    *free = path;
  }
  return files;
}

/// A .npy file, or something else that NumPy saves and that the reader has advice on.
bool is_from_numpy(std::string_view start) {
  return start.empty() || start.starts_with('\x93') || start.starts_with('\x80') ||
         start.starts_with("PK");
}

size_t random_input_bytes(const PortInfo& port, const Limits& limits) {
  if (!port.usual_shape.is_static()) {
    throw InvalidArgument(fmt::format(
        "the model does not give the shape of input {}; pass --shape or -i", quote(port.name)));
  }
  check_input_size(port, port.usual_shape, limits);
  return port.info.with_shape(port.usual_shape).bytes();
}

Input random_input(const PortInfo& port, std::mt19937_64& random) {
  const TensorInfo info = port.info.with_shape(port.usual_shape);
  // Wider integers are indices, masks or sizes, for which a random value would be out of range.
  const bool ones = !is_float(info.type) && !is_8_bit(info.type) && !info.is_quantized();
  Tensor tensor(info);
  const ElementWriter writer(info, tensor.data());
  for (size_t index = 0, count = info.elements(); index < count; ++index) {
    if (is_float(info.type)) {
      writer.set_real(index, (static_cast<double>(random()) * 0x1p-63) - 1);
    } else {
      writer.set_integer(index, ones ? 1 : static_cast<int64_t>(random()));
    }
  }
  return {tensor, ones ? "ones" : "random"};
}

}  // namespace

std::vector<Input> read_inputs(const Model& model, std::span<const std::string> arguments,
                               const Normalization& normalization, const InputLimits& limits,
                               const std::function<void(std::span<const Shape>)>& plan) {
  const std::span<const PortInfo> ports = model.inputs();
  const std::vector<std::optional<std::string>> files = assign_files(ports, arguments);
  std::vector<Input> inputs(ports.size());
  std::map<size_t, ImageForInput> images;
  std::vector<Shape> shapes;
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::optional<std::string>& file = files[index];
    if (!file) {
      shapes.push_back(ports[index].info.shape);
    } else if (const std::string start = read_start(*file, 4); is_image(start)) {
      images[index] = read_image_for(*file, ports[index], limits);
      shapes.push_back(images[index].shape);
    } else if (is_from_numpy(start)) {
      inputs[index] = input_from_array(*file, ports[index], limits);
      shapes.push_back(inputs[index].tensor.shape());
    } else {
      cannot_read(*file, fmt::format("input {} takes a .npy file or a JPEG, PNG or BMP image, and "
                                     "this is none of them",
                                     quote(ports[index].name)));
    }
  }
  if (images.empty() && !(normalization.mean.empty() && normalization.deviation.empty())) {
    throw InvalidArgument("--mean and --std apply to images, and no input is one");
  }
  if (!images.empty() && std::ranges::all_of(shapes, &Shape::is_static)) plan(shapes);
  for (auto& [index, image] : images) {
    inputs[index] = input_from_image(std::move(image), ports[index], normalization);
  }
  return inputs;
}

std::vector<std::string> input_files(const Model& model, std::span<const std::string> arguments) {
  std::vector<std::string> paths;
  for (const std::optional<std::string>& file : assign_files(model.inputs(), arguments)) {
    if (file) paths.push_back(*file);
  }
  return paths;
}

void require_all(const Model& model, std::span<const Input> inputs) {
  std::vector<std::string> missing;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const PortInfo& port = model.inputs()[index];
    if (!inputs[index].tensor) missing.push_back(quote(port.name) + ", " + to_string(port.info));
  }
  if (missing.empty()) return;
  throw InvalidArgument("no -i FILE is given for input " + join(missing, "; nor for "));
}

void plan_for_inputs(const Model& model, std::span<const Input> inputs, const Limits& limits) {
  size_t bytes = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].tensor) continue;
    const PortInfo& port = model.inputs()[index];
    bytes += random_input_bytes(port, limits);
    check_limit(fmt::format("with {}, the made-up inputs take {} bytes", quote(port.name), bytes),
                bytes, "memory_bytes", limits.memory_bytes);
  }
  model.explain(shapes_of(model, inputs));
}

void fill_at_random(const Model& model, std::span<Input> inputs, const Limits& limits) {
  const auto is_missing = [](const Input& input) { return !input.tensor; };
  if (std::ranges::none_of(inputs, is_missing)) return;
  plan_for_inputs(model, inputs, limits);
  std::mt19937_64 random(1);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].tensor) inputs[index] = random_input(model.inputs()[index], random);
  }
}

std::vector<Shape> shapes_of(const Model& model, std::span<const Input> inputs) {
  std::vector<Shape> shapes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& tensor = inputs[index].tensor;
    shapes.push_back(tensor ? tensor.shape() : model.inputs()[index].usual_shape);
  }
  return shapes;
}

std::vector<Tensor> tensors_of(std::span<const Input> inputs) {
  std::vector<Tensor> tensors;
  for (const Input& input : inputs) tensors.push_back(input.tensor);
  return tensors;
}

}  // namespace lamina::cli
