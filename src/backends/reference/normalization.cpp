#include "lamina/layers/normalization.h"

#include <algorithm>
#include <cmath>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "layers/extents.h"
#include "reference/image.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

/// Evenly spaced elements that are normalised together.
struct Line {
  size_t first;
  size_t length;
  size_t stride;

  size_t operator[](size_t i) const { return first + (i * stride); }

  /// The elements that a window of `size` covers around element `i`.
  Line around(size_t i, size_t size) const {
    const size_t begin = i - std::min(i, (size - 1) / 2);
    return {(*this)[begin], std::min(length, i + (size / 2) + 1) - begin, stride};
  }
};

/// One run's tensors.
struct Tensors {
  const Operation& operation;
  const RunContext& run;
  const Shape& shape = operation.input(0).shape;
  ElementReader input{operation.input(0), run.input(0)};
  ElementWriter output{operation.output(), run.output()};

  /// An element of input `slot`, or its only one.
  double parameter(size_t slot, size_t index, double if_absent = 0) const {
    if (!operation.has_input(slot)) return if_absent;
    const TensorInfo& info = operation.input(slot);
    return ElementReader(info, run.input(slot)).real(info.elements() == 1 ? 0 : index);
  }

  /// Visits each line that runs through the axes from `first` up to `last`.
  template <class Visit>
  void for_each_line(size_t first, size_t last, const Visit& visit) const {
    const auto blocks = static_cast<size_t>(shape.elements(0, first));
    const auto length = static_cast<size_t>(shape.elements(first, last));
    const auto stride = static_cast<size_t>(shape.elements(last, shape.rank()));
    for (size_t block = 0; block < blocks; ++block) {
      for (size_t i = 0; i < stride; ++i) {
        visit(Line{(block * length * stride) + i, length, stride});
        checkpoint(length);
      }
    }
  }

  template <class Visit>
  void for_each_line(int64_t axis, const Visit& visit) const {
    const size_t resolved = resolve_axis(axis, shape.rank());
    for_each_line(resolved, resolved + 1, visit);
  }

  int64_t channels_at(Layout layout) const {
    return static_cast<int64_t>(channel_axis(layout, shape.rank()));
  }

  double sum_of_squares(const Line& line, double centre = 0) const {
    checkpoint(line.length);
    double sum = 0;
    for (size_t i = 0; i < line.length; ++i) {
      const double value = input.real(line[i]) - centre;
      sum += value * value;
    }
    return sum;
  }

  /// The index of a largest element.
  size_t peak(const Line& line) const {
    size_t best = line[0];
    for (size_t i = 1; i < line.length; ++i) {
      if (input.stored(line[i]) > input.stored(best)) best = line[i];
    }
    return best;
  }
};

/// One line's softmax exponents, shifted so that none is positive, and their exponentials' sum.
struct Exponents {
  const Tensors& tensors;
  const Line& line;
  double beta;
  double largest = tensors.input.real(tensors.peak(line));

  double operator[](size_t i) const { return beta * (tensors.input.real(line[i]) - largest); }

  double sum_of_exponentials() const {
    double sum = 0;
    for (size_t i = 0; i < line.length; ++i) sum += std::exp((*this)[i]);
    return sum;
  }
};

void quantized_softmax(const Tensors& t, const Line& line, float beta) {
  const float input_scale = t.operation.input(0).quantization.scale();
  const TensorInfo& output = t.operation.output();
  const int64_t largest = t.input.integer(t.peak(line));
  const auto weight = [&](size_t i) {
    return softmax_weight(beta, input_scale, largest - t.input.integer(line[i]));
  };
  uint64_t sum = 0;
  for (size_t i = 0; i < line.length; ++i) sum += weight(i);
  const Store store = Store::of(output);
  for (size_t i = 0; i < line.length; ++i) {
    const float share = static_cast<float>(weight(i)) / static_cast<float>(sum);
    t.output.set_integer(line[i], store(share / output.quantization.scale()));
  }
}

void normalize(const Softmax& layer, const Tensors& t) {
  t.for_each_line(layer.axis, [&](const Line& line) {
    if (t.operation.output().is_quantized()) return quantized_softmax(t, line, layer.beta);
    const Exponents exponents{t, line, layer.beta};
    const double sum = exponents.sum_of_exponentials();
    for (size_t i = 0; i < line.length; ++i) {
      t.output.set_real(line[i], std::exp(exponents[i]) / sum);
    }
  });
}

void normalize(const LogSoftmax& layer, const Tensors& t) {
  t.for_each_line(layer.axis, [&](const Line& line) {
    const Exponents exponents{t, line, layer.beta};
    // The peak's term is one, beside which the others could round away.
    const size_t peak = t.peak(line);
    double sum_less_one = 0;
    for (size_t i = 0; i < line.length; ++i) {
      sum_less_one += line[i] == peak ? std::expm1(exponents[i]) : std::exp(exponents[i]);
    }
    const double log_sum = std::log1p(sum_less_one);
    for (size_t i = 0; i < line.length; ++i) t.output.set_real(line[i], exponents[i] - log_sum);
  });
}

/// gamma * (x - mean) / sqrt(variance + epsilon) + beta.
struct Standardizer {
  double mean;
  double deviation;

  Standardizer(double mean, double variance, double epsilon)
      : mean(mean), deviation(std::sqrt(variance + epsilon)) {}

  static Standardizer of(const Tensors& t, const Line& line, double epsilon) {
    const auto count = static_cast<double>(line.length);
    double sum = 0;
    for (size_t i = 0; i < line.length; ++i) sum += t.input.real(line[i]);
    return {sum / count, t.sum_of_squares(line, sum / count) / count, epsilon};
  }

  void apply(const Tensors& t, size_t index, double gamma, double beta) const {
    t.output.set_real(index, (gamma * (t.input.real(index) - mean) / deviation) + beta);
  }
};

/// Calls `visit(channel, line)` with each channel of each sample.
template <class Visit>
void for_each_plane(const Image& image, const Visit& visit) {
  for (size_t sample = 0; sample < image.samples; ++sample) {
    for (size_t channel = 0; channel < image.channels; ++channel) {
      visit(channel, Line{image.index(sample, 0, channel), image.pixels, image.index(0, 1, 0)});
    }
  }
}

void normalize(const BatchNormalization& layer, const Tensors& t) {
  for_each_plane(Image::of(t.shape, layer.layout), [&](size_t channel, const Line& plane) {
    const Standardizer statistics(t.parameter(1, channel), t.parameter(2, channel), layer.epsilon);
    const double beta = t.parameter(3, channel);
    const double gamma = t.parameter(4, channel);
    for (size_t i = 0; i < plane.length; ++i) statistics.apply(t, plane[i], gamma, beta);
  });
}

void normalize(const InstanceNormalization& layer, const Tensors& t) {
  for_each_plane(Image::of(t.shape, layer.layout), [&](size_t channel, const Line& plane) {
    const Standardizer statistics = Standardizer::of(t, plane, layer.epsilon);
    const double gamma = t.parameter(1, channel, 1);
    const double beta = t.parameter(2, channel);
    for (size_t i = 0; i < plane.length; ++i) statistics.apply(t, plane[i], gamma, beta);
  });
}

void normalize(const LayerNormalization& layer, const Tensors& t) {
  t.for_each_line(resolve_axis(layer.axis, t.shape.rank()), t.shape.rank(), [&](const Line& line) {
    const Standardizer statistics = Standardizer::of(t, line, layer.epsilon);
    for (size_t i = 0; i < line.length; ++i) {
      statistics.apply(t, line[i], t.parameter(1, i, 1), t.parameter(2, i));
    }
  });
}

void normalize(const RmsNormalization& layer, const Tensors& t) {
  t.for_each_line(resolve_axis(layer.axis, t.shape.rank()), t.shape.rank(), [&](const Line& line) {
    const double root =
        std::sqrt((t.sum_of_squares(line) / static_cast<double>(line.length)) + layer.epsilon);
    for (size_t i = 0; i < line.length; ++i) {
      t.output.set_real(line[i], t.input.real(line[i]) / root * t.parameter(1, i, 1));
    }
  });
}

void normalize(const L2Normalization& layer, const Tensors& t) {
  t.for_each_line(layer.axis, [&](const Line& line) {
    const double norm = std::sqrt(std::max<double>(t.sum_of_squares(line), layer.epsilon));
    for (size_t i = 0; i < line.length; ++i) {
      t.output.set_real(line[i], t.input.real(line[i]) / norm);
    }
  });
}

void normalize(const Normalization& layer, const Tensors& t) {
  const auto size = static_cast<size_t>(layer.size);
  const auto respond = [&](size_t index, double squares) {
    const double divisor = std::pow(layer.k + (layer.alpha * squares), double{layer.beta});
    t.output.set_real(index, t.input.real(index) / divisor);
  };
  if (layer.region == NormalizationRegion::Across) {
    t.for_each_line(t.channels_at(layer.layout), [&](const Line& line) {
      for (size_t i = 0; i < line.length; ++i) {
        respond(line[i], t.sum_of_squares(line.around(i, size)));
      }
    });
    return;
  }
  const auto width = static_cast<size_t>(t.shape[first_spatial_axis(layer.layout) + 1]);
  for_each_plane(Image::of(t.shape, layer.layout), [&](size_t, const Line& plane) {
    const Line row_starts{plane.first, plane.length / width, plane.stride * width};
    for (size_t pixel = 0; pixel < plane.length; ++pixel) {
      const Line rows = row_starts.around(pixel / width, size);
      double squares = 0;
      for (size_t row = 0; row < rows.length; ++row) {
        squares +=
            t.sum_of_squares(Line{rows[row], width, plane.stride}.around(pixel % width, size));
      }
      respond(plane[pixel], squares);
    }
  });
}

template <class T>
std::unique_ptr<Workload> make_normalization(KernelContext& context) {
  return make_workload([operation = context.operation()](const RunContext& run) {
    normalize(operation.as<T>(), Tensors{operation, run});
  });
}

template <class... Layers>
void add_normalizations(KernelTable& table) {
  (table.add<Layers>("normalize", {}, make_normalization<Layers>), ...);
}

}  // namespace

void add_normalization_kernels(KernelTable& table) {
  add_normalizations<Softmax, LogSoftmax, BatchNormalization, InstanceNormalization,
                     LayerNormalization, RmsNormalization, L2Normalization, Normalization>(table);
}

}  // namespace lamina::reference
