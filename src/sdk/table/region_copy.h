#pragma once

#include <vector>

#include "lamina/backend/region.h"
#include "lamina/backend/table.h"

namespace lamina::table {

/// The plug-in's copy of a region. Its constants and its cache lead back to Lamina's.
class RegionCopy final : private WeightCache {
 public:
  explicit RegionCopy(const lamina_table_region& original);

  Region region();
  /// Where these stand in the original.
  std::vector<uint32_t> positions(std::span<const TensorId> tensors) const;
  std::vector<uint32_t> positions(std::span<const Node* const> layers) const;

 private:
  std::shared_ptr<const void> get_erased(const std::string& key, const Make& make) override;
  std::shared_ptr<const Tensor> get_bytes(std::string_view format,
                                          std::span<const ConstantData> sources, size_t bytes,
                                          const Fill& fill) override;
  std::shared_ptr<const Tensor> get_program(const std::string& key,
                                            const Compile& compile) override;

  lamina_table_held cached(lamina_table_cache cache, const std::string& key, size_t bytes,
                           const std::function<lamina_table_held(std::byte*)>& make) const;
  TensorId add_source(uint32_t position);

  const lamina_table_region& original_;
  Graph graph_;
  std::vector<uint32_t> readers_;
  /// By tensor of the copy.
  std::vector<uint32_t> positions_;
};

}  // namespace lamina::table
