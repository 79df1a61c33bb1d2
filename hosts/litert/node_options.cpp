#include "node_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <variant>
#include <vector>

namespace lamina::litert {
namespace {

using schema::BuiltinOperator;
using schema::BuiltinOptions;
using schema::BuiltinOptions2;

/// How a struct holds a list.
enum class Lists : uint8_t {
  /// Room for eight entries, and then their count.
  Counted,
  /// Room for eight entries, with one for each axis of input 0. A `padding` has twice as many.
  ByAxis,
  /// A count, and then an address.
  Elsewhere,
};

/// The struct's first members, under the names of the table's fields, whose types say theirs.
using Members = std::array<std::string_view, 8>;

struct OptionsRow {
  BuiltinOperator code;
  /// A later version of the operator may have further options, which would go unseen.
  int32_t newest_version;
  Members members{};
  Lists lists = Lists::Counted;
  BuiltinOptions kind = BuiltinOptions::NONE;
  BuiltinOptions2 later_kind = BuiltinOptions2::NONE;
  const flatbuffers::TypeTable* (*fields)() = nullptr;
};

template <class Table>
constexpr OptionsRow row(BuiltinOperator code, int32_t newest_version, Members members,
                         Lists lists = Lists::Counted) {
  return {code,
          newest_version,
          members,
          lists,
          schema::BuiltinOptionsTraits<Table>::enum_value,
          schema::BuiltinOptions2Traits<Table>::enum_value,
          Table::MiniReflectTypeTable};
}

constexpr std::string_view kActivation = "fused_activation_function";
constexpr Members kPoolMembers{"padding",      "stride_w",      "stride_h",
                               "filter_width", "filter_height", kActivation};
constexpr Members kVolumeMembers{"padding",           "stride_w",          "stride_h",
                                 "stride_d",          "dilation_w_factor", "dilation_h_factor",
                                 "dilation_d_factor", kActivation};
constexpr Members kResizeMembers{"align_corners", "half_pixel_centers"};

constexpr auto kOptionsRows = [] {
  using namespace schema;
  using enum BuiltinOperator;
  return std::to_array<OptionsRow>({
      row<AddOptions>(ADD, 6, {kActivation}),
      row<Pool2DOptions>(AVERAGE_POOL_2D, 3, kPoolMembers),
      row<BatchMatMulOptions>(BATCH_MATMUL, 5, {"adj_x", "adj_y"}),
      row<BidirectionalSequenceLSTMOptions>(
          BIDIRECTIONAL_SEQUENCE_LSTM, 3,
          {kActivation, "cell_clip", "proj_clip", "merge_outputs", "time_major"}),
      row<BidirectionalSequenceRNNOptions>(BIDIRECTIONAL_SEQUENCE_RNN, 3,
                                           {"time_major", kActivation, "merge_outputs"}),
      row<BucketizeOptions>(BUCKETIZE, 1, {"boundaries"}, Lists::Elsewhere),
      row<ConcatenationOptions>(CONCATENATION, 7, {"axis", kActivation}),
      row<Conv2DOptions>(CONV_2D, 8,
                         {"padding", "stride_w", "stride_h", kActivation, "dilation_w_factor",
                          "dilation_h_factor"}),
      row<Conv3DOptions>(CONV_3D, 1, kVolumeMembers),
      row<Conv3DOptions>(CONV_3D_TRANSPOSE, 1, kVolumeMembers),
      row<CumsumOptions>(CUMSUM, 1, {"exclusive", "reverse"}),
      row<DepthwiseConv2DOptions>(DEPTHWISE_CONV_2D, 7,
                                  {"padding", "stride_w", "stride_h", "depth_multiplier",
                                   kActivation, "dilation_w_factor", "dilation_h_factor"}),
      row<DepthToSpaceOptions>(DEPTH_TO_SPACE, 2, {"block_size"}),
      row<DivOptions>(DIV, 2, {kActivation}),
      row<FakeQuantOptions>(FAKE_QUANT, 2, {"min", "max", "num_bits", "narrow_range"}),
      row<FullyConnectedOptions>(FULLY_CONNECTED, 14,
                                 {kActivation, "weights_format", "keep_num_dims"}),
      row<GatherOptions>(GATHER, 8, {"axis", "batch_dims"}),
      row<GeluOptions>(GELU, 3, {"approximate"}),
      row<IfOptions>(IF, 1, {"then_subgraph_index", "else_subgraph_index"}),
      row<L2NormOptions>(L2_NORMALIZATION, 2, {kActivation}),
      row<Pool2DOptions>(L2_POOL_2D, 1, kPoolMembers),
      row<LeakyReluOptions>(LEAKY_RELU, 2, {"alpha"}),
      row<LocalResponseNormalizationOptions>(LOCAL_RESPONSE_NORMALIZATION, 1,
                                             {"radius", "bias", "alpha", "beta"}),
      row<LSTMOptions>(LSTM, 4, {kActivation, "cell_clip", "proj_clip", "kernel_type"}),
      row<Pool2DOptions>(MAX_POOL_2D, 3, kPoolMembers),
      row<ReducerOptions>(MEAN, 3, {"keep_dims"}),
      row<MirrorPadOptions>(MIRROR_PAD, 3, {"mode"}),
      row<MulOptions>(MUL, 8, {kActivation}),
      row<OneHotOptions>(ONE_HOT, 1, {"axis"}),
      row<PackOptions>(PACK, 5, {"values_count", "axis"}),
      row<ReducerOptions>(REDUCE_ALL, 1, {"keep_dims"}),
      row<ReducerOptions>(REDUCE_ANY, 1, {"keep_dims"}),
      row<ReducerOptions>(REDUCE_MAX, 3, {"keep_dims"}),
      row<ReducerOptions>(REDUCE_MIN, 3, {"keep_dims"}),
      row<ReducerOptions>(REDUCE_PROD, 2, {"keep_dims"}),
      row<ReduceWindowOptions>(REDUCE_WINDOW, 1, {"reduce_function"}),
      row<ReshapeOptions>(RESHAPE, 1, {"new_shape"}),
      row<ResizeBilinearOptions>(RESIZE_BILINEAR, 4, kResizeMembers),
      row<ResizeNearestNeighborOptions>(RESIZE_NEAREST_NEIGHBOR, 4, kResizeMembers),
      row<ReverseSequenceOptions>(REVERSE_SEQUENCE, 1, {"seq_dim", "batch_dim"}),
      row<RNNOptions>(RNN, 3, {kActivation}),
      row<SoftmaxOptions>(SOFTMAX, 4, {"beta"}),
      row<SpaceToDepthOptions>(SPACE_TO_DEPTH, 2, {"block_size"}),
      row<SplitOptions>(SPLIT, 5, {"num_splits"}),
      row<SplitVOptions>(SPLIT_V, 3, {"num_splits"}),
      row<SqueezeOptions>(SQUEEZE, 2, {"squeeze_dims"}),
      row<StableHLOCompositeOptions>(STABLEHLO_COMPOSITE, 1,
                                     {"name", "decomposition_subgraph_index"}),
      row<StablehloGatherOptions>(STABLEHLO_GATHER, 1,
                                  {"offset_dims", "collapsed_slice_dims", "start_index_map",
                                   "index_vector_dim", "slice_sizes"}),
      row<StablehloPadOptions>(STABLEHLO_PAD, 1,
                               {"edge_padding_low", "edge_padding_high", "interior_padding"},
                               Lists::ByAxis),
      row<StablehloReduceWindowOptions>(STABLEHLO_REDUCE_WINDOW, 1,
                                        {"window_dimensions", "window_strides", "base_dilations",
                                         "window_dilations", "padding", "body_subgraph_index"},
                                        Lists::ByAxis),
      row<StablehloRngBitGeneratorOptions>(STABLEHLO_RNG_BIT_GENERATOR, 1, {"algorithm"}),
      row<StablehloScatterOptions>(
          STABLEHLO_SCATTER, 1,
          {"indices_are_sorted", "update_window_dims", "inserted_window_dims",
           "scatter_dims_to_operand_dims", "index_vector_dim", "unique_indices",
           "update_computation_subgraph_index"}),
      row<StridedSliceOptions>(STRIDED_SLICE, 8,
                               {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
                                "shrink_axis_mask", "offset"}),
      row<SubOptions>(SUB, 5, {kActivation}),
      row<ReducerOptions>(SUM, 2, {"keep_dims"}),
      row<SVDFOptions>(SVDF, 4, {"rank", kActivation}),
      row<TransposeConvOptions>(TRANSPOSE_CONV, 5,
                                {"padding", "stride_w", "stride_h", kActivation}),
      row<UnidirectionalSequenceLSTMOptions>(
          UNIDIRECTIONAL_SEQUENCE_LSTM, 4,
          {kActivation, "cell_clip", "proj_clip", "time_major", "asymmetric_quantize_inputs",
           "diagonal_recurrent_tensors"}),
      row<SequenceRNNOptions>(UNIDIRECTIONAL_SEQUENCE_RNN, 3, {"time_major", kActivation}),
      row<UnpackOptions>(UNPACK, 6, {"num", "axis"}),
      row<WhileOptions>(WHILE, 1, {"cond_subgraph_index", "body_subgraph_index"}),
      // The options of these only repeat what their tensors say.
      {ARG_MAX, 3},
      {ARG_MIN, 3},
      {CAST, 10},
      {SHAPE, 1},
      {SPARSE_TO_DENSE, 3},
      {UNIQUE, 1},
  });
}();

const OptionsRow* options_row(const HostNode& node) {
  const auto found = std::ranges::find(kOptionsRows, node.code, &OptionsRow::code);
  return found != kOptionsRows.end() ? &*found : nullptr;
}

/// Walks through a C struct, each of whose members is aligned to its own size.
class MemberReader {
 public:
  explicit MemberReader(const void* data) : data_(static_cast<const std::byte*>(data)) {}

  template <class T>
  T next() {
    offset_ = (offset_ + alignof(T) - 1) / alignof(T) * alignof(T);
    T value;
    std::memcpy(&value, data_ + offset_, sizeof(T));
    offset_ += sizeof(T);
    return value;
  }

  template <class T>
  std::vector<T> next_list(Lists lists, size_t rank, size_t per_axis) {
    if (lists == Lists::Elsewhere) {
      const auto count = next<int32_t>();
      const auto* first = next<const T*>();
      return {first, first + count};
    }
    std::vector<T> list(8 * per_axis);
    for (T& entry : list) entry = next<T>();
    const size_t count = lists == Lists::Counted ? next<uint32_t>() : rank * per_axis;
    list.resize(std::min(count, list.size()));
    return list;
  }

 private:
  const std::byte* data_;
  size_t offset_ = 0;
};

struct Field {
  std::string_view name;
  flatbuffers::voffset_t slot;
  std::variant<int8_t, int32_t, int64_t, float, std::vector<int32_t>, std::vector<int64_t>,
               std::vector<float>>
      value{};

  bool names_a_subgraph() const { return name.ends_with("subgraph_index"); }
};

/// The host's forms of these start with a value for "unknown".
bool counts_from_one(std::string_view name) {
  return name == "padding" || name == "mode" || name == "algorithm";
}

std::vector<Field> read_fields(const HostGraph& graph, const HostNode& node) {
  const OptionsRow* row = options_row(node);
  if (row == nullptr || node.options == nullptr) return {};
  const bool has_input = !node.inputs.empty() && node.inputs[0] != abi::kNoTensor;
  const size_t rank = has_input ? values(graph.tensor(node.inputs[0]).shape).size() : 0;
  MemberReader reader(node.options);
  std::vector<Field> fields;
  for (const std::string_view name : row->members) {
    if (name.empty()) break;
    const flatbuffers::TypeTable& table = *row->fields();
    const std::span<const char* const> names(table.names, table.num_elems);
    const auto index = std::ranges::find(names, name) - names.begin();
    const flatbuffers::TypeCode type = table.type_codes[index];
    if (type.base_type == flatbuffers::ET_STRING) {
      reader.next<const char*>();  // Only a label.
      continue;
    }
    Field& field = fields.emplace_back(
        Field{name, flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index))});
    const auto read = [&]<class T>(T /*example*/) {
      if (type.is_repeating != 0) {
        field.value = reader.next_list<T>(row->lists, rank, name == "padding" ? 2 : 1);
      } else {
        field.value = reader.next<T>();
      }
    };
    if (type.base_type == flatbuffers::ET_BOOL) {
      field.value = reader.next<int8_t>();
    } else if (type.base_type == flatbuffers::ET_CHAR) {
      field.value = static_cast<int8_t>(reader.next<int32_t>() - (counts_from_one(name) ? 1 : 0));
    } else if (type.base_type == flatbuffers::ET_FLOAT) {
      read(float{});
    } else if (type.base_type == flatbuffers::ET_LONG) {
      read(int64_t{});
    } else {
      read(int32_t{});
    }
  }
  return fields;
}

template <class T>
constexpr bool kIsList = !std::is_arithmetic_v<T>;

}  // namespace

std::optional<std::string> unreadable_options(const HostNode& node) {
  if (node.code == BuiltinOperator::CUSTOM || node.options == nullptr) return std::nullopt;
  const OptionsRow* row = options_row(node);
  if (row == nullptr) return "the delegate does not know this operator's options";
  if (node.version <= row->newest_version) return std::nullopt;
  return fmt::format("it has version {}; the delegate knows its options up to version {}",
                     node.version, row->newest_version);
}

double option_of(const HostGraph& graph, const HostNode& node, std::string_view name) {
  double found = 0;
  for (const Field& field : read_fields(graph, node)) {
    const auto take = [&]<class T>(const T& value) {
      if constexpr (!kIsList<T>) found = static_cast<double>(value);
    };
    if (field.name == name) std::visit(take, field.value);
  }
  return found;
}

std::vector<int32_t> subgraphs_of(const HostGraph& graph, const HostNode& node) {
  std::vector<int32_t> called;
  for (const Field& field : read_fields(graph, node)) {
    if (field.names_a_subgraph()) called.push_back(std::get<int32_t>(field.value));
  }
  return called;
}

WrittenOptions write_options(const HostGraph& graph, const HostNode& node,
                             const std::map<int32_t, int32_t>& subgraphs,
                             flatbuffers::FlatBufferBuilder& file) {
  std::vector<Field> fields = read_fields(graph, node);
  if (fields.empty()) return {};
  for (Field& field : fields) {
    if (field.names_a_subgraph()) field.value = subgraphs.at(std::get<int32_t>(field.value));
  }
  // FlatBuffers wants a table's lists before the table begins.
  std::vector<flatbuffers::Offset<void>> lists(fields.size());
  for (size_t index = 0; index < fields.size(); ++index) {
    const auto write_list = [&]<class T>(const T& value) {
      if constexpr (kIsList<T>) lists[index] = file.CreateVector(value).Union();
    };
    std::visit(write_list, fields[index].value);
  }
  const flatbuffers::uoffset_t start = file.StartTable();
  for (size_t index = 0; index < fields.size(); ++index) {
    const auto write_field = [&]<class T>(const T& value) {
      if constexpr (kIsList<T>) {
        file.AddOffset(fields[index].slot, lists[index]);
      } else {
        file.AddElement(fields[index].slot, value);
      }
    };
    std::visit(write_field, fields[index].value);
  }
  const OptionsRow& row = *options_row(node);
  return {row.kind, row.later_kind, file.EndTable(start)};
}

}  // namespace lamina::litert
