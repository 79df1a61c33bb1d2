#pragma once

#include <map>
#include <vector>

#include "lamina/backend/kernel_table.h"
#include "lamina/layers/window.h"
#include "opencl/region/builder.h"

namespace lamina::opencl {

/// One row for each layer: the rules that answer a query, and the function that adds the layer to a
/// recipe.
class LayerTable {
 public:
  using Lower = void (*)(Builder&);

  /// Every row also requires that its tensors are known to have at most `most_elements`.
  explicit LayerTable(int64_t most_elements);

  template <Descriptor... Layers>
  void add(const std::vector<Rule>& rules, Lower lower) {
    (add(Layers::layer_type(), rules, lower), ...);
  }

  const KernelTable& kernels() const { return kernels_; }
  /// Adds the builder's current layer, which must have been accepted, unless it gives nothing.
  void lower(Builder& builder) const;

 private:
  void add(const LayerType& layer, std::vector<Rule> rules, Lower lower);

  int64_t most_elements_;
  KernelTable kernels_;
  std::map<const LayerType*, Lower> lowerings_;
};

/// The tensor is float32, float16, or int8 or uint8 with one scale.
std::vector<Rule> takes_reals(SlotRef slot = input(0));
/// The first input is float32, float16, int8 or uint8, quantised or not.
std::vector<Rule> takes_elements();
std::vector<Rule> takes_floats();
/// Holds for quantised data, and otherwise as `rule` does.
Rule for_floats(Rule rule);
Rule channels_last();
/// The two spatial axes that `axes_of` gives can be worked on in 32 bits.
Rule window_fits(std::array<WindowAxis, 2> (*axes_of)(const Operation&));
std::vector<Rule> operator+(std::vector<Rule> rules, const std::vector<Rule>& more);

Axis axis_of(const WindowAxis& axis);

void add_attention_layers(LayerTable& table);
void add_compressed_layers(LayerTable& table);
void add_elementwise_layers(LayerTable& table);
void add_filter_layers(LayerTable& table);
void add_movement_layers(LayerTable& table);
void add_reduction_layers(LayerTable& table);
void add_resampling_layers(LayerTable& table);

}  // namespace lamina::opencl
