#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "tflite/reader/source.h"

namespace lamina::tflite {
namespace {

using flatbuffers::Table;
using flatbuffers::TypeTable;
using flatbuffers::voffset_t;

/// The description of a union's member; one that the schema leaves out has no fields.
const TypeTable& member(const TypeTable& options, int64_t type) {
  const std::span<const int64_t> types(options.values, options.num_elems);
  const auto found = std::ranges::find(types, type);
  if (found == types.end()) return *schema::NoOptionsTypeTable();
  return *options.type_refs[options.type_codes[found - types.begin()].sequence_ref]();
}

template <class T>
std::vector<double> read_list(Source& source, const Table& table, voffset_t field) {
  const std::vector<T> values = source.copy(table.GetPointer<const flatbuffers::Vector<T>*>(field));
  return {values.begin(), values.end()};
}

Option read_field(Source& source, const Table& table, voffset_t field, const char* name,
                  flatbuffers::TypeCode code) {
  Option option{name};
  const bool is_list = code.is_repeating != 0;
  if (code.base_type == flatbuffers::ET_STRING) {
    option.text = source.copy(table.GetPointer<const flatbuffers::String*>(field));
  } else if (code.base_type == flatbuffers::ET_FLOAT) {
    if (is_list) return {name, 0, read_list<float>(source, table, field)};
    option.number = table.GetField<float>(field, 0);
  } else if (code.base_type == flatbuffers::ET_INT) {
    if (is_list) return {name, 0, read_list<int32_t>(source, table, field)};
    option.number = table.GetField<int32_t>(field, 0);
  } else if (code.base_type == flatbuffers::ET_LONG) {
    if (is_list) return {name, 0, read_list<int64_t>(source, table, field)};
    option.bits = table.GetField<int64_t>(field, 0);
    option.number = static_cast<double>(option.bits);
  } else {
    if (is_list) return {name, 0, read_list<uint8_t>(source, table, field)};
    option.number = table.GetField<int8_t>(field, 0);
  }
  return option;
}

void read_union(Source& source, const TypeTable& options_union, int64_t type, const void* value,
                std::vector<Option>& options) {
  if (type == 0 || value == nullptr) return;
  source.verify_table(value);
  const TypeTable& known = member(options_union, type);
  const auto& table = *static_cast<const Table*>(value);
  // A vtable starts with its own size and the table's.
  const size_t entries = flatbuffers::ReadScalar<voffset_t>(table.GetVTable()) / sizeof(voffset_t);
  for (voffset_t index = 0; index + 2U < entries; ++index) {
    const auto field = static_cast<voffset_t>((index + 2U) * sizeof(voffset_t));
    if (!table.CheckField(field)) continue;
    if (index >= known.num_elems) {
      // No translator reads an option of this name, so the operator is refused.
      options.push_back({fmt::format("field {}", index), 1});
      return;
    }
    options.push_back(
        read_field(source, table, field, known.names[index], known.type_codes[index]));
  }
}

/// A FlexBuffers map that has been verified, if the bytes hold one.
struct OptionMap {
  explicit OptionMap(std::string_view bytes) : copy(bytes.begin(), bytes.end()) {
    // The copy is aligned, and its padding ends a key that would run off the end.
    copy.resize(bytes.size() + sizeof(uint64_t));
    std::vector<uint8_t> visited;
    if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited)) return;
    const flexbuffers::Reference root = flexbuffers::GetRoot(copy.data(), bytes.size());
    if (root.IsMap()) map = root.AsMap();
  }

  std::vector<uint8_t> copy;
  std::optional<flexbuffers::Map> map;
};

/// Counts what it copies, since any number of entries can point at one long text or list.
class AttributeReader {
 public:
  explicit AttributeReader(size_t bytes) : room_(16 * bytes) {}

  std::string text(flexbuffers::Reference value) {
    std::string copied = value.IsKey() ? value.AsKey() : value.AsString().str();
    spend(copied.size());
    return copied;
  }

  std::optional<CustomAttribute::Value> read(flexbuffers::Reference value) {
    if (is_integer(value)) return value.AsInt64();
    if (value.IsFloat()) return value.AsDouble();
    if (value.IsString()) return text(value);
    if (value.IsUntypedVector()) return read_list(value.AsVector());
    if (value.IsTypedVector()) return read_list(value.AsTypedVector());
    if (value.IsFixedTypedVector()) return read_list(value.AsFixedTypedVector());
    return std::nullopt;
  }

 private:
  static bool is_integer(flexbuffers::Reference value) {
    return value.IsIntOrUint() || value.IsBool();
  }

  void spend(size_t amount) {
    if (amount > room_) invalid("its options repeat their values too often");
    room_ -= amount;
  }

  std::optional<CustomAttribute::Value> read_list(const auto& list) {
    spend(list.size() * sizeof(double));
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<std::string> texts;
    for (size_t i = 0; i < list.size(); ++i) {
      if (is_integer(list[i])) integers.push_back(list[i].AsInt64());
      if (list[i].IsNumeric()) reals.push_back(list[i].AsDouble());
      if (list[i].IsString()) texts.push_back(text(list[i]));
    }
    if (integers.size() == list.size()) return integers;
    if (reals.size() == list.size()) return reals;
    if (texts.size() == list.size()) return texts;
    return std::nullopt;
  }

  size_t room_;
};

}  // namespace

std::vector<Option> read_options(Source& source, const schema::Operator& op) {
  std::vector<Option> options;
  read_union(source, *schema::BuiltinOptionsTypeTable(),
             static_cast<int64_t>(op.builtin_options_type()), op.builtin_options(), options);
  read_union(source, *schema::BuiltinOptions2TypeTable(),
             static_cast<int64_t>(op.builtin_options2_type()), op.builtin_options2(), options);
  return options;
}

std::vector<Option> read_option_map(std::string_view bytes) {
  constexpr size_t kLongest = 4096;
  if (bytes.size() > kLongest) invalid("its options take {} bytes", bytes.size());
  const OptionMap held(bytes);
  if (!held.map) invalid("its {} bytes of options are not a FlexBuffers map", bytes.size());
  const flexbuffers::Map& map = *held.map;
  std::vector<Option> options;
  for (size_t i = 0; i < map.size(); ++i) {
    const std::string name = map.Keys()[i].AsKey();
    // Converters keep their own notes under such names.
    if (name.starts_with('_')) continue;
    const flexbuffers::Reference value = map.Values()[i];
    if (!value.IsNumeric() && !value.IsBool()) {
      throw UnsupportedModel(fmt::format("option {} is not a number", quote(name)));
    }
    options.push_back({name, value.AsDouble()});
  }
  return options;
}

std::vector<CustomAttribute> read_custom_attributes(std::string_view bytes) {
  const OptionMap held(bytes);
  AttributeReader reader(bytes.size());
  std::vector<CustomAttribute> attributes;
  for (size_t i = 0; held.map && i < held.map->size(); ++i) {
    if (auto value = reader.read(held.map->Values()[i]))
      attributes.push_back({reader.text(held.map->Keys()[i]), std::move(*value)});
  }
  return attributes;
}

}  // namespace lamina::tflite
