#pragma once

// Extents as importers and passes see them before the shapes are known.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "lamina/error.h"
#include "lamina/tensor.h"

namespace lamina {

/// A number, or a name for one that is not known yet. Equal names stand for equal numbers. Unequal
/// ones say nothing, so a fresh name is always safe.
class Dim {
 public:
  Dim(int64_t number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  /// Names count from 1.
  static Dim named(uint32_t name) { return {kUnknown, name}; }

  bool is_number() const { return name_ == 0; }
  /// Throws NeedsNumber if it is a name.
  int64_t number() const;
  int64_t number_or_unknown() const { return number_; }
  uint32_t name() const { return name_; }

  bool operator==(const Dim&) const = default;

 private:
  Dim(int64_t number, uint32_t name) : number_(number), name_(name) {}

  int64_t number_;
  uint32_t name_ = 0;
};

using Dims = std::vector<Dim>;

/// The elements of a tensor of integers are followed only up to this many: two for each axis.
inline constexpr int64_t kLongestList = 2 * Shape::kMaxRank;

/// What is known of a tensor that cannot be computed yet.
struct Declared {
  DataType type;
  Dims dims;
  Quantization quantization{};
};

/// Ends a translation or a rewrite that needs a number where there is only a name. Whoever tried it
/// early catches this, and leaves the layer as it is.
struct NeedsNumber : InvalidModel {
  explicit NeedsNumber(std::vector<Declared> outputs = {})
      : InvalidModel("it needs an extent or a value that is not known"),
        outputs(std::move(outputs)) {}

  /// One for each of the layer's outputs, or none.
  std::vector<Declared> outputs;
};

bool are_numbers(const Dims& dims);
/// Throws NeedsNumber unless all are numbers.
std::vector<int64_t> numbers_of(const Dims& dims);
/// With `kUnknown` for each name.
Shape shape_of(const Dims& dims);
/// The product of `whole` over the product of `part`, if it is a whole number or one name.
std::optional<Dim> quotient(Dims whole, const Dims& part);

}  // namespace lamina
