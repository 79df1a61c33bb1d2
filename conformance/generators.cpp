#include "conformance/generators.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina::conformance {
namespace {

constexpr size_t kTinyCases = 4;
/// CpuRef needs as long for a large case as for a hundred others.
constexpr size_t kCasesPerLarge = 16;
constexpr size_t kFirstLarge = 15;

std::vector<Generator> all_generators() {
  GeneratorTable table;
  add_attention_generators(table);
  add_compressed_generators(table);
  add_control_flow_generators(table);
  add_conversion_generators(table);
  add_detection_generators(table);
  add_elementwise_generators(table);
  add_indexing_generators(table);
  add_matrix_generators(table);
  add_movement_generators(table);
  add_normalization_generators(table);
  add_recurrent_generators(table);
  add_reduction_generators(table);
  add_random_generators(table);
  add_sampling_generators(table);
  add_signal_generators(table);
  add_structural_generators(table);
  add_window_generators(table);
  add_any_layer_chains(table);
  add_attention_chains(table);
  add_compressed_chains(table);
  add_exported_chains(table);
  add_vision_chains(table);
  add_region_chains(table);
  add_shortcut_chains(table);
  return std::move(table).sorted();
}

}  // namespace

Size size_of_case(Kind kind, size_t index) {
  if (index < kTinyCases || index % 8 == 0) return Size::Tiny;
  const bool is_large = contains(kCommon, kind) && index % kCasesPerLarge == kFirstLarge;
  return is_large ? Size::Large : Size::Medium;
}

Case Generator::draw(Kind kind, uint64_t seed, size_t index, Size size,
                     Draft::Welcome welcome) const {
  const Random random = Random(seed).branch(name).branch(to_string(kind)).branch(index);
  Draft draft(random, kind, size, layer == nullptr, std::move(welcome));
  write(draft);
  return std::move(draft).finish();
}

void GeneratorTable::add(const LayerType& layer, Kinds kinds, void (*write)(Draft&), Bound bound,
                         size_t weight) {
  rows_.push_back({layer.name, &layer, kinds, write, bound, weight});
}

void GeneratorTable::add_chain(std::string_view name, Kinds kinds, void (*write)(Draft&),
                               size_t weight) {
  rows_.push_back({name, nullptr, kinds, write, nullptr, weight});
}

void GeneratorTable::add_region(std::string_view name, Kinds kinds, void (*write)(Draft&)) {
  rows_.push_back({name, nullptr, kinds, write, nullptr, 1, true});
}

std::vector<Generator> GeneratorTable::sorted() && {
  std::ranges::sort(
      rows_, {}, [](const Generator& row) { return std::tuple(row.layer == nullptr, row.name); });
  return std::move(rows_);
}

std::span<const Generator> generators() {
  static const std::vector<Generator> kAllGenerators = all_generators();
  return kAllGenerators;
}

const Generator& generator_named(std::string_view name) {
  const auto found = std::ranges::find(generators(), name, &Generator::name);
  if (found != generators().end()) return *found;
  std::vector<std::string> names;
  for (const Generator& generator : generators()) names.emplace_back(generator.name);
  throw InvalidArgument(
      fmt::format("there is no layer or chain {}; there are {}", quote(name), join(names)));
}

}  // namespace lamina::conformance
