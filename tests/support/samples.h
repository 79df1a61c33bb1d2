#pragma once

// Small models that between them take every path of the runtime.

#include <string>
#include <vector>

#include "lamina/session.h"

namespace lamina::test {

/// An int8 TFLite file of fixed shapes.
std::string tflite_path();
/// A float ONNX file: two convolutions on [1, 16, ?, 32], whose weights are transposed on demand.
std::span<const std::byte> onnx_bytes();

/// Adds its input to a running total, which it looks up in a table of squares.
Graph accumulator();
/// The elements of a float32 [4] that are not 0.
Graph non_zero_elements();
/// Takes a bool and x, and gives the sum of x, or else x as [2, 2].
Graph sum_or_square();
/// Doubles the length of x until it has `limit` elements, and stacks the sum at each turn.
Graph doubling_loop();

struct Sample {
  std::string name;
  Graph graph;
  /// The inputs of successive runs, which need different plans where the graph allows.
  std::vector<std::vector<Tensor>> runs;
};

std::vector<Sample> samples();

/// The stored bytes and the shapes of tensors, to compare.
std::string contents_of(std::span<const Tensor> tensors);
/// Those of each run's outputs, and then those of the state.
std::vector<std::string> results_of(const Sample& sample, Session& session);

}  // namespace lamina::test
