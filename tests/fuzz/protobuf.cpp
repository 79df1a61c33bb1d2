#include "protobuf.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace lamina::fuzz {
namespace {

constexpr int kDeepest = 64;

std::optional<int> inner_kind(Nestings nestings, int outer, uint32_t number) {
  for (const Nesting& nesting : nestings) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return std::nullopt;
}

Fields read_message(protozero::pbf_reader reader, Nestings nestings, int kind, int depth) {
  using Wire = protozero::pbf_wire_type;
  Fields fields;
  while (reader.next()) {
    const uint32_t number = reader.tag();
    const std::optional<int> inner = inner_kind(nestings, kind, number);
    if (reader.wire_type() == Wire::varint) {
      fields.push_back({number, reader.get_int64()});
    } else if (reader.wire_type() == Wire::fixed32) {
      fields.push_back({number, reader.get_float()});
    } else if (reader.wire_type() != Wire::length_delimited) {
      reader.skip();
    } else if (inner && depth < kDeepest) {
      fields.push_back({number, read_message(reader.get_message(), nestings, *inner, depth + 1)});
    } else {
      fields.push_back({number, reader.get_string()});
    }
  }
  return fields;
}

void visit_messages(Fields& message, Nestings nestings, int kind, int wanted,
                    const std::function<void(Fields&)>& visit) {
  if (kind == wanted) visit(message);
  for (Field& field : message) {
    auto* fields = std::get_if<Fields>(&field.value);
    const std::optional<int> inner = inner_kind(nestings, kind, field.number);
    if (fields != nullptr && inner) visit_messages(*fields, nestings, *inner, wanted, visit);
  }
}

}  // namespace

std::optional<Fields> decode_protobuf(std::string_view bytes, Nestings nestings) {
  try {
    return read_message({bytes.data(), bytes.size()}, nestings, 0, 0);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

std::string encode_protobuf(const Fields& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [number, value] : message) {
    if (number == 0) continue;  // Protobuf counts from 1.
    if (const auto* integer = std::get_if<int64_t>(&value)) writer.add_int64(number, *integer);
    if (const auto* real = std::get_if<float>(&value)) writer.add_float(number, *real);
    if (const auto* text = std::get_if<std::string>(&value)) writer.add_string(number, *text);
    if (const auto* inner = std::get_if<Fields>(&value)) {
      writer.add_message(number, encode_protobuf(*inner));
    }
  }
  return bytes;
}

void for_each_message(Fields& file, Nestings nestings, int kind,
                      const std::function<void(Fields&)>& visit) {
  visit_messages(file, nestings, 0, kind, visit);
}

}  // namespace lamina::fuzz
