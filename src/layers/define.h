#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "lamina/layer_type.h"
#include "layers/axis_sources.h"
#include "layers/extents.h"
#include "layers/operands.h"
#include "layers/permutation.h"

/// Defines a descriptor's layer type from the overload `Outputs infer(const Name&, const
/// Operands&)` above it, and any members of `LayerType` that differ from the defaults:
///
///     LAMINA_DEFINE_LAYER(Prelu, .inputs = {"input", "slope"});
#define LAMINA_DEFINE_LAYER(Name, ...)            \
  LAMINA_DEFINE_UNLISTED_LAYER(Name, __VA_ARGS__) \
  static const CatalogEntry catalog_entry_##Name(&Name::layer_type)

/// For a layer that only Lamina itself adds.
#define LAMINA_DEFINE_UNLISTED_LAYER(Name, ...)                                          \
  const LayerType& Name::layer_type() {                                                  \
    static const LayerType& type =                                                       \
        define_layer<Name>(#Name, LayerType{__VA_ARGS__},                                \
                           [](const Layer& layer, const Operands& operands) -> Outputs { \
                             return infer(layer.as<Name>(), operands);                   \
                           });                                                           \
    return type;                                                                         \
  }

namespace lamina {

/// For an `infer` that serves several layers.
template <class T, class... Candidates>
concept OneOf = (std::same_as<T, Candidates> || ...);

inline Slot optional_slot(const char* name) { return {name, Slot::Arity::Optional}; }
inline Slot variadic_slot(const char* name) { return {name, Slot::Arity::Variadic}; }
inline Slot weight_slot(const char* name) { return {name, Slot::Arity::Required, true}; }
inline Slot optional_weight_slot(const char* name) { return {name, Slot::Arity::Optional, true}; }

/// The inputs of a product whose weights are codes.
inline std::vector<Slot> compressed_slots() {
  return {"input", weight_slot("weights"), optional_weight_slot("bias"),
          optional_weight_slot("scales"), optional_weight_slot("zero_points")};
}

/// For a trait that does not depend on the descriptor.
inline bool always(const Layer& /*layer*/) { return true; }

/// For `ahead_of_transpose`, of a layer that works along its `axis` and keeps the rank.
template <class T>
std::optional<Layer> move_axis(const Layer& layer, std::span<const int64_t> permutation) {
  T moved = layer.as<T>();
  moved.axis = static_cast<int32_t>(permutation[resolve_axis(moved.axis, permutation.size())]);
  return moved;
}

/// Lists a layer in `layer_types()`. CpuRef names every layer, so static linking drops none.
struct CatalogEntry {
  explicit CatalogEntry(const LayerType& (*type)()) noexcept;

  const LayerType& (*type)();
  const CatalogEntry* next;
};

template <class Member>
Field describe_field(const void* descriptor, const Member& member) {
  using Kind = Field::Kind;
  Field field{.offset = static_cast<size_t>(reinterpret_cast<const std::byte*>(&member) -
                                            static_cast<const std::byte*>(descriptor))};
  if constexpr (NamedEnum<Member>) {
    field.kind = Kind::Enum;
    field.enumeration = enum_names(member);
  } else if constexpr (std::is_same_v<Member, bool>) {
    field.kind = Kind::Bool;
  } else if constexpr (std::is_same_v<Member, int32_t>) {
    field.kind = Kind::Int32;
  } else if constexpr (std::is_same_v<Member, int64_t>) {
    field.kind = Kind::Int64;
  } else if constexpr (std::is_same_v<Member, float>) {
    field.kind = Kind::Float;
  } else if constexpr (std::is_same_v<Member, std::vector<int64_t>>) {
    field.kind = Kind::Int64List;
  } else if constexpr (std::is_same_v<Member, std::string>) {
    field.kind = Kind::String;
  } else if constexpr (std::is_same_v<Member, DataType>) {
    field.kind = Kind::DataType;
  } else if constexpr (std::is_same_v<Member, Quantization>) {
    field.kind = Kind::Quantization;
  } else {
    static_assert(std::is_same_v<Member, std::array<int32_t, sizeof(Member) / sizeof(int32_t)>>);
    field.kind = Kind::Int32Array;
    field.length = member.size();
  }
  return field;
}

/// Completes `type`, and keeps it for the life of the process.
const LayerType& keep_layer_type(LayerType&& type, std::string_view name,
                                 std::initializer_list<Field> fields, std::string_view field_names);

template <class T>
const LayerType& define_layer(std::string_view name, LayerType&& type,
                              Outputs (*infer)(const Layer&, const Operands&)) {
  type.infer = infer;
  type.make = [](const Layer* from) { return Layer(from != nullptr ? from->as<T>() : T{}); };
  const T sample{};
  const LayerType* kept = nullptr;
  sample.visit_fields([&](const auto&... members) {
    kept = &keep_layer_type(std::move(type), name, {describe_field(&sample, members)...},
                            T::kFieldNames);
  });
  return *kept;
}

}  // namespace lamina
