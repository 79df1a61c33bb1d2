#include "conformance/cases/values.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backend/elements.h"

namespace lamina::conformance {
namespace {

using Pattern = Values::Pattern;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// How much further plain integers range than the floats of the same `Values`.
constexpr double kIntegerSpread = 20;

double on_grid(const Values& values, Random& random) {
  return values.low + (values.high - values.low) * static_cast<double>(random.below(9)) / 8;
}

double special_float(Random& random) {
  const double sign = random.flip() ? 1 : -1;
  if (random.flip()) {
    const int exponent = random.flip() ? random.small(-12, 12) : random.small(-149, 126);
    return sign * std::ldexp(random.uniform(1, 2), exponent);
  }
  // Among these are where exp overflows and underflows, and where integer types end.
  return sign * random.pick({0.0, 0.5, 1.0, 2.5, 20.0, 87.0, 88.5, 89.0, 104.0, 127.5, 255.5,
                             65504.0, 0x1p31, 0x1p63, kInfinity, std::nan("")});
}

double draw_float(const Values& values, Style style, Random& random) {
  if (style == Style::Coarse) return on_grid(values, random);
  const double value = random.uniform(values.low, values.high);
  if (style != Style::Extreme) return value;
  if (values.pattern == Pattern::Anything) return random.flip() ? special_float(random) : value;
  return values.low < 0 ? std::ldexp(value, -random.small(0, 10)) : value;
}

int64_t draw_integer(DataType type, const Values& values, Style style, Random& random) {
  const bool unbounded = style == Style::Extreme && values.pattern == Pattern::Anything;
  if (type == DataType::Bool) return random.flip() ? 1 : 0;
  const IntegerRange range = range_of(type);
  if (unbounded) {
    return random.pick<int64_t>({range.min, range.max, range.min + 1, -1, 0, 1,
                                 static_cast<int64_t>(random.bits()), random.between(-9, 9)});
  }
  const double spread = style == Style::Coarse ? 2 : kIntegerSpread;
  return random.between(std::max(range.min, static_cast<int64_t>(std::ceil(values.low * spread))),
                        std::min(range.max, static_cast<int64_t>(std::ceil(values.high * spread))));
}

/// Uses the type's whole range, or for values that must be positive all of it above `low`.
void fill_quantized(Tensor& tensor, const Values& values, Style style, Random& random) {
  const Quantization& quantization = tensor.info().quantization;
  auto [low, high] = range_of(tensor.type());
  if (values.low >= 0) {
    const auto steps = static_cast<int64_t>(std::ceil(values.low / quantization.scale()));
    low = std::min(high, quantization.zero_point() + steps);
  }
  // Sums of like extremes are what overflows a narrow accumulator.
  const size_t lows_in_eight = random.pick<size_t>({0, 1, 4, 7, 8});
  const ElementWriter writer(tensor.info(), tensor.data());
  for (size_t i = 0, count = tensor.info().elements(); i < count; ++i) {
    if (style == Style::Extreme) {
      writer.set_integer(i, random.below(8) < lows_in_eight ? low : high);
    } else {
      writer.set_integer(i, random.between(low, high));
    }
  }
}

/// Any byte but zero is true.
void disguise_truth(Tensor& tensor, Random& random) {
  for (std::byte& value : tensor.bytes()) {
    if (value != std::byte{0}) value = static_cast<std::byte>(random.pick({1, 2, 128, 255}));
  }
}

void fill_elements(Tensor& tensor, const Values& values, Style style, Random& random) {
  const TensorInfo& info = tensor.info();
  const ElementWriter writer(info, tensor.data());
  const size_t row = info.shape.rank() > 0 ? static_cast<size_t>(info.shape.back()) : 1;
  for (size_t i = 0, count = info.elements(); i < count; ++i) {
    if (values.pattern == Pattern::Indices) {
      const int64_t extent = values.extents[i % values.extents.size()];
      writer.set_integer(i, random.between(style == Style::Coarse ? 0 : -extent, extent - 1));
    } else if (values.pattern == Pattern::Whole) {
      writer.set_integer(
          i, random.between(static_cast<int64_t>(values.low), static_cast<int64_t>(values.high)));
    } else if (values.pattern == Pattern::Mask) {
      writer.set_real(i, i % row != 0 && random.one_in(3) ? values.low : 0);
    } else if (values.pattern == Pattern::Boxes) {
      Values half = values;
      (i % row < row / 2 ? half.high : half.low) = (values.low + values.high) / 2;
      writer.set_real(i, draw_float(half, style, random));
    } else if (is_float(info.type) || info.quantization) {
      writer.set_real(i, draw_float(values, style, random));
    } else {
      writer.set_integer(i, draw_integer(info.type, values, style, random));
    }
  }
}

/// Gives a tensor one kind of special value. Constants get only denormals, as trained weights do.
void add_special_values(Tensor& tensor, const Values& values, Random& random) {
  enum class Special : uint8_t { None, Denormal, NaN, Infinity, Huge };
  using enum Special;
  const TensorInfo& info = tensor.info();
  const Special special = info.constant ? random.pick({None, None, Denormal})
                                        : random.pick({None, Denormal, NaN, Infinity, Huge, Huge});
  const bool is_half = info.type == DataType::Float16;
  const double largest = is_half ? 65504 : 0x1.fep127;
  // Among these are the usual marks for a cell that has no data.
  const double huge = std::min(largest, random.pick({largest, largest, 1e30, 1e20, 1e10, 9999.0}));
  const size_t count = special == Denormal ? 1 + (info.elements() / 3) : 1 + random.below(3);
  const ElementWriter writer(info, tensor.data());
  for (size_t i = 0; special != None && info.elements() > 0 && i < count; ++i) {
    double value = special == NaN ? std::nan("") : special == Infinity ? kInfinity : huge;
    if (special == Denormal) {
      const int exponent = is_half ? random.small(-24, -16) : random.small(-149, -128);
      value = std::ldexp(random.uniform(1, 2), exponent);
    }
    if (values.low < 0 && random.flip()) value = -value;
    writer.set_real(random.below(info.elements()), value);
  }
}

/// Rounds up to a few bits, so that the last place of a library's `exp` cannot change a case.
double roughly(double value, int bits) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::ceil(std::ldexp(fraction, bits)), exponent - bits);
}

float scale_for(DataType type, double span, Style style, Random& random) {
  const IntegerRange range = range_of(type);
  const double scale = span / static_cast<double>(range.max - range.min);
  return static_cast<float>(style == Style::Coarse ? roughly(scale, 0)
                                                   : scale * random.uniform(0.9, 1.4));
}

int32_t middle(DataType type) {
  const IntegerRange range = range_of(type);
  return static_cast<int32_t>((range.min + range.max + 1) / 2);
}

/// Models nearly always leave wide types symmetric.
bool is_centred(DataType type, Random& random) { return !is_8_bit(type) && !random.one_in(4); }

}  // namespace

Tensor draw_tensor(const TensorInfo& info, const Values& values, Style style, Random random) {
  Tensor tensor = Tensor::uninitialized(info);
  if (info.quantization && size_of(info.type) <= 2 && values.pattern != Pattern::Whole) {
    fill_quantized(tensor, values, style, random);
  } else {
    fill_elements(tensor, values, style, random);
  }
  const bool is_free = values.pattern == Pattern::Range || values.pattern == Pattern::Anything;
  if (style == Style::Special && is_float(info.type) && is_free) {
    add_special_values(tensor, values, random);
  }
  if (info.type == DataType::Bool && values.pattern == Pattern::Anything &&
      style == Style::Extreme) {
    disguise_truth(tensor, random);
  }
  return tensor;
}

Quantization input_quantization(DataType type, const Values& values, Style style, Random& random) {
  const auto [min, max] = range_of(type);
  const float scale = scale_for(type, values.high - std::min(values.low, 0.0), style, random);
  if (is_centred(type, random) || size_of(type) > 2) return {scale, middle(type)};
  if (values.low >= 0) return {scale, random.small(min, min + 9)};
  const int64_t quarter = (max - min) / 4;
  const auto zero_point = random.pick<int64_t>(
      {middle(type), middle(type), min, max, random.between(min, max),
       random.between(min + quarter, max - quarter), random.between(min + quarter, max - quarter)});
  return {scale, static_cast<int32_t>(zero_point)};
}

Quantization fitted_quantization(DataType type, const Tensor& sample, Style style, Random& random) {
  constexpr size_t kProbes = 97;
  const ElementReader reader(sample.info(), sample.data());
  const size_t count = sample.info().elements();
  std::vector<double> reals{0};
  for (size_t probe = 0; probe < std::min(count, kProbes); ++probe) {
    const double value = reader.real(count <= kProbes ? probe : random.below(count));
    if (std::abs(value) < 1e20) reals.push_back(value);
  }
  std::sort(reals.begin(), reals.end());
  // Outliers, such as a quotient's, are left to saturate.
  const size_t outliers = reals.size() / 24;
  double below = roughly(std::max(-reals[outliers], 0.0), 4);
  double above = roughly(std::max(reals[reals.size() - 1 - outliers], 0.0), 4);
  // Finer steps would measure how a formula rounds inside, as Softmax's weights do.
  constexpr double kLeastSpan = 0x1p-8;
  if (below + above < kLeastSpan) below = above = kLeastSpan;
  if (is_centred(type, random)) below = above = std::max(below, above);

  const auto [min, max] = range_of(type);
  const float scale = scale_for(type, (below + above) * 1.25, style, random);
  const double zero_point = static_cast<double>(max - min) * below / (below + above);
  return {scale, static_cast<int32_t>(min + std::llround(zero_point))};
}

}  // namespace lamina::conformance
