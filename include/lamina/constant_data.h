#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "lamina/export.h"
#include "lamina/tensor.h"

namespace lamina {

/// The values of a constant tensor, with an identity that packed forms of them are cached under.
/// Copies are the same constant. Safe to use from any thread.
class LAMINA_API ConstantData {
 public:
  /// Where the values of a constant come from, if it does not hold them.
  struct Origin {
    enum class Kind : uint8_t { Computed, InMemory, InFile };

    Kind kind = Kind::Computed;
    std::function<Tensor()> produce;
    /// Bytes that decide the values in any process, and are quicker to get. It may be left empty.
    std::function<std::string()> identify{};
    /// The `key()` of another constant that this one stands for, if it does.
    std::string key{};
  };

  /// No constant; tests false.
  ConstantData() = default;
  /// Shares `value`, which must not change afterwards. A merely borrowed tensor is copied.
  explicit ConstantData(const Tensor& value);
  /// A constant that is computed whenever it is wanted and nobody still holds the last result, so
  /// that transposed or rescaled weights take no memory once they are packed.
  ConstantData(const TensorInfo& info, std::function<Tensor()> compute);
  ConstantData(const TensorInfo& info, Origin origin);

  explicit operator bool() const { return state_ != nullptr; }
  const TensorInfo& info() const;
  /// Whether the values stay in the model's file, and take no memory until they are wanted.
  bool is_in_file() const;
  /// Hold the result for as long as its data are in use. Throws FileError if they have to be read
  /// from a file that has changed.
  Tensor value() const;
  /// The same bytes under another description of the same size. Nothing is read or computed.
  ConstantData viewed_as(const TensorInfo& info) const;
  /// Constants with equal keys have equal values. Small ones are keyed by their content.
  const std::string& key() const;
  /// Like a key, but it holds between processes too. The first call may have to read the values.
  const std::string& fingerprint() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lamina
