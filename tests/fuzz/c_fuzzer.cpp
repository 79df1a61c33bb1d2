// The structs that a C program fills in: layers, their fields and tensors, with any numbers in
// them. The other fuzzers take model files and sessions through the C API.

#include <array>
#include <deque>
#include <limits>
#include <string>
#include <vector>

#include "api/c/tensors.h"
#include "api/c/values.h"
#include "c_use.h"
#include "exercise.h"
#include "findings.h"
#include "lamina/layer_type.h"

namespace lamina::fuzz {
namespace {

/// Makes structs from an input's bytes, and keeps what they point at. Zeros give likely values.
class StructReader {
 public:
  explicit StructReader(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  size_t below(size_t count) {
    if (bytes_.empty()) return 0;
    const uint8_t byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return byte % count;
  }
  bool rarely() { return below(16) == 15; }

  int64_t integer() {
    const size_t code = below(256);
    if (code < 192) return static_cast<int64_t>((code + 1) % 6);
    if (code < 208) return 191 - static_cast<int64_t>(code);
    if (code < 224) return static_cast<int64_t>(below(80));
    constexpr std::array kBits = {7U, 15U, 16U, 30U, 31U, 32U, 47U, 63U};
    const uint64_t edge = (uint64_t{1} << kBits[code % 8]) - (code / 8 % 2);
    return static_cast<int64_t>(code < 240 ? edge : 0 - edge);
  }

  float real() {
    using Float = std::numeric_limits<float>;
    constexpr std::array kReals = {0.5F,
                                   1.0F,
                                   0.01F,
                                   3.0F,
                                   0.0F,
                                   -1.0F,
                                   1e-30F,
                                   1e30F,
                                   Float::denorm_min(),
                                   Float::max(),
                                   -Float::max(),
                                   Float::infinity(),
                                   Float::quiet_NaN()};
    return kReals[below(kReals.size())];
  }

  const lamina_quantization* quantization() {
    const size_t count = rarely() ? below(6) : 1;
    std::vector<float>& scales = scales_.emplace_back(count);
    std::vector<int32_t>& zeros = zero_points_.emplace_back(count * below(2));
    for (float& scale : scales) scale = real();
    for (int32_t& zero : zeros) zero = static_cast<int32_t>(integer());
    const size_t axis = count > 1 ? static_cast<size_t>(integer()) : 0;
    return &quantizations_.emplace_back(count, scales.data(), zeros.data(), axis);
  }

  /// Mostly like the last, since a layer's tensors must agree.
  const lamina_tensor_info* info() {
    lamina_tensor_info info = infos_.back();
    const size_t changes = below(32);
    if ((changes & 1U) != 0) info.type = type();
    if ((changes & 2U) != 0) {
      info.shape.rank = static_cast<int32_t>(rarely() ? below(12) - 2 : below(6));
      for (int32_t axis = 0; axis < std::min<int32_t>(info.shape.rank, LAMINA_MAX_RANK); ++axis)
        info.shape.extents[axis] = integer();
    }
    if ((changes & 12U) == 12) info.quantization = *quantization();
    if ((changes & 12U) == 8) info.quantization = {};
    info.constant = (changes & 16U) != 0;
    return &infos_.emplace_back(info);
  }

  lamina_type type() { return static_cast<lamina_type>((below(16) + 1) % 16); }

  lamina_value value(const Field& field) {
    using enum Field::Kind;
    lamina_value value{};
    value.name = text(field.name);
    switch (rarely() ? static_cast<Field::Kind>(below(10)) : field.kind) {
      case Bool:
        value.kind = LAMINA_VALUE_BOOL;
        value.integer = static_cast<int64_t>(below(2));
        break;
      case Int32:
      case Int64:
        value.kind = LAMINA_VALUE_INTEGER;
        value.integer = integer();
        break;
      case Float:
        value.kind = LAMINA_VALUE_NUMBER;
        value.number = real();
        break;
      case Int32Array:
      case Int64List:
        value.kind = LAMINA_VALUE_LIST;
        value.count = field.length > 0 && !rarely() ? field.length : below(10);
        value.list = list(value.count);
        break;
      case String:
      case Enum:
        value.kind = LAMINA_VALUE_TEXT;
        value.text = text(enumerator(field));
        break;
      case DataType:
        value.kind = LAMINA_VALUE_TYPE;
        value.integer = type();
        break;
      case Quantization:
        value.kind = LAMINA_VALUE_QUANTIZATION;
        value.quantization = quantization();
    }
    return value;
  }

  const char* text(std::string_view view) { return texts_.emplace_back(view).c_str(); }

 private:
  const int64_t* list(size_t count) {
    std::vector<int64_t>& items = lists_.emplace_back(count);
    for (int64_t& item : items) item = integer();
    return items.data();
  }

  std::string_view enumerator(const Field& field) {
    const std::vector<std::string_view> names = field.enumeration.values();
    return names.empty() ? "" : names[below(names.size())];
  }

  std::span<const uint8_t> bytes_;
  std::deque<lamina_tensor_info> infos_{{LAMINA_FLOAT32, {4, {2, 2, 2, 2}}, {}, false}};
  std::deque<lamina_quantization> quantizations_;
  std::deque<std::vector<float>> scales_;
  std::deque<std::vector<int32_t>> zero_points_;
  std::deque<std::vector<int64_t>> lists_;
  std::deque<std::string> texts_;
};

void convert_a_tensor(StructReader& reader, Choices& choices) {
  lamina_tensor tensor{*reader.info(), nullptr, 0};
  if (!is_ok(lamina_tensor_bytes(&tensor.info, &tensor.bytes)) || tensor.bytes > 4096) return;
  const Tensor values = choices.tensor(c::from_c(tensor.info));
  tensor.data = values.data();
  std::vector<std::byte> room(tensor.bytes * reader.below(17));
  const lamina_buffer buffer{room.data(), room.size()};
  const lamina_type type = reader.type();
  const lamina_quantization* quantization = reader.below(2) == 0 ? nullptr : reader.quantization();
  is_ok(lamina_tensor_convert(&tensor, type, quantization, &buffer));
}

Graph graph_of(const lamina_operation& asked, Choices choices) {
  Layer layer = layer_type(asked.layer).make(nullptr);
  for (const lamina_value& field : std::span(asked.fields, asked.field_count))
    layer = c::with_field(layer, field);
  Graph graph;
  std::vector<TensorId> inputs;
  for (const lamina_tensor_info* given : std::span(asked.inputs, asked.input_count)) {
    if (given == nullptr) {
      inputs.push_back(kAbsent);
      continue;
    }
    TensorInfo info = c::from_c(*given);
    const bool is_constant = std::exchange(info.constant, false) && info.shape.is_static() &&
                             info.bytes() <= kLimits.tensor_bytes;
    inputs.push_back(is_constant ? graph.add_constant(choices.tensor(info))
                                 : graph.add_input(std::to_string(inputs.size()), info));
  }
  for (const TensorId output : graph.add_multi(layer, inputs))
    graph.add_output("y" + std::to_string(graph.outputs().size()), output);
  return graph;
}

/// A yes promises that the layer builds and runs.
void ask_about_a_layer(StructReader& reader, Exercise& exercise) {
  static const std::vector<const LayerType*> kTypes = layer_types();
  const LayerType& type = *kTypes[reader.below(kTypes.size())];
  const auto backend = own(lamina_backend_free, lamina_backend_open,
                           reader.below(2) == 0 ? "CpuAcc" : "CpuRef", nullptr, 0U);
  std::vector<const lamina_tensor_info*> inputs;
  for (const Slot& slot : type.inputs) {
    const bool is_absent =
        slot.arity == Slot::Arity::Required ? reader.rarely() : reader.below(2) == 0;
    inputs.push_back(is_absent ? nullptr : reader.info());
  }
  while (reader.rarely()) inputs.push_back(reader.info());
  std::vector<lamina_value> fields;
  for (const Field& field : type.fields) {
    if (reader.below(2) != 0) fields.push_back(reader.value(field));
  }
  std::vector<lamina_tensor_info> outputs;
  while (reader.rarely()) outputs.push_back(*reader.info());

  const lamina_operation asked{reader.text(type.name), fields.size(),  fields.data(), inputs.size(),
                               inputs.data(),          outputs.size(), outputs.data()};
  const auto support = own(lamina_support_free, lamina_backend_check, backend.get(), &asked);
  if (!support) return;
  inspect(*support);
  if (!support->supported) return;
  exercise.run([&, constants = exercise.choices()](const Options& options) {
    return Model(graph_of(asked, constants), options);
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  StructReader reader({data, size});
  Exercise exercise({data, size});
  if (reader.rarely()) {
    convert_a_tensor(reader, exercise.choices());
  } else {
    ask_about_a_layer(reader, exercise);
  }
  return 0;
}

}  // namespace lamina::fuzz
