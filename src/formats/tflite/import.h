#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/file.h"
#include "lamina/graph.h"
#include "lamina/options.h"

namespace lamina::tflite {

/// Whether the bytes carry the TFLite file identifier.
bool recognizes(std::span<const std::byte> bytes);

/// The file's main graph, or the one that `options.signature` names. Throws InvalidModel on a
/// malformed file; an operator that is merely not understood becomes a `StandIn`. `external` is as
/// for `read_tflite_graph`.
Graph import_model(const SharedBytes& file, const Options& options,
                   std::span<const Tensor> external = {});

/// These two are for the members of `StoredModel`.
std::vector<std::string> signature_keys(const SharedBytes& file, const Limits& limits);
std::vector<Tensor> complete_state(const SharedBytes& file, const Options& options,
                                   std::span<const Tensor> used);

}  // namespace lamina::tflite
