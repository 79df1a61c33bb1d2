#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "tflite/import.h"
#include "tflite/reader/source.h"

namespace lamina::tflite {
namespace {

constexpr uint32_t kVersion = 3;

int32_t checked_tensor(int64_t index, const FileGraph& graph, std::string_view role) {
  if (index < 0 || index >= std::ssize(graph.tensors)) {
    invalid("{} is tensor {}, but the graph has {}", role, index, graph.tensors.size());
  }
  return static_cast<int32_t>(index);
}

std::vector<int32_t> checked_tensors(std::vector<int32_t> indices, const FileGraph& graph,
                                     std::string_view role, bool optional = false) {
  for (const int32_t index : indices) {
    if (!optional || index != kNoTensor) checked_tensor(index, graph, role);
  }
  return indices;
}

FileOperator read_code(Source& source, uint32_t index) {
  const auto* codes = source.model().operator_codes();
  const size_t count = codes != nullptr ? codes->size() : 0;
  if (index >= count) invalid("it has operator code {}, but the file has {}", index, count);
  const schema::OperatorCode& code = *codes->Get(index);
  // Old files have only the one-byte field, and new ones fill it only as far as it goes.
  const auto builtin = std::max(
      code.builtin_code(), static_cast<schema::BuiltinOperator>(code.deprecated_builtin_code()));
  if (builtin == schema::BuiltinOperator::CUSTOM) return {source.copy(code.custom_code()), true};
  const std::string name = schema::EnumNameBuiltinOperator(builtin);
  return {name.empty() ? fmt::format("builtin {}", static_cast<int>(builtin)) : name};
}

FileOperator read_operator(Source& source, const schema::Operator& stored, const FileGraph& graph) {
  FileOperator op = read_code(source, stored.opcode_index());
  op.inputs = checked_tensors(source.copy(stored.inputs()), graph, "an input", true);
  op.outputs = checked_tensors(source.copy(stored.outputs()), graph, "an output");
  op.intermediates = checked_tensors(source.copy(stored.intermediates()), graph, "an intermediate");
  op.options = read_options(source, stored);
  op.custom_options =
      source.copy(source.bytes(stored.custom_options(), stored.large_custom_options_offset(),
                               stored.large_custom_options_size()));
  return op;
}

FileGraph read_graph(Source& source, const schema::SubGraph& stored, const Limits& limits) {
  FileGraph graph;
  graph.name = source.copy(stored.name());
  const std::vector<const schema::Tensor*> tensors = tables(stored.tensors());
  graph.tensors.reserve(tensors.size());
  for (const schema::Tensor* tensor : tensors) {
    std::string name = source.copy(tensor->name());
    if (name.empty()) name = fmt::format("tensor_{}", graph.tensors.size());
    try {
      graph.tensors.push_back(read_tensor(source, *tensor, limits));
    } catch (const Error&) {
      rethrow_with_context("tensor " + quote(name));
    }
    graph.tensors.back().name = std::move(name);
  }
  graph.inputs = checked_tensors(source.copy(stored.inputs()), graph, "an input of the graph");
  graph.outputs = checked_tensors(source.copy(stored.outputs()), graph, "an output of the graph");
  for (const schema::Operator* op : tables(stored.operators())) {
    try {
      graph.operators.push_back(read_operator(source, *op, graph));
    } catch (const Error&) {
      rethrow_with_context(fmt::format("operator {}", graph.operators.size()));
    }
  }
  return graph;
}

Signature read_signature(Source& source, const schema::SignatureDef& stored,
                         const std::vector<FileGraph>& graphs) {
  Signature signature{source.copy(stored.signature_key()), stored.subgraph_index()};
  if (signature.graph >= graphs.size()) {
    invalid("signature {} names subgraph {}, but the file has {}", quote(signature.key),
            signature.graph, graphs.size());
  }
  const std::string role = "a port of signature " + quote(signature.key);
  const auto read_ports = [&](const auto* ports) {
    std::vector<NamedTensor> named;
    for (const schema::TensorMap* port : tables(ports)) {
      named.push_back({source.copy(port->name()),
                       checked_tensor(port->tensor_index(), graphs[signature.graph], role)});
    }
    return named;
  };
  signature.inputs = read_ports(stored.inputs());
  signature.outputs = read_ports(stored.outputs());
  return signature;
}

Metadata read_metadata(Source& source) {
  const schema::Model& stored = source.model();
  Metadata metadata{.format = "tflite", .description = source.copy(stored.description())};
  const auto* buffers = stored.buffers();
  for (const schema::Metadata* entry : tables(stored.metadata())) {
    // LiteRT runs a file with such an entry, which an editor that drops buffers leaves behind.
    if (buffers == nullptr || entry->buffer() >= buffers->size()) continue;
    const std::string name = source.copy(entry->name());
    const schema::Buffer& buffer = *buffers->Get(entry->buffer());
    try {
      metadata.buffers[name] =
          source.copy(source.bytes(buffer.data(), buffer.offset(), buffer.size()));
    } catch (const Error&) {
      rethrow_with_context("metadata " + quote(name));
    }
  }
  return metadata;
}

}  // namespace

bool recognizes(std::span<const std::byte> bytes) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         schema::ModelBufferHasIdentifier(bytes.data());
}

ModelFile read_model(const SharedBytes& file, const Limits& limits,
                     std::span<const Tensor> external) {
  Source source(file, external);
  const schema::Model& stored = source.model();
  if (stored.version() != kVersion) {
    invalid("the TFLite file has version {}; {} is expected", stored.version(), kVersion);
  }
  ModelFile model;
  for (const schema::SubGraph* graph : tables(stored.subgraphs())) {
    try {
      model.graphs.push_back(read_graph(source, *graph, limits));
    } catch (const Error&) {
      if (model.graphs.empty()) throw;
      rethrow_with_context(fmt::format("subgraph {}", model.graphs.size()));
    }
  }
  if (model.graphs.empty()) invalid("the TFLite file holds no graph");
  for (const schema::SignatureDef* signature : tables(stored.signature_defs())) {
    model.signatures.push_back(read_signature(source, *signature, model.graphs));
  }
  model.metadata = read_metadata(source);
  return model;
}

}  // namespace lamina::tflite
