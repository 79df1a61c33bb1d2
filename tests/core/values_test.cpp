#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <limits>

#include "core/file.h"
#include "core/float_mode.h"
#include "core/strings.h"
#include "lamina/constant_data.h"
#include "lamina/npy.h"
#include "lamina/tensor.h"
#include "support/errors.h"

namespace lamina {
namespace {

using testing::ElementsAre;

TEST(Half, RoundsToNearestEven) {
  const std::vector<std::pair<double, uint16_t>> cases = {
      {1, 0x3C00},           {-2, 0xC000},          {65504, 0x7BFF},
      {65519.99, 0x7BFF},    {65520, 0x7C00},       {1e300, 0x7C00},
      {0x1p-24, 0x0001},     {0x1p-25, 0x0000},     {0x1.8p-24, 0x0002},
      {1 + 0x1p-11, 0x3C00}, {1 + 0x3p-11, 0x3C02}, {1 + 0x1p-11 + 0x1p-40, 0x3C01},
      {-0.0, 0x8000}};
  for (const auto& [value, bits] : cases) EXPECT_EQ(Half(value).bits, bits) << value;
  EXPECT_EQ(BFloat16(1 + 0x3p-8).bits, 0x3F82);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Npy, WidensFourBitIntegers) {
  const std::string path = testing::TempDir() + "lamina-nibbles-" + std::to_string(getpid());
  const uint8_t pairs[] = {0xF1, 0x08};
  write_npy(path, Tensor::borrow({{3}, DataType::Int4}, pairs));
  EXPECT_THAT(read_npy(path).to_reals(), ElementsAre(1, -1, -8));
  write_npy(path, Tensor::borrow({{3}, DataType::UInt4}, pairs));
  EXPECT_THAT(read_npy(path).to_reals(), ElementsAre(1, 15, 8));
  unlink(path.c_str());
}

TEST(Half, EveryNumberSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    Half half;
    half.bits = static_cast<uint16_t>(bits);
    const auto value = static_cast<float>(half);
    if (!std::isnan(value)) {
      ASSERT_EQ(Half(value).bits, bits);
    }
  }
}

TEST(Shape, TellsEmptyFromUnknown) {
  EXPECT_EQ(Shape{}.elements(), 1);
  EXPECT_EQ((Shape{2, kUnknown}).elements(), kUnknown);
  EXPECT_EQ((Shape{0, kUnknown}).elements(), 0);
  EXPECT_TRUE((Shape{0, 3}).is_static());
  EXPECT_EQ(to_string(Shape{1, kUnknown}), "[1, ?]");
}

TEST(Shape, RefusesWhatWouldOverflow) {
  constexpr int64_t kLarge = int64_t{1} << 40;
  EXPECT_ERROR((Shape{kLarge, kLarge}).elements(), InvalidModel, "too many elements");
  EXPECT_ERROR((Shape{0, kLarge, kLarge}).elements(), InvalidModel, "too many elements");
  EXPECT_ERROR((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), InvalidModel, "rank 9");
  EXPECT_ERROR((Shape{-2}), InvalidModel, "extent -2");
}

TEST(Tensor, QuantisesTiesToEvenAndSaturates) {
  const Tensor reals = Tensor::of<float>({6}, {0.25F, 0.75F, -0.25F, 1000, -1000, NAN});
  EXPECT_THAT(reals.converted(DataType::Int8, {0.5F, 3}).to_integers(),
              ElementsAre(3, 5, 3, 127, -128, 3));
}

TEST(Tensor, DequantisesPerAxis) {
  const Tensor stored =
      Tensor::of<int8_t>({2, 2}, {1, 1, 2, 2}, Quantization({0.5F, 4}, {0, 1}, 1));
  EXPECT_THAT(stored.to_reals(), ElementsAre(0.5, 0, 1, 4));
}

TEST(Quantization, ADenormalScaleIsNotLostToFlushing) {
  const ScopedFloatMode mode(FloatMode::Flushing);
  EXPECT_EQ(Quantization(1e-44F, 0).scale(), 0x1p-126F);
  EXPECT_EQ(Quantization({1, 1e-44F}, {}, 0).scale(1), 0x1p-126F);
}

TEST(Tensor, RefusesADescriptionThatDoesNotFit) {
  EXPECT_ERROR(Tensor::of<float>({3}, {1, 2}), InvalidArgument, "12 bytes, but 8");
  EXPECT_ERROR(Tensor::of<uint8_t>({1}, {1}, {1, -1}), InvalidModel, "zero point -1");
  EXPECT_ERROR(Tensor::of<int8_t>({1}, {1}, Quantization({1, 2}, {}, 0)), InvalidModel, "2 scales");
  EXPECT_ERROR(Quantization(0, 0), InvalidModel, "scale 0");
  EXPECT_ERROR(Tensor::of<float>({1}, {1}).values<int32_t>(), InvalidArgument,
               "float32, not int32");
}

TEST(ConstantData, CopiesWhatIsOnlyBorrowed) {
  float value = 1;
  const ConstantData constant(Tensor::borrow({{1}}, &value));
  value = 2;
  EXPECT_THAT(constant.value().to_reals(), ElementsAre(1));
}

TEST(ConstantData, IsComputedOnlyWhileNobodyHoldsIt) {
  int computed = 0;
  const ConstantData constant(
      {{1}}, [&] { return Tensor::of<float>({1}, {static_cast<float>(++computed)}); });
  EXPECT_EQ(computed, 0);
  {
    const Tensor held = constant.value();
    EXPECT_EQ(constant.value().data(), held.data());
  }
  EXPECT_THAT(constant.value().to_reals(), ElementsAre(2));
}

TEST(File, ANameIsNotCutAtANullByte) {
  EXPECT_ERROR(read_file(std::string("/proc/self/exe\0x", 16)), FileError, "null byte");
}

TEST(Text, NamesCannotControlATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("größe 層"), "größe 層");
  EXPECT_EQ(printable("\xc2\x9b \xff \xc0\x80 \xe5\xb1"), "\\xc2\\x9b \\xff \\xc0\\x80 \\xe5\\xb1");
  EXPECT_LT(quote(std::string(10000, 'x')).size(), 500);
}

}  // namespace
}  // namespace lamina
