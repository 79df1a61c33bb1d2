#pragma once

#include "lamina/conformance.h"

namespace lamina {

/// The kit as the `lamina` command sees it. The command loads the kit only when asked to check a
/// backend, and so builds and starts without it.
struct ConformanceKit {
  ConformanceReport (*check)(const ConformanceOptions&);
  std::string (*as_text)(const ConformanceReport&);
  std::string (*as_json)(const ConformanceReport&);
  std::string (*matrix)(const std::vector<std::string>&);
};

}  // namespace lamina

extern "C" LAMINA_API const lamina::ConformanceKit lamina_conformance_kit;
