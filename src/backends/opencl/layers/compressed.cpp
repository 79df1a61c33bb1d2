// Products whose weights stay in fewer bits on the device.

#include "lamina/layers/compressed.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "lamina/backend/elements.h"
#include "opencl/layers/filter_launch.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

constexpr size_t kCodesSlot = 1;
constexpr size_t kScalesSlot = 3;
constexpr size_t kZerosSlot = 4;

/// A matrix with a column for each output channel.
struct ChannelMatrix {
  size_t rows;
  size_t columns;
  /// Whether the model has it so, or transposed.
  bool inputs_major;

  size_t stride() const { return round_up(columns, size_t{kTileChannels}); }
  size_t size() const { return rows * stride(); }

  /// Calls `visit` with each element's index on the device and in the model.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (size_t row = 0; row < rows; ++row) {
      checkpoint(columns);
      for (size_t column = 0; column < columns; ++column) {
        visit((row * stride()) + column,
              inputs_major ? (row * columns) + column : (column * rows) + row);
      }
    }
  }
};

/// What makes a code unsigned.
int offset_of(DataType type) {
  if (type == DataType::Int4) return 8;
  return type == DataType::Int8 ? 128 : 0;
}

std::vector<uint8_t> pack_codes(const Tensor& codes, const ChannelMatrix& matrix) {
  const size_t bits = bits_of(codes.info().type);
  const int offset = offset_of(codes.info().type);
  const ElementReader reader(codes.info(), codes.data());
  std::vector<uint8_t> bytes(matrix.size() * bits / 8);
  matrix.for_each([&](size_t to, size_t from) {
    if (bits == 16) {
      std::memcpy(&bytes[2 * to], &codes.bytes()[2 * from], 2);
    } else {
      bytes[to * bits / 8] |=
          static_cast<uint8_t>((reader.integer(from) + offset) << (to * bits % 8));
    }
  });
  return bytes;
}

/// `offset` more than each of the values, or than `absent` if there are none.
template <class T>
std::vector<T> pack_table(const ConstantData& values, const ChannelMatrix& matrix, int absent,
                          int offset) {
  std::vector<T> table(matrix.size(), static_cast<T>(absent + offset));
  if (!values) return table;
  const Tensor& tensor = values.value();
  const ElementReader reader(tensor.info(), tensor.data());
  matrix.for_each(
      [&](size_t to, size_t from) { table[to] = static_cast<T>(reader.stored(from) + offset); });
  return table;
}

/// The data, rounded to what their quantisation would stand for.
ValueId rounded_input(Builder& builder, InputQuantization rounding) {
  if (rounding == InputQuantization::Never) return builder.input(0);
  const TensorInfo& data = builder.operation().input(0);
  const auto depth = static_cast<int>(data.shape.back());
  const int64_t blocks =
      data.shape.elements(0, data.shape.rank() - 1) * divide_rounding_up(depth, int{kRoundedBlock});
  const ValueId result = builder.temporary(data.bytes());
  builder.launch(
      "round_rows", DataType::UInt8, blocks,
      RoundingArguments{depth, rounding == InputQuantization::ByRow ? depth : kRoundedBlock},
      {result, builder.input(0)});
  return result;
}

void lower_compressed(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto& layer = operation.as<CompressedFullyConnected>();
  const DataType type = operation.input(kCodesSlot).type;
  const int64_t depth = operation.input(0).shape.back();
  const ChannelMatrix codes{static_cast<size_t>(depth),
                            static_cast<size_t>(operation.output().shape.back()),
                            layer.inputs_major};
  Coding coding{.bits = static_cast<int>(bits_of(type)),
                .is_bfloat = type == DataType::BFloat16,
                .block = std::max<int64_t>(
                    layer.block > 0 ? std::min<int64_t>(layer.block, depth) : depth, 1)};
  const std::string format =
      fmt::format("{} {} {} {} {} {} {}", codes.rows, codes.columns, layer.inputs_major,
                  coding.bits, offset_of(type), coding.block, layer.zero_point);
  if (coding.bits < 16) {
    const ChannelMatrix blocks{static_cast<size_t>(divide_rounding_up(depth, coding.block)),
                               codes.columns, layer.inputs_major};
    coding.scales = builder.packed("scales " + format, {kScalesSlot}, [&] {
      return pack_table<float>(builder.constant(kScalesSlot), blocks, 1, 0);
    });
    coding.zeros = builder.packed("zeros " + format, {kZerosSlot}, [&] {
      return pack_table<int16_t>(builder.constant(kZerosSlot), blocks, layer.zero_point,
                                 offset_of(type));
    });
  }
  const ValueId weights = builder.packed("codes " + format, {kCodesSlot}, [&] {
    return pack_codes(builder.constant(kCodesSlot).value(), codes);
  });
  launch_filter(builder, {.input_channels = depth,
                          .depth = depth,
                          .input = rounded_input(builder, layer.input_quantization),
                          .weights = weights,
                          .coding = coding});
}

}  // namespace

void add_compressed_layers(LayerTable& table) {
  table.add<CompressedFullyConnected>(
      {is_constant(input(kCodesSlot)), is_constant(input(kScalesSlot)),
       is_constant(input(kZerosSlot)),
       field_in("input_quantization", {"Never", "ByBlock", "ByRow"})},
      lower_compressed);
}

}  // namespace lamina::opencl
