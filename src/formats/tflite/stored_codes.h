// Weights of 4 or 8 bits in the form in which layers on floats can read them as they are.
#pragma once

#include <optional>

#include "graph/codes.h"
#include "tflite/model_file.h"

namespace lamina::tflite {

/// `Codes` outside any graph, so that an operator that has to wait can keep them.
struct StoredCodes {
  Decompress coding;
  ConstantData codes;
  ConstantData scales;
  /// May be empty.
  ConstantData zero_points{};

  Codes in(Graph& graph) const;
};

/// For a tensor with blocks, or a large quantised matrix of 4 bits. Throws InvalidModel, naming the
/// tensor, if its blocks' scales or zero points do not fit it.
std::optional<StoredCodes> stored_codes(const FileGraph& graph, const FileTensor& tensor);

}  // namespace lamina::tflite
