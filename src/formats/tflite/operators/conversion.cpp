#include "lamina/layers/conversion.h"

#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values cast_values(Site& site) { return {cast(site.in(0), site.output().type)}; }

Values bitcast(Site& site) {
  return {add_layer(Bitcast{site.output().type, site.output().quantization}, {site.in(0)})};
}

Values quantize(Site& site) {
  return {add_layer(Quantize{site.output().type, site.output().quantization}, {site.in(0)})};
}

Values dequantize(Site& site) {
  if (const std::optional<Codes> codes = packed_codes(site, 0))
    return {cast(codes->decompressed(), site.output().type)};
  if (site.info(0).type == DataType::BFloat16) return cast_values(site);
  return {add_layer(Dequantize{site.output().type}, {site.in(0)})};
}

/// A sparse constant expands by itself, whichever operator reads it.
Values densify(Site& site) { return {site.in(0)}; }

Values fake_quant(Site& site) {
  const FakeQuantization layer{site.real_option("min"), site.real_option("max"),
                               site.option("num_bits"), site.flag("narrow_range")};
  return {add_layer(layer, {site.in(0)})};
}

constexpr Translator kConversionTranslators[] = {
    {"BITCAST", bitcast},       {"CAST", cast_values},      {"DENSIFY", densify},
    {"DEQUANTIZE", dequantize}, {"FAKE_QUANT", fake_quant}, {"QUANTIZE", quantize},
};

}  // namespace

std::span<const Translator> conversion_translators() { return kConversionTranslators; }

}  // namespace lamina::tflite
