#include "plan/boundaries.h"

#include <algorithm>
#include <set>

#include "core/checked.h"

namespace lamina {
namespace {

/// In place of a region or a node: whoever runs the model.
constexpr size_t kCaller = SIZE_MAX;

/// A run-time tensor that one region computes, or the caller gives, and another reads.
struct Crossing {
  TensorId tensor;
  size_t from_region;
  size_t to_region;
  std::string_view source;
  std::string_view reader;
};

std::vector<Crossing> find_crossings(const Graph& graph, std::span<const Run> regions) {
  struct Origin {
    size_t region = kCaller;
    std::string_view name;
  };
  std::vector<Origin> origins(graph.tensor_count());
  for (const Port& port : graph.inputs()) origins[index_of(port.tensor)].name = port.name;

  std::vector<Crossing> crossings;
  std::set<std::pair<TensorId, size_t>> seen;
  const auto read = [&](TensorId tensor, size_t region, std::string_view reader) {
    if (tensor == kAbsent || graph.info(tensor).constant) return;
    const Origin& origin = origins[index_of(tensor)];
    if (origin.region != region && seen.emplace(tensor, region).second) {
      crossings.push_back({tensor, origin.region, region, origin.name, reader});
    }
  };
  for (size_t region = 0; region < regions.size(); ++region) {
    for (const Node& node : graph.nodes().subspan(regions[region].first, regions[region].count)) {
      for (const TensorId input : node.inputs) read(input, region, node.name);
      for (const TensorId output : node.outputs) origins[index_of(output)] = {region, node.name};
    }
  }
  for (const Port& port : graph.outputs()) read(port.tensor, kCaller, port.name);
  return crossings;
}

bool has_own_memory(const Backend* backend) {
  return backend != nullptr && backend->costs().seconds_per_copied_byte > 0;
}

/// Nothing if `backend` refuses one of the layers, or has failed to compile it before.
std::optional<double> seconds_on(const Backend& backend, const Graph& graph,
                                 std::span<const Node> nodes,
                                 std::span<const Placement> placements) {
  double operations = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Operation operation = graph.operation(nodes[index]);
    const auto& refusals = placements[index].refusals;
    if (std::ranges::find(refusals, backend.id(), &Support::backend) != refusals.end() ||
        !backend.check(operation)) {
      return std::nullopt;
    }
    operations += static_cast<double>(operation.macs());
    for (const auto& input : operation.inputs())
      operations += input ? static_cast<double>(input->bytes()) : 0;
    for (const TensorInfo& output : operation.outputs())
      operations += static_cast<double>(output.bytes());
  }
  return operations * backend.costs().seconds_per_operation;
}

struct Surroundings {
  size_t copied_bytes = 0;
  std::vector<size_t> neighbours;
};

std::vector<Surroundings> survey(const Graph& graph, std::span<const Run> regions) {
  std::vector<Surroundings> all(regions.size());
  for (const Crossing& crossing : find_crossings(graph, regions)) {
    for (const auto& [here, there] : {std::pair(crossing.from_region, crossing.to_region),
                                      std::pair(crossing.to_region, crossing.from_region)}) {
      if (here == kCaller) continue;
      all[here].copied_bytes += graph.info(crossing.tensor).bytes();
      if (there != kCaller) all[here].neighbours.push_back(there);
    }
  }
  return all;
}

Support not_worth_it(const Backend& island, size_t bytes, double seconds, const Backend& neighbour,
                     double neighbour_seconds) {
  return {
      island.id(),
      {{"island",
        "its region",
        fmt::format("{} bytes to copy", bytes),
        {"a larger region"},
        fmt::format("{} accepts it, but its region is too small: starting it and copying {} bytes "
                    "would take about {:.0f} us, and {} runs all of it in about {:.0f} us",
                    island.id(), bytes, seconds * 1e6, neighbour.id(), neighbour_seconds * 1e6)}}};
}

}  // namespace

bool return_islands(const Graph& graph, std::span<Placement> placements,
                    const PlanContext& context) {
  const std::vector<Run> regions = regions_of(placements);
  const auto backend_of = [&](const Run& run) { return placements[run.first].backend; };
  if (regions.size() < 2 || std::ranges::none_of(regions, has_own_memory, backend_of)) return false;
  const std::vector<Surroundings> surroundings = survey(graph, regions);

  bool moved = false;
  for (size_t region = 0; region < regions.size(); ++region) {
    const Backend* island = backend_of(regions[region]);
    const std::span<const Node> nodes =
        graph.nodes().subspan(regions[region].first, regions[region].count);
    const std::span<Placement> placed = placements.subspan(regions[region].first, nodes.size());
    const auto is_pinned = [&](const Node& node) { return context.pin_for(node) != nullptr; };
    if (!has_own_memory(island) || island->id() == context.require ||
        std::ranges::any_of(nodes, is_pinned))
      continue;

    const size_t bytes = surroundings[region].copied_bytes;
    const Costs costs = island->costs();
    const double overhead =
        costs.seconds_per_region + (costs.seconds_per_copied_byte * static_cast<double>(bytes));
    std::set<const Backend*> asked;
    for (const size_t other : surroundings[region].neighbours) {
      const Backend* neighbour = backend_of(regions[other]);
      if (neighbour == nullptr || has_own_memory(neighbour) || !asked.insert(neighbour).second)
        continue;
      const bool is_listed = context.position_of(*neighbour) < context.backends.size();
      if (!is_listed && !std::ranges::all_of(nodes, &Node::is_conversion)) continue;
      // Even a device that took no time for the work itself would lose.
      const std::optional<double> seconds = seconds_on(*neighbour, graph, nodes, placed);
      if (!seconds || *seconds >= overhead) continue;
      for (Placement& placement : placed) {
        placement.move_on(not_worth_it(*island, bytes, overhead, *neighbour, *seconds));
        placement.backend = neighbour;
      }
      moved = true;
      break;
    }
  }
  return moved;
}

std::vector<BoundaryReport> report_boundaries(const Graph& graph,
                                              std::span<const Placement> placements) {
  const std::vector<Run> regions = regions_of(placements);
  std::vector<BoundaryReport> boundaries;
  for (const Crossing& crossing : find_crossings(graph, regions)) {
    const auto backend_of = [&](size_t region) {
      return region == kCaller ? nullptr : placements[regions[region].first].backend;
    };
    const auto id_of = [](const Backend* backend) {
      return backend != nullptr ? backend->id() : std::string(kRuntime);
    };
    const Backend* from = backend_of(crossing.from_region);
    const Backend* to = backend_of(crossing.to_region);
    const bool copied = has_own_memory(from) || has_own_memory(to);
    if (!copied && (from == nullptr || to == nullptr || from == to)) continue;
    boundaries.push_back({copied ? "MemCopy" : "MemImport", std::string(crossing.source),
                          std::string(crossing.reader), id_of(from), id_of(to),
                          graph.info(crossing.tensor).bytes()});
  }
  return boundaries;
}

}  // namespace lamina
