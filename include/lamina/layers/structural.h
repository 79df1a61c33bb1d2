#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/layer.h"
#include "lamina/tensor.h"

namespace lamina {

// A graph's inputs, outputs and constants are tensors, and need no layer. These three exist so that
// a backend can be asked about such a tensor; run, they pass it on.

struct Input {
  LAMINA_LAYER(Input)
};

struct Output {
  LAMINA_LAYER(Output)
};

/// Its input must be constant.
struct Constant {
  LAMINA_LAYER(Constant)
};

/// Copies a tensor between two backends' memory.
struct MemCopy {
  LAMINA_LAYER(MemCopy)
};

/// Hands a tensor to another backend without copying it.
struct MemImport {
  LAMINA_LAYER(MemImport)
};

/// Makes a tensor addressable by the host. It has no output.
struct Map {
  LAMINA_LAYER(Map)
};

/// Undoes `Map`. It has no output.
struct Unmap {
  LAMINA_LAYER(Unmap)
};

/// Passes a tensor on, after showing it to `callback` or else printing it to standard error as a
/// line of JSON.
struct Debug {
  std::string label{};
  std::function<void(const std::string& label, const Tensor&)> callback{};
  LAMINA_LAYER(Debug, label)
};

/// A named parameter of a custom operator. A bool is an integer, and a tensor a flat list.
struct CustomAttribute {
  using Value = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                             std::vector<double>, std::vector<std::string>>;

  std::string name;
  Value value;
};

/// An operator that no importer knows, or knows only without one of its options. A backend that
/// claims it by name thereby adds a custom operator.
struct StandIn {
  /// Gives the outputs for inputs of known rank. An extent may be `kUnknown`, and those that depend
  /// on it must then be too. Throws InvalidModel if the inputs or the attributes make no sense.
  using Inference = std::function<std::vector<TensorInfo>(
      const StandIn&, const std::vector<std::optional<TensorInfo>>& inputs)>;

  std::string name{};
  /// What the importer did not understand, if it knows the operator itself.
  std::string reason{};
  /// The operator's options, as the file stores them.
  std::string options{};
  /// As the file declares them.
  std::vector<TensorInfo> outputs{};
  std::vector<CustomAttribute> attributes{};
  /// Planning takes it from the first backend that has one, and it then overrules `outputs`.
  Inference inference{};
  LAMINA_LAYER(StandIn, name, reason)

  /// Null if there is no such attribute, or it is not a `T`.
  template <class T>
  const T* attribute(std::string_view wanted) const {
    for (const CustomAttribute& each : attributes) {
      if (each.name == wanted) return std::get_if<T>(&each.value);
    }
    return nullptr;
  }
};

/// What a region appears as once a backend has compiled it to one opaque program.
struct PreCompiled {
  std::string kernel{};
  std::vector<TensorInfo> outputs{};
  LAMINA_LAYER(PreCompiled, kernel)
};

/// What several layers appear as once a backend has fused them into one kernel.
struct Fused {
  std::string kernel{};
  std::vector<TensorInfo> outputs{};
  LAMINA_LAYER(Fused, kernel)
};

}  // namespace lamina
