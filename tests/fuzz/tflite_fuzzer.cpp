// The tree is read and written by the schema's own reflection tables, so every field that the
// reader knows is mutated.

#include <array>

#include "exercise.h"
#include "schema_generated.h"
#include "tree.h"

namespace lamina::fuzz {
namespace {

namespace fb = flatbuffers;
namespace schema = tflite::schema;

/// Calls `use` with a value of the scalar type that `code` names.
void with_scalar_type(fb::TypeCode code, const auto& use) {
  switch (code.base_type) {
    case fb::ET_FLOAT:
      return use(float{});
    case fb::ET_LONG:
    case fb::ET_ULONG:
      return use(int64_t{});
    case fb::ET_INT:
    case fb::ET_UINT:
      return use(int32_t{});
    case fb::ET_SHORT:
    case fb::ET_USHORT:
      return use(uint16_t{});
    default:
      return use(uint8_t{});
  }
}

template <class Scalar>
using StoredAs = std::conditional_t<std::is_same_v<Scalar, float>, float, int64_t>;

bool is_bytes(fb::TypeCode code) {
  return code.base_type == fb::ET_STRING || (code.base_type == fb::ET_UCHAR && code.is_repeating);
}

fb::voffset_t slot_of(uint32_t number) {
  return fb::FieldIndexToOffset(static_cast<fb::voffset_t>(number));
}

/// The table in field `number`. A union's is named by the field before it, and may be unknown.
const fb::TypeTable* table_type(const fb::TypeTable& outer, uint32_t number, const Fields& fields) {
  const fb::TypeTable* type = outer.type_refs[outer.type_codes[number].sequence_ref]();
  if (type->st != fb::ST_UNION) return type;
  const auto member = value_of<uint8_t>(fields, number - 1);
  for (size_t index = 1; index < type->num_elems; ++index) {
    const int64_t value =
        type->values != nullptr ? type->values[index] : static_cast<int64_t>(index);
    if (value == member) return type->type_refs[type->type_codes[index].sequence_ref]();
  }
  return nullptr;
}

void read_scalars(const fb::Table& table, uint32_t number, fb::TypeCode code, Fields& fields) {
  with_scalar_type(code, [&]<class Scalar>(Scalar) {
    const auto add = [&](const uint8_t* place) {
      Scalar value{};
      std::memcpy(&value, place, sizeof(value));
      fields.push_back({number, StoredAs<Scalar>{value}});
    };
    if (!code.is_repeating) return add(table.GetAddressOf(slot_of(number)));
    const auto& list = *table.GetPointer<const fb::Vector<uint8_t>*>(slot_of(number));
    for (size_t index = 0; index < list.size(); ++index) add(list.Data() + index * sizeof(Scalar));
  });
}

Fields read_table(const fb::Table& table, const fb::TypeTable& type) {
  Fields fields;
  for (uint32_t number = 0; number < type.num_elems; ++number) {
    const fb::TypeCode code = type.type_codes[number];
    const fb::voffset_t slot = slot_of(number);
    if (!table.CheckField(slot)) continue;
    if (is_bytes(code)) {
      fields.push_back({number, table.GetPointer<const fb::String*>(slot)->str()});
    } else if (code.base_type != fb::ET_SEQUENCE) {
      read_scalars(table, number, code, fields);
    } else if (const fb::TypeTable* inner = table_type(type, number, fields); code.is_repeating) {
      for (const fb::Table* item :
           *table.GetPointer<const fb::Vector<fb::Offset<fb::Table>>*>(slot)) {
        fields.push_back({number, read_table(*item, *inner)});
      }
    } else if (inner != nullptr) {
      fields.push_back({number, read_table(*table.GetPointer<const fb::Table*>(slot), *inner)});
    }
  }
  return fields;
}

class Writer {
 public:
  std::string write(const Fields& model) {
    builder_.Finish(table(model, *schema::ModelTypeTable()), schema::ModelIdentifier());
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  using Offset = fb::Offset<void>;

  Offset table(const Fields& fields, const fb::TypeTable& type) {
    std::vector<Offset> offsets;
    for (uint32_t number = 0; number < type.num_elems; ++number) {
      offsets.push_back(out_of_line(fields, type, number));
    }
    const fb::uoffset_t start = builder_.StartTable();
    for (uint32_t number = 0; number < type.num_elems; ++number) {
      const fb::TypeCode code = type.type_codes[number];
      builder_.AddOffset(slot_of(number), offsets[number]);
      if (code.is_repeating || code.base_type >= fb::ET_STRING) continue;
      with_scalar_type(code, [&]<class Scalar>(Scalar) {
        const auto values = list_of<Scalar, StoredAs<Scalar>>(fields, number);
        if (!values.empty()) builder_.AddElement(slot_of(number), values.back());
      });
    }
    return builder_.EndTable(start);
  }

  /// Null for a scalar, or a field that is absent.
  Offset out_of_line(const Fields& fields, const fb::TypeTable& type, uint32_t number) {
    const fb::TypeCode code = type.type_codes[number];
    if (is_bytes(code)) {
      const auto texts = find_all<std::string>(fields, number);
      return texts.empty() ? Offset() : builder_.CreateString(*texts.back()).Union();
    }
    if (code.base_type == fb::ET_SEQUENCE) {
      const fb::TypeTable* inner = table_type(type, number, fields);
      const auto items = find_all<Fields>(fields, number);
      if (inner == nullptr || items.empty()) return {};
      if (!code.is_repeating) return table(*items.back(), *inner);
      std::vector<Offset> tables;
      for (const Fields* item : items) tables.push_back(table(*item, *inner));
      return builder_.CreateVector(tables).Union();
    }
    Offset list;
    with_scalar_type(code, [&]<class Scalar>(Scalar) {
      const auto values = list_of<Scalar, StoredAs<Scalar>>(fields, number);
      if (code.is_repeating && !values.empty()) list = builder_.CreateVector(values).Union();
    });
    return list;
  }

  fb::FlatBufferBuilder builder_;
};

/// From one of the generated `VT_` offsets, which count bytes after a vtable's two sizes.
constexpr uint32_t number_of(fb::voffset_t slot) { return (slot / sizeof(fb::voffset_t)) - 2; }

/// By `TensorType`.
constexpr std::array kElementBits = {32,  16, 32, 8, 64, 0,  8, 16, 64, 8, 64,
                                     128, 64, 0,  0, 32, 16, 4, 16, 2,  4};

void repair_tensor(const Fields& tensor, const std::vector<Fields*>& buffers) {
  using schema::Tensor;
  const auto buffer = value_of<uint32_t>(tensor, number_of(Tensor::VT_BUFFER));
  const auto type = value_of<uint8_t>(tensor, number_of(Tensor::VT_TYPE));
  const bool is_sparse = !find_all<Fields>(tensor, number_of(Tensor::VT_SPARSITY)).empty();
  if (is_sparse || buffer >= buffers.size() || type >= kElementBits.size()) return;
  for (auto* data : find_all<std::string>(*buffers[buffer], number_of(schema::Buffer::VT_DATA))) {
    fit_data(*data, list_of<int64_t>(tensor, number_of(Tensor::VT_SHAPE)), kElementBits[type]);
  }
}

}  // namespace

std::optional<Fields> decode(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  constexpr fb::uoffset_t kDepth = 16;
  constexpr fb::uoffset_t kMostTables = 5000;
  fb::Verifier verifier(data, bytes.size(), kDepth, kMostTables);
  if (!schema::VerifyModelBuffer(verifier)) return std::nullopt;
  return read_table(*fb::GetRoot<fb::Table>(data), *schema::ModelTypeTable());
}

std::string encode(const Fields& file) { return Writer().write(file); }

void repair(Fields& file) {
  const auto buffers = find_all<Fields>(file, number_of(schema::Model::VT_BUFFERS));
  for (Fields* graph : find_all<Fields>(file, number_of(schema::Model::VT_SUBGRAPHS))) {
    for (Fields* tensor : find_all<Fields>(*graph, number_of(schema::SubGraph::VT_TENSORS))) {
      repair_tensor(*tensor, buffers);
    }
  }
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return exercise_file({data, size});
}

}  // namespace lamina::fuzz
