#pragma once

#include <string>

#include "lamina/layer_type.h"

namespace lamina {

/// A field's value as messages show it.
std::string field_text(const Field& field, const Layer& layer);

/// Appends bytes that are equal for two pure layers exactly if the layers are.
void append_key(std::string& key, const Layer& layer);

/// Throws InvalidModel if an enumeration or data type in the descriptor has no such value.
void check_enumerators(const Layer& layer);

/// The name of an enumeration field's value.
std::string_view enumerator_of(const Field& field, const Layer& layer);

}  // namespace lamina
