#include "external_data.h"

#include <cstdint>
#include <filesystem>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "files.h"

namespace lamina::cli {
namespace {

enum class Proto : uint8_t { Model, Function, Graph, Node, Attribute, Sparse, Tensor, Entry };

struct Nesting {
  Proto outer;
  uint32_t field;
  Proto inner;
};

/// The fields of onnx.proto that lead from a model to a tensor's `external_data`.
constexpr Nesting kWaysToData[] = {
    {Proto::Model, 7, Proto::Graph},       {Proto::Model, 25, Proto::Function},
    {Proto::Function, 7, Proto::Node},     {Proto::Function, 11, Proto::Attribute},
    {Proto::Graph, 1, Proto::Node},        {Proto::Graph, 5, Proto::Tensor},
    {Proto::Graph, 15, Proto::Sparse},     {Proto::Node, 5, Proto::Attribute},
    {Proto::Attribute, 5, Proto::Tensor},  {Proto::Attribute, 6, Proto::Graph},
    {Proto::Attribute, 10, Proto::Tensor}, {Proto::Attribute, 11, Proto::Graph},
    {Proto::Attribute, 22, Proto::Sparse}, {Proto::Attribute, 23, Proto::Sparse},
    {Proto::Sparse, 1, Proto::Tensor},     {Proto::Sparse, 2, Proto::Tensor},
    {Proto::Tensor, 13, Proto::Entry}};

using ProtoStack = std::vector<std::pair<Proto, protozero::pbf_reader>>;

void scan_proto(Proto kind, protozero::pbf_reader message, ProtoStack& waiting,
                std::set<std::string>& locations) {
  std::string key;
  std::string value;
  while (message.next()) {
    if (message.wire_type() != protozero::pbf_wire_type::length_delimited) {
      message.skip();
      continue;
    }
    const uint32_t field = message.tag();
    const protozero::data_view bytes = message.get_view();
    if (kind == Proto::Entry && field == 1) key = bytes.to_string();
    if (kind == Proto::Entry && field == 2) value = bytes.to_string();
    for (const Nesting& way : kWaysToData) {
      if (way.outer == kind && way.field == field) waiting.emplace_back(way.inner, bytes);
    }
  }
  if (key == "location") locations.insert(value);
}

}  // namespace

std::vector<std::string> external_data_files(const std::string& model_path) {
  if (read_start(model_path, 8).ends_with("TFL3")) return {};
  const std::string file = read_start(model_path, SIZE_MAX);
  std::set<std::string> locations;
  ProtoStack waiting{{Proto::Model, protozero::pbf_reader(file)}};
  while (!waiting.empty()) {
    const auto [kind, message] = waiting.back();
    waiting.pop_back();
    try {
      scan_proto(kind, message, waiting, locations);
    } catch (const protozero::exception&) {
      continue;  // The model has loaded, so this is a part that nothing reads.
    }
  }
  const std::filesystem::path folder = std::filesystem::path(model_path).parent_path();
  std::vector<std::string> paths;
  for (const std::string& location : locations) paths.push_back(folder / location);
  return paths;
}

}  // namespace lamina::cli
