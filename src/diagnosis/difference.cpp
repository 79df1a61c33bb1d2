#include "diagnosis/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backend/elements.h"

namespace lamina {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A float result smaller than this may be all that cancellation has left of larger terms.
constexpr double kSmallestScale = 0.01;

}  // namespace

double error_between(const Tensor& found, const Tensor& reference) {
  if (found.shape() != reference.shape()) return kInfinity;
  const ElementReader ours(found.info(), found.data());
  const ElementReader theirs(reference.info(), reference.data());
  const bool floats = is_float(reference.type());
  double difference = 0;
  double scale = floats ? kSmallestScale : reference.info().quantization.scale();
  for (size_t index = 0, count = reference.info().elements(); index < count; ++index) {
    const double a = ours.real(index);
    const double b = theirs.real(index);
    if (std::isfinite(a) != std::isfinite(b)) return kInfinity;
    if (std::isinf(b) && a == -b) return kInfinity;
    if (!std::isfinite(b)) continue;
    difference = std::max(difference, std::abs(a - b));
    scale = std::max(scale, std::abs(b));
    // Large integers can differ and still round to one real.
    if (!floats && a == b && ours.integer(index) != theirs.integer(index))
      difference = std::max<double>(difference, reference.info().quantization.scale());
  }
  return difference / scale;
}

double share_that_differs(const Tensor& found, const Tensor& reference) {
  if (found.shape() != reference.shape()) return 1;
  const ElementReader ours(found.info(), found.data());
  const ElementReader theirs(reference.info(), reference.data());
  const size_t count = reference.info().elements();
  double different = 0;
  for (size_t index = 0; index < count; ++index)
    different += ours.integer(index) != theirs.integer(index) ? 1 : 0;
  return different / static_cast<double>(std::max<size_t>(count, 1));
}

bool is_within_a_step(const Tensor& found, const Tensor& reference) {
  return std::ranges::equal(found.to_integers(), reference.to_integers(),
                            [](int64_t a, int64_t b) { return std::abs(a - b) <= 1; });
}

double default_tolerance(DataType type) {
  if (type == DataType::BFloat16) return 5e-2;
  if (type == DataType::Float16) return 1e-2;
  return is_float(type) ? 1e-4 : 0;
}

Finiteness finiteness(const Tensor& tensor) {
  Finiteness worst = Finiteness::Finite;
  if (!is_float(tensor.type())) return worst;
  const ElementReader reader(tensor.info(), tensor.data());
  for (size_t index = 0, count = tensor.info().elements(); index < count; ++index) {
    const double value = reader.stored(index);
    if (std::isnan(value)) return Finiteness::HasNaN;
    if (!std::isinf(value)) continue;
    worst = std::max(worst, value < 0 ? Finiteness::HasMinusInfinity : Finiteness::HasPlusInfinity);
  }
  return worst;
}

}  // namespace lamina
