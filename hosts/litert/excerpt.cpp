#include "excerpt.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host_tensor.h"
#include "lamina/error.h"
#include "lamina/read_graph.h"
#include "node_options.h"

namespace lamina::litert {
namespace {

using flatbuffers::Offset;

/// The host's constants outlive its nodes, so there is nothing to keep alive.
Tensor shared_bytes(const abi::Tensor& tensor) {
  static const auto owner = std::make_shared<const char>();
  return Tensor::borrow({{static_cast<int64_t>(tensor.bytes)}, DataType::UInt8}, tensor.data,
                        owner);
}

}  // namespace

/// What the graphs of the file share.
struct Excerpt::File {
  Subgraphs& callees;
  flatbuffers::FlatBufferBuilder builder{};
  std::vector<Offset<schema::OperatorCode>> codes{};
  std::set<std::string> names{};
  /// From the host's number for a subgraph to the file's.
  std::map<int32_t, int32_t> numbers{};

  /// In the file's order, after the first: each subgraph, and the node that first called for it.
  std::vector<std::pair<const Callee*, size_t>> called{};
};

class Excerpt::GraphWriter {
 public:
  GraphWriter(const HostGraph& graph, File& file, Excerpt& excerpt)
      : graph_(graph), shared_(file), file_(file.builder), excerpt_(excerpt) {}

  /// Makes inputs of the tensors that the node reads and no earlier one has.
  void add_inputs_of(const HostNode& node) {
    for (const int32_t index : node.inputs) {
      if (index == abi::kNoTensor || places_.contains(index) || is_constant(graph_.tensor(index)))
        continue;
      excerpt_.inputs_.push_back(index);
      if (graph_.tensor(index).is_variable != 0) excerpt_.outputs_.push_back(index);
      place(index, true);
    }
  }

  /// `owner` is the position that `node_named` will give.
  void add_node(const HostNode& node, size_t owner) {
    for (const int32_t index : subgraphs_of(graph_, node)) {
      if (shared_.numbers.try_emplace(index, shared_.called.size() + 1).second)
        shared_.called.emplace_back(shared_.callees.find(index), owner);
    }
    const auto inputs = list(node.inputs);
    const auto outputs = list(node.outputs);
    const auto intermediates = list(node.intermediates);
    const auto custom = file_.CreateVector(node.custom_options.data(), node.custom_options.size());
    const WrittenOptions options = write_options(graph_, node, shared_.numbers, file_);
    const bool is_later = options.later_kind != schema::BuiltinOptions2::NONE;
    const auto code = static_cast<uint32_t>(shared_.codes.size());
    shared_.codes.push_back(
        schema::CreateOperatorCodeDirect(file_, 0, node.type.c_str(), node.version, node.code));
    operators_.push_back(schema::CreateOperator(
        file_, code, inputs, outputs, options.kind, is_later ? 0 : options.table, custom, 0, 0,
        intermediates, 0, 0, options.later_kind, is_later ? options.table : 0));
    excerpt_.nodes_by_name_[names_[place(node.outputs[0])]] = owner;
  }

  Offset<schema::SubGraph> finish(std::span<const int32_t> inputs,
                                  std::span<const int32_t> outputs) {
    const auto input_list = list(inputs);
    const auto output_list = list(outputs);
    return schema::CreateSubGraph(file_, file_.CreateVector(tensors_), input_list, output_list,
                                  file_.CreateVector(operators_));
  }

 private:
  template <class T>
  Offset<flatbuffers::Vector<T>> copy(const abi::Array<T>* array) {
    return file_.CreateVector(values(array).data(), values(array).size());
  }

  Offset<flatbuffers::Vector<int32_t>> list(std::span<const int32_t> indices) {
    std::vector<int32_t> placed;
    for (const int32_t index : indices) placed.push_back(place(index));
    return file_.CreateVector(placed);
  }

  /// Writes the tensor if it is new, and gives its index in the file.
  int32_t place(int32_t index, bool is_input = false) {
    if (index == abi::kNoTensor) return index;
    if (const auto found = places_.find(index); found != places_.end()) return found->second;
    const abi::Tensor& tensor = graph_.tensor(index);
    const auto quantization = write_quantization(tensor);
    const auto sparsity = write_sparsity(tensor.sparsity);
    const auto shape = copy(tensor.shape);
    // The host lets a caller resize past the signatures, so inside the graph they promise nothing.
    const auto signature = copy(is_input ? tensor.signature : nullptr);
    uint32_t external = 0;
    if (is_constant(tensor) && tensor.bytes > 0) {
      excerpt_.constants_.push_back(shared_bytes(tensor));
      external = static_cast<uint32_t>(excerpt_.constants_.size());
    }
    // Reports tell layers apart by these names.
    std::string name = name_of(graph_.context(), index);
    while (!shared_.names.insert(name).second) name += fmt::format("#{}", index);
    tensors_.push_back(schema::CreateTensor(file_, shape, type_of(tensor), 0,
                                            file_.CreateString(name), quantization, false, sparsity,
                                            signature, false, 0, external));
    names_.push_back(std::move(name));
    return places_[index] = static_cast<int32_t>(tensors_.size() - 1);
  }

  Offset<schema::QuantizationParameters> write_quantization(const abi::Tensor& tensor) {
    using schema::QuantizationDetails;
    if (tensor.quantization_kind == abi::QuantizationKind::None) return 0;
    if (tensor.quantization_kind == abi::QuantizationKind::ByBlock) {
      const auto& blocks = *static_cast<const abi::BlockQuantization*>(tensor.quantization);
      const int32_t scales = place_parameters(blocks.scales);
      const int32_t zero_points = place_parameters(blocks.zero_points);
      const auto details =
          schema::CreateBlockwiseQuantization(file_, scales, zero_points, blocks.block_size);
      return schema::CreateQuantizationParameters(
          file_, 0, 0, 0, 0, QuantizationDetails::BlockwiseQuantization, details.Union());
    }
    const auto& affine = *static_cast<const abi::AffineQuantization*>(tensor.quantization);
    const std::span<const int32_t> narrow = values(affine.zero_points);
    const auto zero_points = file_.CreateVector(std::vector<int64_t>(narrow.begin(), narrow.end()));
    return schema::CreateQuantizationParameters(file_, 0, 0, copy(affine.scales), zero_points,
                                                QuantizationDetails::NONE, 0, affine.axis);
  }

  /// The host has not checked these indices, which come from the model's file.
  int32_t place_parameters(int32_t index) {
    if (index == abi::kNoTensor) return index;
    if (!graph_.has_tensor(index) || unreadable(graph_.tensor(index)) ||
        graph_.tensor(index).quantization_kind == abi::QuantizationKind::ByBlock)
      throw InvalidModel(fmt::format("tensor {} cannot hold the parameters of blocks", index));
    return place(index);
  }

  Offset<schema::SparsityParameters> write_sparsity(const abi::Sparsity* sparsity) {
    if (sparsity == nullptr) return 0;
    std::vector<Offset<schema::DimensionMetadata>> levels;
    for (const abi::SparseLevel& level : std::span(sparsity->levels, sparsity->level_count)) {
      const auto format = static_cast<schema::DimensionType>(level.format);
      const auto indices = [&](const abi::Ints* list) {
        const bool is_dense = format == schema::DimensionType::DENSE;
        return schema::CreateInt32Vector(file_, copy(is_dense ? nullptr : list)).Union();
      };
      constexpr auto kWidth = schema::SparseIndexVector::Int32Vector;
      levels.push_back(schema::CreateDimensionMetadata(file_, format, level.dense_size, kWidth,
                                                       indices(level.segments), kWidth,
                                                       indices(level.indices)));
    }
    return schema::CreateSparsityParameters(file_, copy(sparsity->order),
                                            copy(sparsity->block_axes), file_.CreateVector(levels));
  }

  const HostGraph& graph_;
  File& shared_;
  flatbuffers::FlatBufferBuilder& file_;
  Excerpt& excerpt_;
  /// From the host's index of a tensor to the file's.
  std::map<int32_t, int32_t> places_;
  std::vector<Offset<schema::Tensor>> tensors_;
  std::vector<std::string> names_;
  std::vector<Offset<schema::Operator>> operators_;
};

Excerpt::Excerpt(const HostGraph& graph, Subgraphs& subgraphs, std::span<const size_t> nodes,
                 std::span<const int32_t> outputs)
    : outputs_(outputs.begin(), outputs.end()) {
  File file{subgraphs};
  GraphWriter main(graph, file, *this);
  for (const size_t position : nodes) {
    main.add_inputs_of(graph.nodes()[position]);
    main.add_node(graph.nodes()[position], position);
  }
  std::vector graphs{main.finish(inputs_, outputs_)};
  while (graphs.size() <= file.called.size()) {
    const auto [callee, owner] = file.called[graphs.size() - 1];
    GraphWriter writer(callee->graph, file, *this);
    for (const HostNode& node : callee->graph.nodes()) writer.add_node(node, owner);
    graphs.push_back(writer.finish(callee->inputs, callee->outputs));
    absorbed_.push_back(&callee->graph.context());
  }
  constexpr uint32_t kFormatVersion = 3;
  flatbuffers::FlatBufferBuilder& builder = file.builder;
  FinishModelBuffer(builder,
                    schema::CreateModelDirect(builder, kFormatVersion, &file.codes, &graphs));
  const auto bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  file_.assign(bytes.begin(), bytes.end());
}

std::optional<size_t> Excerpt::node_named(const std::string& layer) const {
  const auto found = nodes_by_name_.find(layer);
  return found != nodes_by_name_.end() ? std::optional(found->second) : std::nullopt;
}

Graph Excerpt::read(const Options& options) const {
  return read_tflite_graph(file_, constants_, options);
}

}  // namespace lamina::litert
