// Layers, tensors and settings as the C table has them, and back.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lamina/backend/table.h"
#include "lamina/graph.h"
#include "lamina/refusal.h"
#include "lamina/settings.h"

namespace lamina::table {

inline constexpr uint32_t kNoTensor = UINT32_MAX;

/// Its results point into it, and into what it was given.
class Encoder {
 public:
  lamina_table_values settings(std::span<const Setting> settings);
  lamina_table_refusal refusal(const Refusal& refusal);
  lamina_table_indices indices(std::vector<uint32_t> indices);
  static lamina_table_tensor tensor(const TensorInfo& info);
  lamina_table_layer layer(const Layer& layer, lamina_table_indices inputs,
                           lamina_table_indices outputs);
  /// A graph of one layer. A null input is absent.
  lamina_table_graph lone_layer(const Layer* layer, std::span<const TensorInfo* const> inputs,
                                std::span<const TensorInfo* const> outputs);
  lamina_table_graph lone_layer(const Layer& layer, const InputInfos& inputs,
                                std::span<const TensorInfo> outputs);

 private:
  template <class T>
  const T& keep(T value);
  template <class Variant>
  lamina_table_value value(std::string_view name, const Variant& held);
  std::span<const lamina_table_text> texts(std::span<const std::string> texts);

  std::vector<std::shared_ptr<const void>> kept_;
};

// These throw InvalidArgument on anything that this copy of Lamina does not know.
std::vector<Setting> decode(lamina_table_values settings);
Refusal decode(const lamina_table_refusal& refusal);
TensorInfo decode(const lamina_table_tensor& tensor);
Layer decode(const lamina_table_layer& layer, const lamina_table_graph& graph);
InputInfos decode_inputs(const lamina_table_layer& layer, const lamina_table_graph& graph);
std::vector<TensorInfo> decode_outputs(const lamina_table_layer& layer,
                                       const lamina_table_graph& graph);

inline std::span<const uint32_t> items_of(lamina_table_indices indices) {
  return {indices.items, indices.count};
}

}  // namespace lamina::table
