#include "lamina/layers/matrix.h"

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values fully_connected(Site& site) {
  Value input = site.in(0);
  if (!site.flag("keep_num_dims")) input = as_rows(input, site.shape(1, 2, 2).back());
  Value bias = weight(site, 2);
  if (bias.is_present() && site.shape(2).rank() != 1) bias = reshape(bias, {-1});
  return {activated(site, site.compute(FullyConnected{}, {input, weight(site, 1), bias}))};
}

/// The exact sums of two int8 factors.
Value accumulate(Site& site) {
  Values inputs(4);
  for (const size_t slot : {0, 1}) {
    const TensorInfo info = site.info(slot);
    if (info.quantization.is_per_axis()) refuse("input {} has more than one scale", slot);
    inputs[slot] = add_layer(Bitcast{info.type}, {site.in(slot)});
    if (site.flag(slot == 0 ? "adj_x" : "adj_y")) {
      inputs[slot] = move_axis(inputs[slot], -1, -2);
    }
    inputs[slot + 2] = scalar(site.graph(), info.type, info.quantization.zero_point());
  }
  return add_layer(MatMulInteger{}, inputs);
}

/// The options speak of adjoints, which for real numbers are transposes.
Values batch_matmul(Site& site) {
  if (site.info(0).type == DataType::Int8 && site.output().type == DataType::Int32) {
    return {accumulate(site)};
  }
  return {site.compute(BatchMatMul{site.flag("adj_x"), site.flag("adj_y")},
                       {site.in(0), weight(site, 1)})};
}

constexpr Translator kMatrixTranslators[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"FULLY_CONNECTED", fully_connected, {.extents = Extents::Channels}},
};

}  // namespace

std::span<const Translator> matrix_translators() { return kMatrixTranslators; }

}  // namespace lamina::tflite
