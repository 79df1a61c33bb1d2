#include "choices.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

namespace lamina::fuzz {

Choices::Choices(std::span<const uint8_t> input)
    : random_(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(input.data()), input.size()})) {}

Tensor Choices::tensor(const TensorInfo& info) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kExtremes = {
      -kInfinity, kInfinity, std::numeric_limits<double>::quiet_NaN(), -1.0, -3.0, 1e5, 2e9};
  Tensor made(info);
  const std::span<std::byte> bytes = made.bytes();
  // Repeating a short pattern keeps large inputs cheap.
  std::array<double, 13> values{};
  const uint64_t bound = 2 + below(3);
  const bool is_mask = one_in(6);
  for (double& value : values) value = is_mask ? 1 : static_cast<double>(below(bound));
  if (one_in(6)) values[below(2)] = pick(kExtremes);
  Tensor pattern = Tensor::of<double>({std::ssize(values)}, values).converted(info.type);
  if (one_in(8)) {
    for (std::byte& byte : pattern.bytes()) byte = static_cast<std::byte>(random_());
  }
  const std::span<const std::byte> period = pattern.bytes();
  for (size_t start = 0; start < bytes.size(); start += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), bytes.size() - start), &bytes[start]);
  }
  return made;
}

}  // namespace lamina::fuzz
