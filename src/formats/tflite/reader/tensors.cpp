#include <algorithm>
#include <cmath>
#include <limits>

#include "core/budget.h"
#include "core/checked.h"
#include "tflite/compressed.h"
#include "tflite/reader/source.h"

namespace lamina::tflite {
namespace {

using schema::TensorType;

struct Element {
  TensorType stored;
  DataType type;
  /// If fewer than eight.
  int bits = 0;
  TensorKind kind = TensorKind::Plain;
};

constexpr Element kElements[] = {
    {TensorType::FLOAT32, DataType::Float32},
    {TensorType::FLOAT16, DataType::Float16},
    {TensorType::BFLOAT16, DataType::BFloat16},
    {TensorType::FLOAT64, DataType::Float64},
    {TensorType::INT8, DataType::Int8},
    {TensorType::UINT8, DataType::UInt8},
    {TensorType::INT16, DataType::Int16},
    {TensorType::UINT16, DataType::UInt16},
    {TensorType::INT32, DataType::Int32},
    {TensorType::UINT32, DataType::UInt32},
    {TensorType::INT64, DataType::Int64},
    {TensorType::UINT64, DataType::UInt64},
    {TensorType::BOOL, DataType::Bool},
    {TensorType::INT4, DataType::Int8, 4},
    {TensorType::UINT4, DataType::UInt8, 4},
    {TensorType::INT2, DataType::Int8, 2},
    {TensorType::COMPLEX64, DataType::Float32, 0, TensorKind::Complex},
    {TensorType::RESOURCE, DataType::UInt8, 0, TensorKind::Resource},
};

std::string type_name(TensorType type) {
  const std::string name = schema::EnumNameTensorType(type);
  return name.empty() ? std::to_string(static_cast<int>(type)) : name;
}

size_t rank_of(const flatbuffers::Vector<int32_t>* extents) {
  return extents != nullptr ? extents->size() : 0;
}

Shape read_shape(const flatbuffers::Vector<int32_t>* extents, TensorKind kind) {
  Shape shape;
  for (size_t axis = 0; axis < rank_of(extents); ++axis) shape.push_back(extents->Get(axis));
  if (kind == TensorKind::Complex) shape.push_back(2);
  return shape;
}

Quantization read_quantization(Source& source, const schema::QuantizationParameters* stored,
                               const TensorInfo& info) {
  // Converters leave ranges and scales on float tensors, where they mean nothing.
  if (stored == nullptr || !is_integer(info.type)) return {};
  std::vector<float> scales = source.copy(stored->scale());
  if (scales.empty() || (scales.size() == 1 && scales[0] == 0)) return {};
  // A channel of zeros may have a scale of zero.
  std::ranges::replace(scales, 0.0F, std::numeric_limits<float>::min());
  std::vector<int32_t> zero_points;
  for (const int64_t zero_point : source.copy(stored->zero_point())) {
    zero_points.push_back(checked_cast<int32_t>(zero_point, "a zero point"));
  }
  // Old converters give a bias the axis of its weights.
  const int32_t axis = info.shape.rank() == 1 ? 0 : stored->quantized_dimension();
  return {std::move(scales), std::move(zero_points),
          checked_cast<uint32_t>(axis, "the quantised axis")};
}

template <class Table>
std::vector<int32_t> widen(Source& source, const void* table) {
  const auto values = source.copy(static_cast<const Table*>(table)->values());
  return {values.begin(), values.end()};
}

std::vector<int32_t> read_indices(Source& source, schema::SparseIndexVector type,
                                  const void* table) {
  using enum schema::SparseIndexVector;
  if (table != nullptr) {
    if (type == Int32Vector) return widen<schema::Int32Vector>(source, table);
    if (type == Uint16Vector) return widen<schema::Uint16Vector>(source, table);
    if (type == Uint8Vector) return widen<schema::Uint8Vector>(source, table);
  }
  invalid("its sparse indices are missing, or of unknown type {}", static_cast<int>(type));
}

Sparsity read_sparsity(Source& source, const schema::SparsityParameters& stored) {
  Sparsity sparsity{source.copy(stored.traversal_order()), source.copy(stored.block_map()), {}};
  for (const schema::DimensionMetadata* level : tables(stored.dim_metadata())) {
    if (level->format() == schema::DimensionType::DENSE) {
      sparsity.levels.push_back({.size = level->dense_size()});
    } else if (level->format() == schema::DimensionType::SPARSE_CSR) {
      sparsity.levels.push_back(
          {.is_dense = false,
           .segments = read_indices(source, level->array_segments_type(), level->array_segments()),
           .indices = read_indices(source, level->array_indices_type(), level->array_indices())});
    } else {
      invalid("it has the unknown sparse format {}", static_cast<int>(level->format()));
    }
  }
  return sparsity;
}

ConstantData read_constant(Source& source, const schema::Tensor& stored, const TensorInfo& info,
                           int bits, const Limits& limits) {
  const bool is_sparse = stored.sparsity() != nullptr;
  ConstantData values = source.data_of(stored, bits != 0 ? DataType::UInt8 : info.type);
  if (!values && !is_sparse) return {};
  if (!info.shape.is_static()) invalid("it is constant, but has shape {}", to_string(info.shape));
  if (is_sparse) {
    check_tensor_bytes(info, limits);
    if (!values) values = ConstantData(Tensor({{0}, info.type}));
    return densify(info, values, read_sparsity(source, *stored.sparsity()));
  }
  if (bits != 0) return unpack_bits(info, values, bits);
  if (values.info().bytes() != info.bytes()) {
    invalid("its data have {} bytes, but {} takes {}", values.info().bytes(), to_string(info),
            info.bytes());
  }
  return values.viewed_as(info);
}

void read_blocks(const schema::BlockwiseQuantization& stored, FileTensor& tensor) {
  if (!tensor.constant || tensor.is_variable || tensor.info.is_quantized()) {
    tensor.obstacle = "is quantised by block, but is not a constant without other scales";
    return;
  }
  if (stored.block_size() < 1 || tensor.info.shape.rank() == 0)
    invalid("its block size is {}, for shape {}", stored.block_size(),
            to_string(tensor.info.shape));
  tensor.blocks = {stored.block_size(), stored.scales(), stored.zero_points()};
  if (!tensor.codes) tensor.codes = tensor.constant;
  tensor.constant = {};
  tensor.info = {tensor.info.shape, DataType::Float32};
}

/// What rules a tensor out before its data are looked at.
std::string find_obstacle(const Source& source, const schema::Tensor& stored,
                          const Element* element) {
  if (element == nullptr) return "has type " + type_name(stored.type());
  const size_t rank = std::max(rank_of(stored.shape()), rank_of(stored.shape_signature()));
  if (rank + (element->kind == TensorKind::Complex ? 1 : 0) > Shape::kMaxRank) {
    return fmt::format("has rank {}", rank);
  }
  if (source.lacks_data_of(stored)) return "is stored in another file";
  if (element->bits != 0 && stored.sparsity() != nullptr) {
    return "is sparse and has type " + type_name(stored.type());
  }
  if (stored.quantization() == nullptr) return {};
  const schema::QuantizationDetails details = stored.quantization()->details_type();
  if (details == schema::QuantizationDetails::NONE) return {};
  if (const auto* blocks = stored.quantization()->details_as_BlockwiseQuantization()) {
    if (rank_of(blocks->block_shape()) > 0) return "has blocks along several axes";
    if (stored.sparsity() != nullptr) return "is sparse and quantised by block";
    return is_8_bit(element->type) && element->kind == TensorKind::Plain
               ? ""
               : "is quantised by block and has type " + type_name(stored.type());
  }
  return fmt::format("has quantisation details of kind {}", static_cast<int>(details));
}

}  // namespace

FileTensor read_tensor(Source& source, const schema::Tensor& stored, const Limits& limits) {
  const Element* element = std::ranges::find(kElements, stored.type(), &Element::stored);
  if (element == std::end(kElements)) element = nullptr;
  FileTensor tensor{.info = {Shape::unranked(), DataType::UInt8},
                    .obstacle = find_obstacle(source, stored, element)};
  if (!tensor.obstacle.empty()) return tensor;

  tensor.kind = element->kind;
  tensor.is_variable = stored.is_variable();
  tensor.info = {read_shape(stored.shape(), tensor.kind), element->type};
  tensor.info.quantization = read_quantization(source, stored.quantization(), tensor.info);
  tensor.info.validate();
  tensor.is_ranked = stored.has_rank() || rank_of(stored.shape()) > 0;
  if (rank_of(stored.shape_signature()) > 0) {
    tensor.signature = read_shape(stored.shape_signature(), tensor.kind);
  }
  tensor.constant = read_constant(source, stored, tensor.info, element->bits, limits);
  if (element->bits != 0 && !tensor.constant) {
    tensor.obstacle = fmt::format("has type {} but is not constant", type_name(stored.type()));
  }
  if (element->bits == 4 && tensor.constant) {
    const DataType packed = element->type == DataType::Int8 ? DataType::Int4 : DataType::UInt4;
    tensor.codes = ConstantData(
        source.data_of(stored, DataType::UInt8).viewed_as({tensor.info.shape, packed}));
  }
  if (stored.quantization() != nullptr) {
    if (const auto* blocks = stored.quantization()->details_as_BlockwiseQuantization())
      read_blocks(*blocks, tensor);
  }
  return tensor;
}

}  // namespace lamina::tflite
