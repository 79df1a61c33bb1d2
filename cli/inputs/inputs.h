#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "inputs/from_image.h"
#include "inputs/input.h"
#include "lamina/model.h"

namespace lamina::cli {

/// One for each of the model's inputs, holding no tensor where no file is given. An argument is
/// NAME=FILE, or a FILE for the first input that is left. `plan` is given the shapes, if all are
/// known, before any image is stretched to them, so that it can refuse a huge one cheaply.
std::vector<Input> read_inputs(const Model& model, std::span<const std::string> arguments,
                               const Normalization& normalization, const InputLimits& limits,
                               const std::function<void(std::span<const Shape>)>& plan);

/// The files that those arguments name.
std::vector<std::string> input_files(const Model& model, std::span<const std::string> arguments);

/// Throws InvalidArgument, saying what the model takes, unless every input has a tensor.
void require_all(const Model& model, std::span<const Input> inputs);
/// Throws if the inputs that have no tensor cannot be made up, or if the model cannot be planned
/// for them. It makes none, so it is quick however large they are.
void plan_for_inputs(const Model& model, std::span<const Input> inputs, const Limits& limits);
/// Makes up the inputs that have no tensor, the same ones each time, after `plan_for_inputs`.
void fill_at_random(const Model& model, std::span<Input> inputs, const Limits& limits);

/// The shapes to plan for: the usual one where an input has no tensor.
std::vector<Shape> shapes_of(const Model& model, std::span<const Input> inputs);
std::vector<Tensor> tensors_of(std::span<const Input> inputs);

}  // namespace lamina::cli
