#include "onnx/reader/message.h"

#include <bit>
#include <cstring>

#include "core/checked.h"

namespace lamina::onnx {

using Wire = protozero::pbf_wire_type;

static_assert(std::endian::native == std::endian::little, "ONNX stores numbers little-endian");

bool Message::next() {
  try {
    if (!reader_.next()) return false;
    number_ = reader_.tag();
    wire_ = reader_.wire_type();
    if (wire_ == Wire::varint) {
      varint_ = reader_.get_uint64();
    } else if (wire_ == Wire::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      payload_ = {view.data(), view.size()};
    } else {
      const char* start = reader_.data().data();
      reader_.skip();
      payload_ = {start, reader_.data().data()};
    }
  } catch (const protozero::exception& error) {
    invalid("its protobuf encoding is broken ({})", error.what());
  }
  return true;
}

int64_t Message::integer() const {
  require(Wire::varint);
  return static_cast<int64_t>(varint_);
}

std::string_view Message::bytes() const {
  require(Wire::length_delimited);
  return payload_;
}

void Message::append_integers(std::vector<int64_t>& values) const {
  if (wire_ == Wire::varint) return values.push_back(integer());
  const std::string_view packed = bytes();
  const char* end = packed.data() + packed.size();
  try {
    for (const char* cursor = packed.data(); cursor != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&cursor, end)));
    }
  } catch (const protozero::exception& error) {
    invalid("protobuf field {} is broken ({})", number_, error.what());
  }
}

template <class T>
void Message::append_fixed(std::vector<T>& values, Wire single) const {
  if (wire_ != single) require(Wire::length_delimited);
  if (payload_.size() % sizeof(T) != 0) {
    invalid("protobuf field {} has {} bytes of {}-byte numbers", number_, payload_.size(),
            sizeof(T));
  }
  if (payload_.empty()) return;
  const size_t start = values.size();
  values.resize(start + (payload_.size() / sizeof(T)));
  std::memcpy(&values[start], payload_.data(), payload_.size());
}

void Message::append_floats(std::vector<float>& values) const {
  append_fixed(values, Wire::fixed32);
}

void Message::append_doubles(std::vector<double>& values) const {
  append_fixed(values, Wire::fixed64);
}

void Message::require(Wire type) const {
  if (wire_ != type) {
    invalid("protobuf field {} has wire type {} instead of {}", number_, static_cast<int>(wire_),
            static_cast<int>(type));
  }
}

}  // namespace lamina::onnx
