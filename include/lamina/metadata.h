#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lamina {

/// What a model's file says about itself. None of it affects a run, and whatever the file leaves
/// out is empty or 0. Texts are as stored, and so may hold any bytes; see `printable`.
struct Metadata {
  /// "onnx" or "tflite"; empty for a graph that was built by hand.
  std::string format{};
  /// ONNX's `doc_string`, or TFLite's `description`.
  std::string description{};
  /// ONNX's `producer_name`, `producer_version`, `domain` and `model_version`.
  std::string producer{};
  std::string producer_version{};
  std::string domain{};
  int64_t version = 0;
  /// Of ONNX's main graph, or of the TFLite subgraph that was loaded, which has only a name.
  std::string graph_name{};
  std::string graph_description{};
  /// ONNX's `metadata_props`, which are text. Here and below, the last entry of a name wins.
  std::map<std::string, std::string> properties{};
  /// TFLite's `metadata` buffers, which are bytes.
  std::map<std::string, std::string> buffers{};

  bool operator==(const Metadata&) const = default;
};

}  // namespace lamina
