// A plug-in's workloads and devices, as Lamina uses them.
#pragma once

#include <memory>

#include "lamina/backend/table.h"
#include "lamina/backend/workload.h"

namespace lamina::table {

using Handle = std::unique_ptr<void, void (*)(void*)>;

// Both take the handle over, and give null if it is null.
std::unique_ptr<Workload> adopt_workload(const lamina_table& functions,
                                         const lamina_table_workload& facts, size_t operands);
std::unique_ptr<DeviceContext> adopt_device(const lamina_table& functions, void* device);

}  // namespace lamina::table
