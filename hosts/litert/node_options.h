#pragma once

// The host has unpacked each builtin operator's options into a C struct. This puts them back into
// the file's table, from which the importer reads them.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host_graph.h"

namespace lamina::litert {

/// Why the node's options cannot be read, if they cannot. The other functions need that they can.
std::optional<std::string> unreadable_options(const HostNode& node);

/// One that is not a list, under the schema's name and with the file's numbering; else zero.
double option_of(const HostGraph& graph, const HostNode& node, std::string_view name);

/// The subgraphs that it calls, by the host's numbers.
std::vector<int32_t> subgraphs_of(const HostGraph& graph, const HostNode& node);

/// The table belongs to at most one of the two unions.
struct WrittenOptions {
  schema::BuiltinOptions kind = schema::BuiltinOptions::NONE;
  schema::BuiltinOptions2 later_kind = schema::BuiltinOptions2::NONE;
  flatbuffers::Offset<void> table{};
};

/// `subgraphs` gives the file's number for each of the host's.
WrittenOptions write_options(const HostGraph& graph, const HostNode& node,
                             const std::map<int32_t, int32_t>& subgraphs,
                             flatbuffers::FlatBufferBuilder& file);

}  // namespace lamina::litert
