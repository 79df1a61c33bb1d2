#pragma once

#include "lamina/backend/backend.h"
#include "lamina/backend/table.h"

namespace lamina::table {

/// The backend behind a plug-in's table, which must last as long as the process.
BackendFactory factory_behind(const lamina_table& functions);

}  // namespace lamina::table
