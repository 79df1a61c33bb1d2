#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "conformance/bounds/bound.h"
#include "conformance/cases/draft.h"
#include "lamina/layer_type.h"

namespace lamina::conformance {

/// Writes cases of one layer, or of one chain of layers.
struct Generator {
  std::string_view name;
  /// Null for a chain.
  const LayerType* layer;
  Kinds kinds;
  void (*write)(Draft&);
  /// How far the layer's float results may lie from CpuRef's, here and in chains.
  Bound bound = nullptr;
  /// Multiplies the number of cases in the common types, for layers with many paths.
  size_t weight = 1;
  /// Whether it is too long for bounds to be carried through it, and is checked by cutting.
  bool is_region = false;

  /// The same arguments always give the same case.
  Case draw(Kind kind, uint64_t seed, size_t index, Size size, Draft::Welcome welcome = {}) const;
};

class GeneratorTable {
 public:
  template <Descriptor T>
  void add(Kinds kinds, void (*write)(Draft&), Bound bound, size_t weight = 1) {
    add(T::layer_type(), kinds, write, bound, weight);
  }
  void add_chain(std::string_view name, Kinds kinds, void (*write)(Draft&), size_t weight = 2);
  void add_region(std::string_view name, Kinds kinds, void (*write)(Draft&));

  /// Layers by name, then chains.
  std::vector<Generator> sorted() &&;

 private:
  void add(const LayerType& layer, Kinds kinds, void (*write)(Draft&), Bound bound, size_t weight);

  std::vector<Generator> rows_;
};

/// The first few cases are tiny, and a few in the common kinds are large.
Size size_of_case(Kind kind, size_t index);

std::span<const Generator> generators();
/// Throws InvalidArgument, listing the known names, if there is no such layer or chain.
const Generator& generator_named(std::string_view name);

void add_attention_generators(GeneratorTable& table);
void add_compressed_generators(GeneratorTable& table);
void add_control_flow_generators(GeneratorTable& table);
void add_conversion_generators(GeneratorTable& table);
void add_detection_generators(GeneratorTable& table);
void add_elementwise_generators(GeneratorTable& table);
void add_indexing_generators(GeneratorTable& table);
void add_matrix_generators(GeneratorTable& table);
void add_movement_generators(GeneratorTable& table);
void add_normalization_generators(GeneratorTable& table);
void add_recurrent_generators(GeneratorTable& table);
void add_reduction_generators(GeneratorTable& table);
void add_random_generators(GeneratorTable& table);
void add_sampling_generators(GeneratorTable& table);
void add_signal_generators(GeneratorTable& table);
void add_structural_generators(GeneratorTable& table);
void add_window_generators(GeneratorTable& table);

void add_any_layer_chains(GeneratorTable& table);
void add_attention_chains(GeneratorTable& table);
void add_compressed_chains(GeneratorTable& table);
void add_exported_chains(GeneratorTable& table);
void add_vision_chains(GeneratorTable& table);
void add_region_chains(GeneratorTable& table);
void add_shortcut_chains(GeneratorTable& table);

}  // namespace lamina::conformance
