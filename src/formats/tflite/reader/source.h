#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schema_generated.h"
#include "tflite/model_file.h"

namespace lamina::tflite {

/// A verified file, through which the reader copies things out. The tables of a hostile file can
/// all point at one long vector, so the total that is copied is held in proportion to its size.
class Source {
 public:
  /// Throws InvalidModel if the file fails the FlatBuffers verifier.
  Source(const SharedBytes& file, std::span<const Tensor> external);

  const schema::Model& model() const { return *schema::GetModel(file_.bytes.data()); }
  /// Verifies a table that the schema does not describe, as far as its list of fields.
  void verify_table(const void* table) const;

  std::string copy(const flatbuffers::String* text);
  std::string copy(std::span<const std::byte> bytes);
  template <class T>
  std::vector<T> copy(const flatbuffers::Vector<T>* vector) {
    if (vector == nullptr || vector->size() == 0) return {};
    charge(vector->size() * sizeof(T));
    // The verifier does not promise that 8-byte elements are aligned.
    std::vector<T> values(vector->size());
    std::memcpy(values.data(), vector->Data(), values.size() * sizeof(T));
    return values;
  }

  /// Bytes that lie either in a vector or, in a large file, at an offset behind the tables.
  std::span<const std::byte> bytes(const flatbuffers::Vector<uint8_t>* vector, uint64_t offset,
                                   uint64_t size) const;
  /// Whether the tensor's data are outside the file, and were not supplied.
  bool lacks_data_of(const schema::Tensor& tensor) const {
    return tensor.external_buffer() > external_.size();
  }
  /// Otherwise, its data as a vector of `type`; tests false if it has none.
  ConstantData data_of(const schema::Tensor& tensor, DataType type);

 private:
  flatbuffers::Verifier verifier() const;
  ConstantData buffer(uint32_t index, DataType type);
  void charge(size_t bytes);

  SharedBytes file_;
  std::span<const Tensor> external_;
  size_t allowance_;
  std::map<std::pair<uint32_t, DataType>, ConstantData> buffers_;
};

/// The tables of a vector that may be left out.
template <class T>
std::vector<const T*> tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* vector) {
  if (vector == nullptr) return {};
  return {vector->begin(), vector->end()};
}

FileTensor read_tensor(Source& source, const schema::Tensor& tensor, const Limits& limits);
std::vector<Option> read_options(Source& source, const schema::Operator& op);

}  // namespace lamina::tflite
