#pragma once

#include "core/file.h"
#include "lamina/graph.h"
#include "lamina/options.h"
#include "onnx/reader/external_files.h"

namespace lamina::onnx {

/// Turns an ONNX model into a graph, of which only large constants refer to the file. ONNX has no
/// magic number, so this also reports files of no known format.
Graph import_model(const SharedBytes& file, const Options& options, ExternalFiles& external);

}  // namespace lamina::onnx
