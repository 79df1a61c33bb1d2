#include <fmt/core.h>

#include <algorithm>

#include "conformance/checker.h"
#include "lamina/backend/backend.h"
#include "lamina/conformance.h"
#include "lamina/text.h"

namespace lamina {
namespace conformance {
namespace {

constexpr std::string_view kIntroduction = R"(# Layers

The types in which each backend accepts each layer, from real queries on the cases of
[the conformance kit](conformance.md). Each layer's meaning is in its header under
`include/lamina/layers/`. To regenerate this page:

    lamina conform {} --matrix > docs/layers.md

A type is that of the layer's data: `qint8` is quantised, `int8` is not. A type in *italics* is
accepted only with some parameters, shapes or weights; the query says which. When a model is planned, a
refused layer is offered again in equal forms, such as float32 for float16, which this page does not count.

| Group | Types |
|---|---|
)";

struct Group {
  std::string_view name;
  Kinds kinds;
};
constexpr std::array kGroups{Group{"floats", kFloats}, Group{"quantised", kQuantized},
                             Group{"integers", kIntegers}};

std::vector<std::string> names_of(const std::vector<Kind>& kinds) {
  std::vector<std::string> names;
  names.reserve(kinds.size());
  for (const Kind kind : kinds) names.push_back(to_string(kind));
  return names;
}

/// The set's members, with whole groups by name.
std::vector<std::string> abbreviated(Kinds set) {
  std::vector<std::string> names;
  for (const Kind kind : members(set)) {
    const auto group = std::ranges::find_if(kGroups, [&](const Group& candidate) {
      return contains(candidate.kinds, kind) && (set | candidate.kinds) == set;
    });
    const std::string name = group != kGroups.end() ? std::string(group->name) : to_string(kind);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::string cell(const Backend& backend, const Generator& generator) {
  if (!is_single_layer(generator)) return "run by the runtime";
  Kinds always{};
  Kinds sometimes{};
  for (const Kind kind : members(generator.kinds)) {
    const size_t accepted = survey(backend, generator, kind).accepted;
    Kinds& set = accepted == Survey::kCases ? always : sometimes;
    if (accepted > 0) set = set | only(kind.type, kind.quantized);
  }
  std::vector<std::string> names = abbreviated(always);
  for (const std::string& name : abbreviated(sometimes)) names.push_back("*" + name + "*");
  return names.empty() ? "none" : join(names);
}

std::string page(const std::vector<std::string>& ids) {
  std::vector<std::shared_ptr<const Backend>> backends;
  std::string rule = "|---|";
  for (const std::string& id : ids) {
    backends.push_back(create_backend(id));
    rule += "---|";
  }
  std::string text = fmt::format(kIntroduction, printable(join(ids, ",")));
  for (const Group& group : kGroups) {
    text += fmt::format("| {} | {} |\n", group.name, join(names_of(members(group.kinds))));
  }
  text += fmt::format("\n| Layer | {} |\n{}\n", printable(join(ids, " | ")), rule);
  for (const Generator& generator : generators()) {
    if (generator.layer == nullptr) continue;
    text += fmt::format("| {} |", generator.name);
    for (const auto& backend : backends) text += fmt::format(" {} |", cell(*backend, generator));
    text += '\n';
  }
  return text;
}

}  // namespace
}  // namespace conformance

std::string support_matrix(const std::vector<std::string>& backends) {
  return conformance::page(backends);
}

}  // namespace lamina
