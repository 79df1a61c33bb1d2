#pragma once

#include <optional>
#include <string>

#include "lamina/export.h"
#include "lamina/tensor.h"

namespace lamina {

/// Says why quantising `reals` for `input` would lose their meaning, if it would: they hold a NaN,
/// or are plainly on another scale than the input's. Values that pass its range slightly or rarely
/// are no fault, since calibration expects those to be clamped.
///
/// The text completes "the array holds ...".
LAMINA_API std::optional<std::string> quantization_fault(const Tensor& reals,
                                                         const TensorInfo& input);

}  // namespace lamina
