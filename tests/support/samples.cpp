#include "support/samples.h"

#include <protozero/pbf_writer.hpp>

#include "lamina/layers.h"
#include "lamina/read_graph.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using enum DataType;
using Ids = std::vector<TensorId>;

/// A protobuf field. A message is its fields, one after another.
std::string field(uint32_t number, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_bytes(number, bytes);
  return encoded;
}

std::string field(uint32_t number, int64_t value) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

std::string onnx_port(const std::string& name, const Shape& shape) {
  std::string dims;
  for (const int64_t extent : shape) dims += field(1, extent < 0 ? "" : field(1, extent));
  return field(1, name) + field(2, field(1, field(1, 1) + field(2, dims)));
}

/// A node and its weights, as fields of a graph.
std::string onnx_convolution(const std::string& from, const std::string& to, unsigned seed) {
  const Tensor weights = random_floats({16, 16, 3, 3}, seed);
  const std::string name = to + "_weights";
  std::string tensor =
      field(2, 1) + field(8, name) +
      field(9, std::string(static_cast<const char*>(weights.data()), weights.bytes().size()));
  for (const int64_t extent : weights.shape()) tensor += field(1, extent);
  const std::string same = field(1, "auto_pad") + field(4, "SAME_UPPER") + field(20, 3);
  return field(5, tensor) + field(1, field(1, from) + field(1, name) + field(2, to) +
                                         field(4, "Conv") + field(5, same));
}

std::shared_ptr<const Graph> subgraph(size_t inputs,
                                      const std::function<Ids(Graph&, const Ids&)>& build) {
  Graph graph;
  Ids ids;
  while (ids.size() < inputs) ids.push_back(graph.add_input("", {Shape::unranked()}));
  for (const TensorId output : build(graph, ids)) graph.add_output("", output);
  return std::make_shared<const Graph>(std::move(graph));
}

Tensor random_bytes(const TensorInfo& info, unsigned seed) {
  return random_floats(info.shape, seed).converted(info.type, info.quantization);
}

Sample tflite_sample() {
  Sample sample{"tflite", read_graph(tflite_path()), {}};
  const TensorInfo& image = sample.graph.info(sample.graph.inputs()[0].tensor);
  sample.runs = {{random_bytes(image, 1)}, {random_bytes(image, 2)}};
  return sample;
}

/// Large enough for threads to share.
Sample quantized_sample() {
  const Quantization step(1.0F / 128, 0);
  Sample sample{"quantized", {}, {}};
  Graph& graph = sample.graph;
  const Ids inputs = {graph.add_input("x", {{1, kUnknown, 32, 16}, Int8, step}),
                      graph.add_constant(random_bytes({{16, 3, 3, 16}, Int8, step}, 1))};
  graph.add_output("y", graph.add(Convolution2d{.padding = Padding::Same}, inputs,
                                  {.quantization = {{0.125F, 3}}}));
  for (const int64_t height : {16, 1}) {
    sample.runs.push_back({random_bytes({{1, height, 32, 16}, Int8, step}, 2)});
  }
  return sample;
}

}  // namespace

std::string tflite_path() { return LAMINA_SOURCE_DIR "/examples/digits/digits.tflite"; }

std::span<const std::byte> onnx_bytes() {
  const Shape shape{1, 16, kUnknown, 32};
  static const std::string kModel =
      field(1, 8) + field(8, field(2, 17)) +
      field(7, onnx_convolution("x", "h", 1) + onnx_convolution("h", "y", 2) +
                   field(11, onnx_port("x", shape)) + field(12, onnx_port("y", shape)));
  return std::as_bytes(std::span(kModel));
}

Graph non_zero_elements() {
  const Deferred first_rows{
      "Slice", {1}, {{{kUnknown, 1}, Int64}}, [](Graph& graph, std::span<const TensorId> in) {
        const int64_t count = graph.constant(in[1]).value().to_integers()[0];
        return Ids{graph.add(Slice{{0, 0}, {count, 1}}, {in[0]})};
      }};
  Graph graph;
  const TensorId x = graph.add_input("x", {{4}});
  const TensorId found = graph.add(first_rows, graph.add_multi(NonZero{}, {x}));
  graph.add_output("y", graph.add(GatherNd{}, {x, found}));
  return graph;
}

Graph sum_or_square() {
  const If choice{
      subgraph(1, [](Graph& graph, const Ids& in) { return Ids{graph.add(Reshape{{2, 2}}, in)}; }),
      subgraph(1, [](Graph& graph, const Ids& in) { return Ids{graph.add(Reduce{}, in)}; })};
  Graph graph;
  const TensorId condition =
      graph.add(ElementwiseUnary{UnaryOperation::LogicalNot}, {graph.add_input("sum", {{}, Bool})});
  graph.add_output("y", graph.add(choice, {condition, graph.add_input("x", {{kUnknown}})}));
  return graph;
}

Graph accumulator() {
  Graph graph;
  const TensorId total = graph.add_state("total", Tensor::of<int32_t>({}, {0}));
  const TensorId next =
      graph.add(ElementwiseBinary{}, {total, graph.add_input("x", {{}, DataType::Int32})});
  graph.update_state(total, next);
  graph.add_output(
      "y", graph.add(Gather{}, {graph.add_constant(floats({4}, {0, 1, 4, 9})), next}, {"square"}));
  return graph;
}

Graph doubling_loop() {
  const auto condition = subgraph(2, [](Graph& graph, const Ids& in) {
    return Ids{
        graph.add(Comparison{ComparisonOperation::Less}, {graph.add(ShapeOf{}, {in[0]}), in[1]})};
  });
  const auto body = subgraph(2, [](Graph& graph, const Ids& in) {
    return Ids{graph.add(Concat{}, {in[0], in[0]}), graph.add(Reduce{}, {in[0]})};
  });
  Graph graph;
  const Ids inputs = {graph.add_input("x", {{kUnknown}}), graph.add_input("limit", {{}, Int32})};
  for (const TensorId output : graph.add_multi(While{condition, body, 1}, inputs, {"grow"})) {
    graph.add_output("", graph.add(Floor{}, {output}));
  }
  return graph;
}

std::vector<Sample> samples() {
  const auto integer = [](int32_t value) { return Tensor::of<int32_t>({}, {value}); };
  const auto truth = [](bool value) { return Tensor::of<bool>({}, {value}); };
  const Tensor four = floats({4}, {0, 5, 0, 7});
  const Tensor one = floats({1}, {1.5});
  return {
      tflite_sample(),
      {"onnx",
       read_graph(onnx_bytes()),
       {{random_floats({1, 16, 12, 32}, 1)}, {random_floats({1, 16, 1, 32}, 2)}}},
      quantized_sample(),
      {"state", accumulator(), {{integer(1)}, {integer(2)}, {integer(-1)}}},
      {"stages", non_zero_elements(), {{four}, {floats({4}, {1, 2, 3, 0})}}},
      {"branch", sum_or_square(), {{truth(true), four}, {truth(false), four}}},
      {"loop", doubling_loop(), {{one, integer(0)}, {one, integer(3)}}},
  };
}

std::string contents_of(std::span<const Tensor> tensors) {
  std::string contents;
  for (const Tensor& tensor : tensors) {
    contents += to_string(tensor.info());
    contents.append(static_cast<const char*>(tensor.data()), tensor.bytes().size());
  }
  return contents;
}

std::vector<std::string> results_of(const Sample& sample, Session& session) {
  std::vector<std::string> results;
  for (const auto& inputs : sample.runs) results.push_back(contents_of(session.run(inputs)));
  results.push_back(contents_of(session.state()));
  return results;
}

}  // namespace lamina::test
