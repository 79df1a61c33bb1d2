#include "lamina/layers/random.h"

#include "core/strings.h"
#include "layers/define.h"

namespace lamina {
namespace {

bool can_hold(DataType type, RandomDistribution distribution) {
  if (distribution == RandomDistribution::Bits) return type == DataType::UInt32;
  return type == DataType::Float32 ||
         (type == DataType::Float64 && distribution == RandomDistribution::Uniform);
}

Outputs infer(const RandomNumbers& layer, const Operands& in) {
  for (size_t slot = 0; slot < in.size(); ++slot) {
    in.require_type(slot, {DataType::Int64});
    in.require_one_element(slot);
  }
  if (!can_hold(layer.type, layer.distribution))
    invalid("type is {}, which its distribution does not give", to_string(layer.type));
  const Shape shape(layer.shape);
  if (!shape.is_static()) invalid("shape is {}", to_string(layer.shape));
  return {{shape, layer.type}};
}

}  // namespace

LAMINA_DEFINE_LAYER(RandomNumbers, .inputs = {"key", "position", "stream"}, .converts_type = true);

}  // namespace lamina
