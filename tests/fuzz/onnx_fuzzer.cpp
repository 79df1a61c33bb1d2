#include <array>

#include "exercise.h"
#include "onnx/reader/fields.h"
#include "protobuf.h"

namespace lamina::fuzz {
namespace {

using namespace onnx::field;

enum Kind : uint8_t {
  kModel,
  kOpset,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kValue,
  kType,
  kTensorType,
  kShape,
  kExtent,
  kTensor,
  kSparse,
  kEntry,
};

constexpr Nesting kNestings[] = {
    {kModel, ModelProto::graph, kGraph},
    {kModel, ModelProto::opset_import, kOpset},
    {kModel, ModelProto::functions, kFunction},
    {kFunction, FunctionProto::node, kNode},
    {kFunction, FunctionProto::opset_import, kOpset},
    {kFunction, FunctionProto::attribute_proto, kAttribute},
    {kGraph, GraphProto::node, kNode},
    {kGraph, GraphProto::initializer, kTensor},
    {kGraph, GraphProto::input, kValue},
    {kGraph, GraphProto::output, kValue},
    {kGraph, GraphProto::value_info, kValue},
    {kGraph, GraphProto::sparse_initializer, kSparse},
    {kNode, NodeProto::attribute, kAttribute},
    {kAttribute, AttributeProto::t, kTensor},
    {kAttribute, AttributeProto::g, kGraph},
    {kValue, ValueInfoProto::type, kType},
    {kType, TypeProto::tensor_type, kTensorType},
    {kTensorType, TypeProto_Tensor::shape, kShape},
    {kShape, TensorShapeProto::dim, kExtent},
    {kTensor, TensorProto::external_data, kEntry},
    {kSparse, SparseTensorProto::values, kTensor},
};

/// By `TensorProto.DataType`.
constexpr std::array kElementBits = {0,  32, 8,  8,   16, 16, 32, 64, 0, 8, 16, 64,
                                     32, 64, 64, 128, 16, 8,  8,  8,  8, 4, 4,  4};

}  // namespace

std::optional<Fields> decode(std::string_view bytes) { return decode_protobuf(bytes, kNestings); }

std::string encode(const Fields& file) { return encode_protobuf(file); }

void repair(Fields& file) {
  for_each_message(file, kNestings, kTensor, [](Fields& tensor) {
    const auto type = value_of<size_t>(tensor, TensorProto::data_type);
    if (type >= kElementBits.size()) return;
    for (std::string* data : find_all<std::string>(tensor, TensorProto::raw_data)) {
      fit_data(*data, list_of<int64_t>(tensor, TensorProto::dims), kElementBits[type]);
    }
  });
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return exercise_file({data, size});
}

}  // namespace lamina::fuzz
