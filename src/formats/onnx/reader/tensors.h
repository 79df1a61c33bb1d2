#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lamina/data_type.h"
#include "onnx/reader/file_model.h"

namespace lamina::onnx {

/// One of `TensorProto.DataType`.
struct ElementType {
  /// Lamina's own name for it, or else ONNX's.
  std::string_view name;
  std::optional<DataType> type{};
};

ElementType element_type(int64_t number);

/// Decodes a TensorProto, which is a part of `source.file`, and finds its external data if it has
/// any.
Initializer parse_tensor(std::string_view bytes, const Source& source);
/// The same for a SparseTensorProto. Its zeros are filled in whenever its values are wanted.
Initializer parse_sparse_tensor(std::string_view bytes, const Source& source);

}  // namespace lamina::onnx
