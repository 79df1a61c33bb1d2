#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace lamina::onnx {

/// Walks the fields of a protobuf message. Unlike protozero, which asserts, it throws InvalidModel
/// on bytes that are not what was asked for.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, if there is one. A field that is not read is skipped.
  bool next();
  template <class Field>
  Field field() const {
    return static_cast<Field>(number_);
  }

  int64_t integer() const;
  /// A string, or an embedded message.
  std::string_view bytes() const;
  /// Whether a repeated field of numbers is in its packed form.
  bool is_packed() const { return wire_ == protozero::pbf_wire_type::length_delimited; }
  /// These take a repeated field in its packed form, or one element of it.
  void append_integers(std::vector<int64_t>& values) const;
  void append_floats(std::vector<float>& values) const;
  void append_doubles(std::vector<double>& values) const;

 private:
  void require(protozero::pbf_wire_type type) const;
  template <class T>
  void append_fixed(std::vector<T>& values, protozero::pbf_wire_type single) const;

  protozero::pbf_reader reader_;
  uint32_t number_ = 0;
  protozero::pbf_wire_type wire_{};
  uint64_t varint_ = 0;
  std::string_view payload_;
};

}  // namespace lamina::onnx
