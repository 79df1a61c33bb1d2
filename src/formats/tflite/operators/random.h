#pragma once

#include "tflite/model_file.h"

namespace lamina::tflite {

/// Gives each random operator two more inputs, which are variable tensors: how far it has come in
/// its numbers, and the session's seed if it has none of its own.
ModelFile with_random_state(ModelFile model);

}  // namespace lamina::tflite
