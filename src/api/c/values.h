#pragma once

// `lamina_value` as a layer's field or a backend's setting. Bad ones throw InvalidArgument.

#include <string>

#include "lamina/c.h"
#include "lamina/layer.h"
#include "lamina/settings.h"

namespace lamina::c {

/// A copy of `layer` with that field changed.
Layer with_field(const Layer& layer, const lamina_value& value);
/// C has one kind of integer here, so it takes the type of `backend`'s option of that name.
Setting to_setting(const std::string& backend, const lamina_value& value);
/// Points into `setting`.
lamina_value to_c(const Setting& setting);

/// The options that `backend` takes; none if it is not registered.
std::vector<Setting> options_of(const std::string& backend);

}  // namespace lamina::c
