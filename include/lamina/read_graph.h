#pragma once

// The first half of `load`: a file's graph, before any backend has seen it.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "lamina/export.h"
#include "lamina/graph.h"
#include "lamina/options.h"

namespace lamina {

/// Reads a TFLite model from memory, which it does not need afterwards. A tensor whose
/// `external_buffer` is N has the bytes of `external[N - 1]`, and shares them if they have an
/// owner.
LAMINA_API Graph read_tflite_graph(std::span<const std::byte> bytes,
                                   std::span<const Tensor> external, const Options& options = {});

/// These take the arguments of `load`, and throw as it does.
LAMINA_API Graph read_graph(const std::string& path, const Options& options = {});
LAMINA_API Graph read_graph(std::span<const std::byte> bytes, const Options& options = {},
                            std::shared_ptr<const void> owner = nullptr);

/// The external data of an ONNX model, by `location`. Each is the whole of one tensor's bytes.
using ExternalConstants = std::map<std::string, ConstantData, std::less<>>;

/// Reads an ONNX model from memory, which it does not need afterwards. The graph shares the
/// `external` constants, and nothing reads their values until a plan wants them.
LAMINA_API Graph read_onnx_graph(std::span<const std::byte> bytes,
                                 const ExternalConstants& external, const Options& options = {});

}  // namespace lamina
