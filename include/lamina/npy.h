#pragma once

// NumPy's .npy files.

#include <string>

#include "lamina/export.h"
#include "lamina/tensor.h"

namespace lamina {

/// Reads an array of real numbers or bools, in any version, byte order and axis order. Throws
/// FileError, which names the file and the cause, on anything else.
LAMINA_API Tensor read_npy(const std::string& path);

/// Writes the stored values, so a quantised tensor gives integers. NumPy has no bfloat16 and no
/// 4-bit integers, which are widened to float32 and to bytes. Throws FileError.
LAMINA_API void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace lamina
