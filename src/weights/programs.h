#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lamina/tensor.h"

namespace lamina {

/// What backends have compiled, for as long as some model in the process holds it. `make` is called
/// if there is none under `key`; whoever else asks for that key meanwhile waits for it.
std::shared_ptr<const Tensor> shared_program(const std::string& key,
                                             const std::function<Tensor()>& make);

}  // namespace lamina
