// A simulated int8 accelerator and its driver. It knows nothing of Lamina.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace npu {

inline constexpr size_t kMemoryBytes = size_t{256} << 20U;
/// What each queue has for the tensors within one program.
inline constexpr size_t kWorkspaceBytes = size_t{8} << 20U;
inline constexpr size_t kMostCommands = 64;
inline constexpr size_t kAlignment = 128;

/// A block of the chip's memory. Null if there is no room.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// The factor `multiplier * 2^(shift - 31)`.
struct Scale {
  int32_t multiplier;
  int32_t shift;
};

/// Each output channel of a convolution has one, ahead of all the weights.
struct Channel {
  int32_t bias;
  int32_t weight_zero_point;
  Scale scale;
};

/// An image with channels last.
struct Operand {
  /// One of the tensors that the program is given, or else `kInWorkspace`.
  int32_t port;
  int32_t offset;
  int32_t zero_point;
  std::array<int32_t, 4> shape;

  static constexpr int32_t kInWorkspace = -1;
};

struct Axis {
  int32_t taps;
  int32_t stride;
  int32_t dilation;
  int32_t padding;
};

struct Command {
  enum class Kind : int32_t { Convolve, PoolMax, PoolSum, Add, Rescale };  // NOLINT(*-enum-size)

  Kind kind;
  Operand a;
  Operand b;
  Operand y;
  std::array<Axis, 2> window;
  int32_t groups;
  /// Where its channels and weights start in the program.
  int32_t constants;
  /// For a sum's two terms, and then for its result.
  std::array<Scale, 3> scales;
  int32_t least;
  int32_t most;

  /// An addition first moves its terms up by so many bits.
  static constexpr int kHeadroom = 20;
};

/// A program's bytes start with this.
struct Program {
  uint32_t count;
  std::array<Command, kMostCommands> commands;
};

/// Work that is done in order, and only while somebody calls `step`.
class Queue {
 public:
  struct Job {
    /// Null for a copy.
    const Command* command;
    const std::byte* program;
    const void* a;
    const void* b;
    void* y;
    size_t bytes;
    /// By the chip's clock, once it is done.
    double seconds;
  };

  explicit Queue(std::shared_ptr<std::byte> workspace) : workspace_(std::move(workspace)) {}

  void copy(void* to, const void* from, size_t bytes);
  void launch(const std::byte* program, std::span<std::byte* const> ports);
  /// Does one job. Returns null if there is none.
  const Job* step();
  void clear();

 private:
  std::shared_ptr<std::byte> workspace_;
  std::vector<Job> jobs_;
  size_t done_ = 0;
};

}  // namespace npu
