#include "conformance/entry_points.h"

const lamina::ConformanceKit lamina_conformance_kit{lamina::check_conformance, lamina::to_string,
                                                    lamina::to_json, lamina::support_matrix};
