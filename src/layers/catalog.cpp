#include <algorithm>

#include "core/strings.h"
#include "layers/define.h"

namespace lamina {
namespace {

const CatalogEntry* first_entry = nullptr;

AxisSources broadcast_sources(const Operation& operation, size_t /*output*/, size_t axis) {
  return aligned_axes(operation, operation.inputs().size(), axis);
}

}  // namespace

CatalogEntry::CatalogEntry(const LayerType& (*type)()) noexcept
    : type(type), next(std::exchange(first_entry, this)) {}

const LayerType& keep_layer_type(LayerType&& type, std::string_view name,
                                 std::initializer_list<Field> fields,
                                 std::string_view field_names) {
  // C++ cannot call this descriptor Shape, but Arm NN does.
  type.name = name == "ShapeOf" ? "Shape" : name;
  type.fields = fields;
  if (type.is_elementwise && type.axis_sources == nullptr) type.axis_sources = broadcast_sources;
  const std::vector<std::string_view> names = split_names(field_names);
  for (size_t i = 0; i < names.size(); ++i) type.fields[i].name = names[i];
  // Never freed, so that models in static storage can still use it while the process exits.
  return *new LayerType(std::move(type));
}

std::vector<const LayerType*> layer_types() {
  std::vector<const LayerType*> types;
  for (const CatalogEntry* entry = first_entry; entry != nullptr; entry = entry->next) {
    types.push_back(&entry->type());
  }
  std::ranges::sort(types, {}, &LayerType::name);
  return types;
}

const LayerType& layer_type(std::string_view name) {
  for (const CatalogEntry* entry = first_entry; entry != nullptr; entry = entry->next) {
    if (entry->type().name == name) return entry->type();
  }
  std::vector<std::string> known;
  for (const LayerType* type : layer_types()) known.emplace_back(type->name);
  throw InvalidArgument(
      fmt::format("there is no layer {}; the layers are {}", quote(name), join(known)));
}

}  // namespace lamina
