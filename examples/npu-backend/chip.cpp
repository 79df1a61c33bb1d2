#include "chip.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <new>

namespace npu {
namespace {

std::atomic<size_t> bytes_in_use{0};

int64_t saturate(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

/// Rounds twice: the product's upper half, and then the shift.
int32_t rescale(int64_t value, Scale scale) {
  const int64_t raised = saturate(value << std::clamp(scale.shift, 0, 31));
  const int64_t upper = ((raised * scale.multiplier) + (int64_t{1} << 30)) >> 31;
  const int bits = std::max(-scale.shift, 0);
  const int64_t size = (std::abs(upper) + ((int64_t{1} << bits) / 2)) >> bits;
  return static_cast<int32_t>(upper < 0 ? -size : size);
}

int8_t store(const Command& command, int64_t steps) {
  return static_cast<int8_t>(
      std::clamp<int64_t>(steps + command.y.zero_point, command.least, command.most));
}

/// Calls `visit(tap, index of the input's pixel)` for each cell of a window that is not padding.
template <class Visit>
void for_each_tap(const Command& command, int64_t pixel, const Visit& visit) {
  const auto [samples, height, width, channels] = command.a.shape;
  const auto& [down, across] = command.window;
  const int64_t column = pixel % command.y.shape[2];
  const int64_t row = pixel / command.y.shape[2] % command.y.shape[1];
  const int64_t sample = pixel / command.y.shape[2] / command.y.shape[1];
  for (int64_t i = 0; i < down.taps; ++i) {
    for (int64_t j = 0; j < across.taps; ++j) {
      const int64_t y = (row * down.stride) + (i * down.dilation) - down.padding;
      const int64_t x = (column * across.stride) + (j * across.dilation) - across.padding;
      if (y >= 0 && y < height && x >= 0 && x < width)
        visit((i * across.taps) + j, (((sample * height) + y) * width) + x);
    }
  }
}

int32_t convolve(const Queue::Job& job, int64_t pixel, int64_t output) {
  const Command& command = *job.command;
  const int64_t outputs = command.y.shape[3];
  const int64_t depth = command.a.shape[3] / command.groups;
  const auto* channels = reinterpret_cast<const Channel*>(job.program + command.constants);
  const auto* filter = reinterpret_cast<const int8_t*>(channels + outputs) +
                       (output * command.window[0].taps * command.window[1].taps * depth);
  const auto* group =
      static_cast<const int8_t*>(job.a) + (output / (outputs / command.groups) * depth);
  const Channel& channel = channels[output];
  int32_t sum = channel.bias;
  for_each_tap(command, pixel, [&](int64_t tap, int64_t from) {
    const int8_t* x = group + (from * command.a.shape[3]);
    const int8_t* w = filter + (tap * depth);
    for (int64_t k = 0; k < depth; ++k)
      sum += (x[k] - command.a.zero_point) * (w[k] - channel.weight_zero_point);
  });
  return rescale(sum, channel.scale);
}

int32_t pool(const Queue::Job& job, int64_t pixel, int64_t channel) {
  const Command& command = *job.command;
  int64_t cells = 0;
  int64_t result = 0;
  for_each_tap(command, pixel, [&](int64_t /*tap*/, int64_t from) {
    const int64_t x = static_cast<const int8_t*>(job.a)[(from * command.a.shape[3]) + channel] -
                      command.a.zero_point;
    const bool is_first = cells++ == 0;
    result = command.kind == Command::Kind::PoolSum || is_first ? result + x : std::max(result, x);
  });
  return rescale(result, command.scales[2]);
}

int32_t combine(const Queue::Job& job, int64_t index) {
  const Command& command = *job.command;
  const int64_t a = static_cast<const int8_t*>(job.a)[index] - command.a.zero_point;
  if (command.kind == Command::Kind::Rescale) return rescale(a, command.scales[2]);
  const int64_t b = static_cast<const int8_t*>(job.b)[index] - command.b.zero_point;
  return rescale(int64_t{rescale(a << Command::kHeadroom, command.scales[0])} +
                     rescale(b << Command::kHeadroom, command.scales[1]),
                 command.scales[2]);
}

void execute(const Queue::Job& job) {
  using enum Command::Kind;
  const Command& command = *job.command;
  const auto [samples, height, width, channels] = command.y.shape;
  auto* y = static_cast<int8_t*>(job.y);
  for (int64_t pixel = 0; pixel < int64_t{samples} * height * width; ++pixel) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t index = (pixel * channels) + channel;
      if (command.kind == Convolve) {
        y[index] = store(command, convolve(job, pixel, channel));
      } else if (command.kind == PoolMax || command.kind == PoolSum) {
        y[index] = store(command, pool(job, pixel, channel));
      } else {
        y[index] = store(command, combine(job, index));
      }
    }
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  if (bytes_in_use.fetch_add(bytes) + bytes > kMemoryBytes) {
    bytes_in_use -= bytes;
    return nullptr;
  }
  const auto release = [bytes](std::byte* block) {
    operator delete(block, std::align_val_t{kAlignment});
    bytes_in_use -= bytes;
  };
  return {static_cast<std::byte*>(operator new(bytes, std::align_val_t{kAlignment})), release};
}

void Queue::copy(void* to, const void* from, size_t bytes) {
  jobs_.push_back({nullptr, nullptr, from, nullptr, to, bytes, 0});
}

void Queue::launch(const std::byte* program, std::span<std::byte* const> ports) {
  const auto address = [&](const Operand& operand) {
    return operand.port == Operand::kInWorkspace ? workspace_.get() + operand.offset
                                                 : ports[operand.port];
  };
  const auto& header = *reinterpret_cast<const Program*>(program);
  for (const Command& command : std::span(header.commands).first(header.count)) {
    jobs_.push_back(
        {&command, program, address(command.a), address(command.b), address(command.y), 0, 0});
  }
}

const Queue::Job* Queue::step() {
  if (done_ == jobs_.size()) return nullptr;
  Job& job = jobs_[done_++];
  const auto start = std::chrono::steady_clock::now();
  if (job.command != nullptr) {
    execute(job);
  } else {
    std::memcpy(job.y, job.a, job.bytes);
  }
  job.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return &job;
}

void Queue::clear() {
  jobs_.clear();
  done_ = 0;
}

}  // namespace npu
