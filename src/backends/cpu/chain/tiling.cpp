#include "cpu/chain/tiling.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

namespace lamina::cpu {
namespace {

// The cost model, in cycles. It needs to rank alternatives, not to predict times.
constexpr double kCallCycles = 120;         // Calling an op.
constexpr double kWorkloadCycles = 300;     // Starting a workload on cold code and data.
constexpr double kBarrierCycles = 3500;     // Waking the threads and meeting them again.
constexpr double kTaskCycles = 400;         // Claiming a task, and finding its first data cold.
constexpr double kUnevenness = 0.05;        // The part of a task that is waited for.
constexpr double kNearByteCycles = 0.01;    // Moving a byte through L2.
constexpr double kFarByteCycles = 0.06;     // Moving it through the shared cache.
constexpr double kMemoryByteCycles = 0.15;  // Moving it to or from main memory.
constexpr double kHandedByteCycles = 0.15;  // Taking it from another core's cache.

/// How many tasks a thread may get. More let a fast core help a slow one, but repeat more work.
std::span<const size_t> turns_of(const Team& team) {
  static constexpr std::array<size_t, 4> kTurns{1, 2, 4, 8};
  return std::span(kTurns).first(team.is_uneven() ? 4 : 3);
}

/// What remains of L2 once code, the stack and imperfect replacement have had their part.
size_t usable_l2() { return l2_bytes() * 3 / 4; }

double as_double(size_t value) { return static_cast<double>(value); }

/// How many rows of `tensor` a band of the output moves on by.
size_t rows_per_band(const ChainTensor& tensor, const ChainTensor& output, size_t band) {
  const size_t scale = (tensor.shape.height + output.shape.height / 2) / output.shape.height;
  const size_t rows = scale > 0
                          ? band * scale
                          : divide_rounding_up(band * tensor.shape.height, output.shape.height);
  return std::min(rows, tensor.shape.height);
}

/// The bytes of activations that are in use at once.
size_t ring_bytes(std::span<const ChainTensor> tensors, size_t band) {
  size_t bytes = 0;
  for (const ChainTensor& tensor : tensors) {
    bytes += rows_per_band(tensor, tensors.back(), band) * tensor.row_bytes();
    if (tensor.is_source()) continue;
    const ChainTensor& input = tensors[tensor.input];
    bytes += input.clamp(tensor.window.extent - tensor.window.stride) * input.row_bytes();
  }
  return bytes;
}

size_t total_weight_bytes(std::span<const ChainTensor> tensors) {
  size_t bytes = 0;
  for (const ChainTensor& tensor : tensors) bytes += tensor.weight_bytes;
  return bytes;
}

/// The band at which every op runs at full speed.
size_t shortest_band(std::span<const ChainTensor> tensors) {
  size_t band = 1;
  for (const ChainTensor& tensor : tensors) {
    if (tensor.is_source() || tensor.bytes() == 0) continue;
    band = std::max(band, divide_rounding_up(tensor.fewest_pixels * tensors.back().shape.height,
                                             tensor.shape.height * tensor.shape.width));
  }
  return band;
}

/// The tallest band whose rows fill at most half of L2, unless some op needs a taller one.
size_t choose_band(std::span<const ChainTensor> tensors, size_t strip_rows) {
  size_t band = shortest_band(tensors);
  const size_t weights = total_weight_bytes(tensors);
  const size_t room = l2_bytes() / 2 - (weights < l2_bytes() / 4 ? weights : 0);
  const size_t fixed = ring_bytes(tensors, 0);
  const size_t per_row = std::max<size_t>(ring_bytes(tensors, 1) - fixed, 1);
  if (room > fixed) band = std::max(band, (room - fixed) / per_row);
  // Even bands, but never a sliver of one.
  const size_t bands = std::max<size_t>((strip_rows + band / 2) / band, 1);
  return round_up(divide_rounding_up(strip_rows, bands), tensors.back().row_multiple);
}

double traffic(size_t bytes, bool stays_near) {
  return as_double(bytes) * (stays_near ? kNearByteCycles : kFarByteCycles);
}

/// `cycles` are those of threads that take equal turns on the fastest core. Where speeds differ,
/// the faster ones take more turns, and at worst the slowest starts the last task. Even equal cores
/// seldom run at one speed, so the others always wait for a part of that task.
double with_waiting(double cycles, size_t tasks, const Team& team) {
  const double task = cycles / as_double(divide_rounding_up(tasks, team.threads));
  return (cycles - task) / team.mean + task * (1 / team.slowest + kUnevenness) + kBarrierCycles +
         kTaskCycles * as_double(tasks);
}

double strip_cycles(std::span<const ChainTensor> tensors, Interval strip, size_t band) {
  const std::vector<Interval> rows = rows_needed(tensors, strip);
  const size_t bands = divide_rounding_up(strip.size(), band);
  const size_t rings = ring_bytes(tensors, band);
  const size_t weights = total_weight_bytes(tensors);
  double cycles = traffic(weights, false);
  cycles += traffic(weights * (bands - 1), rings + weights <= usable_l2()) / 2;  // Prefetched.
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ChainTensor& tensor = tensors[i];
    const size_t bytes = rows[i].size() * tensor.row_bytes();
    if (tensor.is_source() || i + 1 == tensors.size()) {
      // The shared cache is shared with others too, so a very large tensor will not be found there.
      const bool in_memory = tensor.bytes() > 8 * l2_bytes();
      cycles += in_memory ? as_double(bytes) * kMemoryByteCycles
                          : traffic(bytes, bytes <= l2_bytes() / 4);
      // Rows beyond the strip's own were written by a neighbour.
      const size_t own =
          divide_rounding_up(tensor.shape.height * strip.size(), tensors.back().shape.height);
      if (rows[i].size() > own)
        cycles += as_double((rows[i].size() - own) * tensor.row_bytes()) * kHandedByteCycles;
    } else if (rings > usable_l2()) {
      cycles += 2 * traffic(bytes, false) * (1 - as_double(usable_l2()) / as_double(rings));
    }
    if (tensor.is_source()) continue;
    cycles += as_double(round_up(rows[i].size(), tensor.row_multiple)) * tensor.row_cycles +
              as_double(bands) * kCallCycles;
  }
  return cycles;
}

Tiling depth_first(std::span<const ChainTensor> tensors, size_t batch, size_t strips,
                   const Team& team) {
  const size_t height = tensors.back().shape.height;
  const size_t strip_rows = divide_rounding_up(height, strips);
  const size_t band = choose_band(tensors, strip_rows);
  // With three strips or more, the slowest recomputes rows on both sides.
  const size_t first = strips > 2 ? (height - strip_rows) / 2 : 0;
  const double cycles = as_double(divide_rounding_up(batch * strips, team.threads)) *
                        strip_cycles(tensors, {first, first + strip_rows}, band);
  return {true, team.threads > 1, strips, band,
          team.threads > 1 ? with_waiting(cycles, batch * strips, team) : cycles};
}

double whole_cycles(const ChainTensor& tensor) {
  return as_double(tensor.shape.height) * tensor.row_cycles;
}

double split_cycles(std::span<const ChainTensor> tensors, const ChainTensor& tensor, Split split,
                    const Team& team) {
  const size_t parts = split.by_channel
                           ? tensor.channel_shares
                           : divide_rounding_up(tensor.shape.height, tensor.row_multiple);
  const size_t workers = std::min(team.threads, split.tasks);
  const size_t turns = divide_rounding_up(split.tasks, workers);
  const double part =
      as_double(divide_rounding_up(parts, workers)) / as_double(std::max<size_t>(parts, 1));
  const size_t input_bytes = tensors[tensor.input].bytes();
  const double weights = traffic(tensor.weight_bytes, false);
  const double input = traffic(input_bytes, false);
  const double shared = whole_cycles(tensor) + traffic(tensor.bytes(), false);
  // Every task reads all of the input, and lays out its windows, or else reads all of the weights.
  const double again =
      split.by_channel ? traffic(input_bytes, true) + tensor.repeated_cycles : weights / 2;
  // Channels that one core wrote are read by all, and written again while the others hold them.
  const double handed = split.by_channel && workers > 1
                            ? as_double(input_bytes + tensor.bytes()) / 2 * kHandedByteCycles
                            : 0;
  const double cycles =
      kCallCycles + handed + as_double(turns - 1) * again +
      (split.by_channel ? (shared + weights) * part + input : (shared + input) * part + weights);
  return split.tasks > 1 ? with_waiting(cycles, split.tasks, team) : cycles;
}

Tiling op_by_op(std::span<const ChainTensor> tensors, size_t batch, const Team& team) {
  double cycles = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].is_source())
      cycles += split_cycles(tensors, tensors[i], choose_split(tensors, i, team), team);
  }
  return {false, true, 1, tensors.back().shape.height, cycles * as_double(batch)};
}

}  // namespace

size_t l2_bytes() {
  // Where the system does not say, as on most Arm machines, assume a small one.
  static const auto bytes =
      static_cast<size_t>(std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 256L * 1024));
  return bytes;
}

std::vector<Interval> rows_needed(std::span<const ChainTensor> tensors, Interval output) {
  std::vector<Interval> rows(tensors.size());
  const auto need = [&](size_t tensor, Interval more) {
    if (more.empty()) return;
    Interval& all = rows[tensor];
    all =
        all.empty() ? more : Interval{std::min(all.begin, more.begin), std::max(all.end, more.end)};
  };
  rows.back() = output;
  for (size_t i = tensors.size(); i-- > 0;) {
    const ChainTensor& tensor = tensors[i];
    if (tensor.is_source() || rows[i].empty()) continue;
    const ChainTensor& input = tensors[tensor.input];
    need(tensor.input, {input.clamp(tensor.window.begin(static_cast<int64_t>(rows[i].begin))),
                        input.clamp(tensor.window.end(static_cast<int64_t>(rows[i].end)))});
    if (tensor.second != kNoTensor) need(tensor.second, rows[i]);
  }
  return rows;
}

Split choose_split(std::span<const ChainTensor> tensors, size_t tensor, const Team& team) {
  const ChainTensor& op = tensors[tensor];
  Split best;
  if (op.bytes() == 0) return best;
  double least = split_cycles(tensors, op, best, team);
  for (const size_t turns : turns_of(team)) {
    const size_t row_tiles = divide_rounding_up(op.shape.height, op.row_multiple);
    const size_t row_tasks = std::min(
        row_tiles, std::max(team.threads, op.shape.height * op.shape.width / op.fewest_pixels));
    for (const Split split : {Split{std::min(turns * team.threads, row_tasks), false},
                              Split{std::min(turns * team.threads, op.channel_shares), true}}) {
      const double cycles = split_cycles(tensors, op, split, team);
      if (cycles < least) std::tie(best, least) = std::pair(split, cycles);
    }
  }
  return best;
}

Tiling choose_tiling(std::span<const ChainTensor> tensors, size_t batch, const Team& team) {
  Tiling best = depth_first(tensors, batch, 1, {});
  if (team.threads > 1) {
    const auto consider = [&](const Tiling& tiling) {
      if (tiling.cycles < best.cycles) best = tiling;
    };
    consider(op_by_op(tensors, batch, team));
    if (batch > 1) consider(depth_first(tensors, batch, 1, team));
    const size_t height = tensors.back().shape.height;
    const size_t fewest = team.threads / std::gcd(batch, team.threads);
    for (const size_t turns : turns_of(team)) {
      if (turns > 1 && height / (turns * fewest) < shortest_band(tensors)) break;
      consider(depth_first(tensors, batch, std::min(height, turns * fewest), team));
    }
  }
  best.cycles += kWorkloadCycles;
  return best;
}

}  // namespace lamina::cpu
