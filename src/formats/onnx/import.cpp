#include "onnx/import.h"

#include <algorithm>

#include "core/strings.h"
#include "formats/import_options.h"
#include "onnx/scope.h"

namespace lamina::onnx {
namespace {

/// A graph cannot even describe such an input, so there is nothing for a StandIn to read.
[[noreturn]] void refuse_input(const FileGraph& source, const Declaration& input) {
  const auto reader = std::ranges::find_if(source.nodes, [&](const FileNode& node) {
    return std::ranges::find(node.inputs, input.name) != node.inputs.end();
  });
  throw UnsupportedModel(fmt::format(
      "input {}{} is {}, which Lamina does not support", quote(input.name),
      reader != source.nodes.end() ? fmt::format(" of {}", printable(reader->op_type)) : "",
      input.foreign));
}

/// ONNX stores no size for a free extent. The graph's default of 1 leaves an image too small to be
/// pooled, so what looks like one gets the commonest size instead.
Shape usual_shape(const Shape& declared) {
  constexpr int64_t kImageSide = 224;
  const auto is_colour = [](int64_t extent) { return extent == 1 || extent == 3; };
  if (declared.rank() != 4 || !(is_colour(declared[1]) || is_colour(declared[3]))) return declared;
  Shape usual = declared;
  for (size_t axis = 0; axis < usual.rank(); ++axis) {
    if (usual[axis] == kUnknown) usual[axis] = axis == 0 ? 1 : kImageSide;
  }
  return usual;
}

/// The declared names of the axes that `shape` leaves free.
std::vector<std::string> axis_names(const Declaration& declared, const Shape& shape) {
  if (shape.is_static() || shape.rank() != declared.axis_names.size()) return {};
  std::vector<std::string> names;
  for (const std::string_view name : declared.axis_names)
    names.emplace_back(shape[names.size()] == kUnknown ? name : "");
  return names;
}

void add_inputs(Scope& scope, const FileGraph& source) {
  std::vector<const Declaration*> fed;
  for (const Declaration& input : source.inputs) {
    if (!scope.defines(input.name)) fed.push_back(&input);
  }
  for (const Declaration* input : fed) {
    if (!input->foreign.empty()) refuse_input(source, *input);
    if (!input->is_typed) invalid("input {} has no type", quote(input->name));
    const std::string name(input->name);
    const Shape shape = input_shape(scope.options(), name, input->info.shape);
    scope.define(input->name, {scope.graph().add_input(name, input->info.with_shape(shape),
                                                       usual_shape(input->info.shape),
                                                       axis_names(*input, shape))});
  }
}

}  // namespace

Graph import_model(const SharedBytes& file, const Options& options, ExternalFiles& external) {
  const FileModel model = parse_model({file, options.limits, external});
  if (!options.signature.empty()) {
    throw InvalidArgument(
        fmt::format("an ONNX model has no signature {}", quote(options.signature)));
  }
  Graph graph;
  graph.set_metadata(model.metadata);
  ModelContext context{options};
  RandomInputs random(graph);
  for (const FileFunction& function : model.functions) {
    context.functions[{function.domain, function.name, function.overload}] = &function;
  }
  Scope scope(context, graph, random, model.opset);
  scope.add_initializers(model.graph);
  add_inputs(scope, model.graph);
  scope.add_nodes(model.graph);
  for (const Declaration& output : model.graph.outputs) {
    const Value value =
        as_declared(scope.tensor_result(output.name), trusted(output, options), output);
    graph.add_output(std::string(output.name), value.id(), axis_names(output, value.info().shape));
  }
  return graph;
}

}  // namespace lamina::onnx
