#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cpu/products/gemm.h"
#include "cpu/products/paired_gemm.h"
#include "cpu/products/skipping_gemm.h"
#include "cpu/products/sparse_gemm.h"

namespace lamina::cpu {

/// A float `Gemm` with constant weights, which takes fewer multiply-adds where it can. Packing
/// looks at the weights and settles their form, and each call looks at its data.
class FrugalGemm {
 public:
  struct Options {
    bool expects_zeros = false;  ///< In the data, as after a ReLU.
    bool may_be_sparse = true;
  };

  FrugalGemm(InstructionSet set, const Gemm& gemm, Options options);

  /// What the packed bytes depend on, besides `gemm`.
  std::string format() const;
  size_t packed_bytes() const;
  void pack(const WeightSource& source, std::byte* packed) const;

  /// False if the weights came out sparse, which would slow a layer of so few pixels.
  bool suits(const std::byte* packed, size_t pixels) const;
  /// How it multiplies so many pixels, for reports; empty if as `gemm` does.
  std::string_view method(const std::byte* packed, size_t pixels) const;
  size_t work_bytes(const std::byte* packed) const;
  void multiply(const Product& product) const;

 private:
  enum class Form : uint8_t { Dense, Paired, Sparse };
  /// It follows `gemm`'s bytes, and is followed by the table for pairing.
  struct alignas(64) Header {
    Form form;
    double density;
  };

  const Header& header(const std::byte* packed) const {
    return *reinterpret_cast<const Header*>(packed + gemm_.packed_bytes());
  }
  size_t table_offset() const { return gemm_.packed_bytes() + sizeof(Header); }

  Gemm gemm_;
  std::optional<SparseGemm> sparse_;
  std::optional<SkippingGemm> skipping_;
  std::optional<PairedGemm> paired_;
};

}  // namespace lamina::cpu
