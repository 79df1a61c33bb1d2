#pragma once

#include <span>
#include <string>
#include <vector>

#include "inputs/from_image.h"
#include "inputs/input.h"
#include "lamina/model.h"

namespace lamina::cli {

/// One for each of the model's inputs, holding no tensor where no file is given. An argument is
/// NAME=FILE, or a FILE for the first input that is left.
std::vector<Input> read_inputs(const Model& model, std::span<const std::string> arguments,
                               const Normalization& normalization, const InputLimits& limits);

/// The files that those arguments name.
std::vector<std::string> input_files(const Model& model, std::span<const std::string> arguments);

/// Throws InvalidArgument, saying what the model takes, unless every input has a tensor.
void require_all(const Model& model, std::span<const Input> inputs);
/// Makes up the inputs that have no tensor, the same ones each time.
void fill_at_random(const Model& model, std::span<Input> inputs, const Limits& limits);

/// The shapes to plan for: the usual one where an input has no tensor.
std::vector<Shape> shapes_of(const Model& model, std::span<const Input> inputs);
std::vector<Tensor> tensors_of(std::span<const Input> inputs);

}  // namespace lamina::cli
