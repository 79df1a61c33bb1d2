#include "sdk/table/values.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"
#include "sdk/table/calls.h"

namespace lamina::table {
namespace {

/// In the order of `lamina_table_kind`.
using AnyValue =
    std::variant<bool, int32_t, uint32_t, int64_t, DataType, float, double, std::string,
                 std::vector<int64_t>, std::vector<double>, std::vector<std::string>, Quantization>;
static_assert(std::variant_size_v<AnyValue> == LAMINA_TABLE_QUANTIZATION + 1);

template <class T, class Variant>
constexpr size_t kPositionIn = 0;
template <class T, class First, class... Rest>
constexpr size_t kPositionIn<T, std::variant<First, Rest...>> =
    std::is_same_v<T, First> ? 0 : 1 + kPositionIn<T, std::variant<Rest...>>;

DataType decode_type(int64_t number) {
  if (number < 0 || number > static_cast<int64_t>(DataType::UInt4))
    throw InvalidArgument(fmt::format("there is no data type number {}", number));
  return static_cast<DataType>(number);
}

Quantization decode_quantization(const lamina_table_tensor& tensor) {
  if (tensor.scale_count == 0) return {};
  return {{tensor.scales, tensor.scales + tensor.scale_count},
          {tensor.zero_points, tensor.zero_points + tensor.scale_count},
          tensor.scaled_axis};
}

std::vector<std::string> decode_texts(std::span<const lamina_table_text> texts) {
  std::vector<std::string> strings;
  for (const lamina_table_text text : texts) strings.push_back(from_text(text));
  return strings;
}

AnyValue decode_any(const lamina_table_value& value) {
  const auto list = [&]<class T>(const T* first) {
    return std::vector<T>(first, first + value.count);
  };
  switch (value.kind) {
    case LAMINA_TABLE_BOOL:
      return value.integer != 0;
    case LAMINA_TABLE_INT32:
      return static_cast<int32_t>(value.integer);
    case LAMINA_TABLE_UINT32:
      return static_cast<uint32_t>(value.integer);
    case LAMINA_TABLE_INT64:
      return value.integer;
    case LAMINA_TABLE_DATA_TYPE:
      return decode_type(value.integer);
    case LAMINA_TABLE_FLOAT32:
      return static_cast<float>(value.real);
    case LAMINA_TABLE_FLOAT64:
      return value.real;
    case LAMINA_TABLE_TEXT:
      return from_text({static_cast<const char*>(value.items), value.count});
    case LAMINA_TABLE_INTEGERS:
      return list(static_cast<const int64_t*>(value.items));
    case LAMINA_TABLE_REALS:
      return list(static_cast<const double*>(value.items));
    case LAMINA_TABLE_TEXTS:
      return decode_texts({static_cast<const lamina_table_text*>(value.items), value.count});
    case LAMINA_TABLE_QUANTIZATION:
      return decode_quantization(*static_cast<const lamina_table_tensor*>(value.items));
    default:
      throw InvalidArgument(fmt::format("{} is of an unknown kind", quote(from_text(value.name))));
  }
}

template <class Variant>
Variant decode_as(const lamina_table_value& value) {
  return std::visit(
      [&]<class T>(const T& held) -> Variant {
        if constexpr (kPositionIn<T, Variant> < std::variant_size_v<Variant>) {
          return Variant(std::in_place_type<T>, held);
        } else {
          throw InvalidArgument(
              fmt::format("{} is of the wrong kind", quote(from_text(value.name))));
        }
      },
      decode_any(value));
}

bool is_same(const FieldValue& a, const FieldValue& b) {
  const auto* real = std::get_if<double>(&a);
  return a == b && (real == nullptr || std::signbit(*real) == std::signbit(std::get<double>(b)));
}

}  // namespace

template <class T>
const T& Encoder::keep(T value) {
  const auto kept = std::make_shared<const T>(std::move(value));
  kept_.push_back(kept);
  return *kept;
}

std::span<const lamina_table_text> Encoder::texts(std::span<const std::string> texts) {
  std::vector<lamina_table_text> encoded;
  for (const std::string& text : texts) encoded.push_back(to_text(text));
  return keep(std::move(encoded));
}

template <class Variant>
lamina_table_value Encoder::value(std::string_view name, const Variant& held) {
  lamina_table_value encoded{};
  encoded.name = to_text(name);
  std::visit(
      [&]<class T>(const T& own) {
        encoded.kind = kPositionIn<T, AnyValue>;
        if constexpr (std::is_floating_point_v<T>) {
          encoded.real = own;
        } else if constexpr (std::is_scalar_v<T>) {
          encoded.integer = static_cast<int64_t>(own);
        } else if constexpr (std::is_same_v<T, Quantization>) {
          encoded.items = &keep(tensor(keep(TensorInfo{.quantization = own})));
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          encoded.items = texts(own).data();
          encoded.count = own.size();
        } else {
          encoded.items = own.data();
          encoded.count = own.size();
        }
      },
      held);
  return encoded;
}

lamina_table_values Encoder::settings(std::span<const Setting> settings) {
  std::vector<lamina_table_value> values;
  for (const Setting& setting : settings) values.push_back(value(setting.name, setting.value));
  return {keep(std::move(values)).data(), settings.size()};
}

lamina_table_refusal Encoder::refusal(const Refusal& refusal) {
  return {to_text(refusal.rule),          to_text(refusal.slot),   to_text(refusal.found),
          texts(refusal.accepted).data(), refusal.accepted.size(), to_text(refusal.text)};
}

lamina_table_indices Encoder::indices(std::vector<uint32_t> indices) {
  const std::vector<uint32_t>& kept = keep(std::move(indices));
  return {kept.data(), kept.size()};
}

lamina_table_tensor Encoder::tensor(const TensorInfo& info) {
  lamina_table_tensor encoded{};
  encoded.type = static_cast<int32_t>(info.type);
  encoded.rank = info.shape.is_ranked() ? static_cast<int32_t>(info.shape.rank()) : -1;
  encoded.extents = info.shape.begin();
  encoded.scale_count = info.quantization.scales().size();
  encoded.scales = info.quantization.scales().data();
  encoded.zero_points = info.quantization.zero_points().data();
  encoded.scaled_axis = info.quantization.axis();
  encoded.is_constant = info.constant;
  return encoded;
}

lamina_table_layer Encoder::layer(const Layer& layer, lamina_table_indices inputs,
                                  lamina_table_indices outputs) {
  lamina_table_layer encoded{};
  encoded.type = to_text(layer.type_name());
  encoded.inputs = inputs;
  encoded.outputs = outputs;
  const Layer plain = layer.type().make(nullptr);
  std::vector<lamina_table_value> values;
  for (const Field& field : layer.type().fields) {
    FieldValue own = field.get(layer);
    if (!is_same(own, field.get(plain))) values.push_back(value(field.name, keep(std::move(own))));
  }
  encoded.fields.count = values.size();
  if (const auto* custom = layer.get_if<StandIn>()) {
    for (const auto& [name, own] : custom->attributes) values.push_back(value(name, own));
    encoded.attributes.count = custom->attributes.size();
    encoded.options = to_text(custom->options);
  }
  encoded.fields.items = keep(std::move(values)).data();
  encoded.attributes.items = encoded.fields.items + encoded.fields.count;
  return encoded;
}

lamina_table_graph Encoder::lone_layer(const Layer* layer,
                                       std::span<const TensorInfo* const> inputs,
                                       std::span<const TensorInfo* const> outputs) {
  std::vector<lamina_table_tensor> tensors;
  const auto add = [&](std::span<const TensorInfo* const> infos) {
    std::vector<uint32_t> positions;
    for (const TensorInfo* info : infos) {
      positions.push_back(info != nullptr ? static_cast<uint32_t>(tensors.size()) : kNoTensor);
      if (info != nullptr) tensors.push_back(tensor(*info));
    }
    return indices(std::move(positions));
  };
  lamina_table_layer encoded{};
  encoded.inputs = add(inputs);
  encoded.outputs = add(outputs);
  if (layer != nullptr) encoded = this->layer(*layer, encoded.inputs, encoded.outputs);
  const size_t count = tensors.size();
  return {keep(std::move(tensors)).data(), count, &keep(encoded), 1};
}

lamina_table_graph Encoder::lone_layer(const Layer& layer, const InputInfos& inputs,
                                       std::span<const TensorInfo> outputs) {
  std::vector<const TensorInfo*> infos;
  for (const std::optional<TensorInfo>& input : inputs) infos.push_back(input ? &*input : nullptr);
  for (const TensorInfo& output : outputs) infos.push_back(&output);
  return lone_layer(&layer, std::span(infos).first(inputs.size()),
                    std::span(infos).last(outputs.size()));
}

std::vector<Setting> decode(lamina_table_values settings) {
  std::vector<Setting> decoded;
  for (const lamina_table_value& value : std::span(settings.items, settings.count))
    decoded.push_back({from_text(value.name), decode_as<SettingValue>(value)});
  return decoded;
}

Refusal decode(const lamina_table_refusal& refusal) {
  return {from_text(refusal.rule), from_text(refusal.slot), from_text(refusal.found),
          decode_texts({refusal.accepted, refusal.accepted_count}), from_text(refusal.text)};
}

TensorInfo decode(const lamina_table_tensor& tensor) {
  return {tensor.rank < 0 ? Shape::unranked() : Shape(std::span(tensor.extents, tensor.rank)),
          decode_type(tensor.type), decode_quantization(tensor), tensor.is_constant};
}

InputInfos decode_inputs(const lamina_table_layer& layer, const lamina_table_graph& graph) {
  InputInfos inputs;
  for (const uint32_t input : items_of(layer.inputs))
    inputs.push_back(input != kNoTensor ? std::optional(decode(graph.tensors[input]))
                                        : std::nullopt);
  return inputs;
}

std::vector<TensorInfo> decode_outputs(const lamina_table_layer& layer,
                                       const lamina_table_graph& graph) {
  std::vector<TensorInfo> outputs;
  for (const uint32_t output : items_of(layer.outputs))
    outputs.push_back(decode(graph.tensors[output]));
  return outputs;
}

Layer decode(const lamina_table_layer& layer, const lamina_table_graph& graph) {
  const LayerType& type = layer_type(from_text(layer.type));
  Layer decoded = type.make(nullptr);
  if (decoded.is<PreCompiled>()) decoded = PreCompiled{{}, decode_outputs(layer, graph)};
  if (decoded.is<Fused>()) decoded = Fused{{}, decode_outputs(layer, graph)};
  if (decoded.is<StandIn>()) {
    StandIn custom{.options = from_text(layer.options), .outputs = decode_outputs(layer, graph)};
    for (const lamina_table_value& value :
         std::span(layer.attributes.items, layer.attributes.count))
      custom.attributes.push_back(
          {from_text(value.name), decode_as<CustomAttribute::Value>(value)});
    decoded = std::move(custom);
  }
  for (const lamina_table_value& value : std::span(layer.fields.items, layer.fields.count)) {
    const std::string name = from_text(value.name);
    const auto field = std::ranges::find(type.fields, name, &Field::name);
    if (field == type.fields.end())
      throw InvalidArgument(fmt::format("{} has no field {}", type.name, quote(name)));
    decoded = field->with(decoded, decode_as<FieldValue>(value));
  }
  return decoded;
}

}  // namespace lamina::table
