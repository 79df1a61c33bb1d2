#pragma once

#include <cstdint>

#include "lamina/layer.h"
#include "lamina/layers/window.h"

namespace lamina {

/// exp(beta * x), normalised along `axis`. `beta` is positive.
struct Softmax {
  float beta = 1;
  int32_t axis = -1;
  LAMINA_LAYER(Softmax, beta, axis)
};

struct LogSoftmax {
  float beta = 1;
  int32_t axis = -1;
  LAMINA_LAYER(LogSoftmax, beta, axis)
};

/// Input of rank 2 or more, then mean, variance, beta and gamma, each [C]:
/// gamma * (x - mean) / sqrt(variance + epsilon) + beta.
struct BatchNormalization {
  float epsilon = 1e-4F;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(BatchNormalization, epsilon, layout)
};

/// Standardises each channel of each sample, then applies the optional gamma and beta, each [C] or
/// one element. The input has rank 3 or more.
struct InstanceNormalization {
  float epsilon = 1e-12F;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(InstanceNormalization, epsilon, layout)
};

/// Standardises over `axis` and all later axes, then applies the optional gamma and beta, which
/// have those axes' shape.
struct LayerNormalization {
  float epsilon = 1e-5F;
  int32_t axis = -1;
  LAMINA_LAYER(LayerNormalization, epsilon, axis)
};

/// x / sqrt(mean of squares + epsilon), over `axis` and all later axes, times the optional gamma,
/// which has those axes' shape.
struct RmsNormalization {
  float epsilon = 1e-5F;
  int32_t axis = -1;
  LAMINA_LAYER(RmsNormalization, epsilon, axis)
};

/// x / sqrt(max(sum of squares along `axis`, epsilon)).
struct L2Normalization {
  float epsilon = 1e-12F;
  int32_t axis = -1;
  LAMINA_LAYER(L2Normalization, epsilon, axis)
};

LAMINA_ENUM(NormalizationRegion,
            Across,  // Neighbouring channels.
            Within   // A square within one channel of a rank-4 tensor.
)

/// Local response normalisation: x / (k + alpha * S)^beta, where S sums the squares from
/// (size - 1) / 2 cells before to size / 2 cells after.
struct Normalization {
  NormalizationRegion region = NormalizationRegion::Across;
  int32_t size = 1;
  float alpha = 1;
  float beta = 0.5F;
  float k = 1;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(Normalization, region, size, alpha, beta, k, layout)
};

}  // namespace lamina
