#include "reservations.h"

#include <fmt/core.h>

#include <algorithm>

#include "lamina/text.h"

namespace lamina::ort {
namespace {

bool always(const HostNode& /*node*/) { return true; }

bool may_train(const HostNode& dropout) {
  const HostValue* mode = dropout.input(2);
  return mode != nullptr && !(mode->is_constant && mode->initializer->bytes.size() == 1 &&
                              mode->initializer->bytes[0] == std::byte{0});
}

bool crops(const HostNode& resize) {
  return resize.text("coordinate_transformation_mode") == "tf_crop_and_resize";
}

bool pads_for_dilation(const HostNode& pool) {
  const HostAttribute* dilations = pool.attribute("dilations");
  return pool.text("auto_pad").starts_with("SAME") && dilations != nullptr &&
         std::ranges::any_of(dilations->integers, [](int64_t step) { return step != 1; });
}

bool gives_masked_scores(const HostNode& attention) {
  return attention.outputs.size() > 3 && attention.outputs[3] != nullptr &&
         attention.integer("qk_matmul_output_mode", 0) == 2;
}

bool has_reordered_packed_zeros(const HostNode& product) {
  const HostValue* zeros = product.input(3);
  return product.input(4) != nullptr && zeros != nullptr && zeros->type != product.inputs[0]->type;
}

bool is_not_transposed(const HostNode& product) { return product.integer("transB", 1) == 0; }

struct Difference {
  std::string_view op_type;
  bool (*may_arise)(const HostNode&);
  std::string_view reason;
};

constexpr std::string_view kRandom = "Lamina would draw other random numbers";
constexpr std::string_view kPads = "the host pads a dilated window as if it were dense";

constexpr Difference kDifferences[] = {
    {"Attention", gives_masked_scores, "the host's masked scores are finite"},
    {"AveragePool", pads_for_dilation, kPads},
    {"Bernoulli", always, kRandom},
    {"Dropout", may_train, kRandom},
    {"LpPool", pads_for_dilation, kPads},
    {"MaxPool", pads_for_dilation, kPads},
    {"Multinomial", always, kRandom},
    {"RandomNormal", always, kRandom},
    {"RandomNormalLike", always, kRandom},
    {"RandomUniform", always, kRandom},
    {"RandomUniformLike", always, kRandom},
    {"Resize", crops, "the host does not crop an axis whose extent stays the same"},
    {"com.microsoft.MatMulBnb4", is_not_transposed, "the host has its own reading of transB = 0"},
    {"com.microsoft.MatMulNBits", has_reordered_packed_zeros,
     "the host has its own reading of g_idx with packed zero points"},
};

}  // namespace

std::string reservation(const HostNode& node) {
  if (!node.provider.empty()) return node.provider + " has taken it already";
  if (!node.obstacle.empty()) return node.obstacle;
  const std::string op_type = node.qualified();
  for (const Difference& row : kDifferences) {
    if (row.op_type == op_type && row.may_arise(node)) return std::string(row.reason);
  }
  for (const HostAttribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const HostNode& inner : attribute.graph->nodes) {
      if (!inner.provider.empty()) return fmt::format("its {} is partitioned", attribute.name);
      if (const std::string reason = reservation(inner); !reason.empty())
        return fmt::format("its {} has {}: {}", attribute.name, quote(inner.name), reason);
    }
  }
  return {};
}

}  // namespace lamina::ort
