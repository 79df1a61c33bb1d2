#include "cpu/products/frugal_gemm.h"

#include <algorithm>
#include <cstring>

namespace lamina::cpu {

FrugalGemm::FrugalGemm(InstructionSet set, const Gemm& gemm, Options options) : gemm_(gemm) {
  if (options.may_be_sparse) sparse_.emplace(set, gemm);
  if (options.expects_zeros && SkippingGemm::can_pay(set, gemm)) skipping_.emplace(set, gemm);
  if (PairedGemm::can_pay(set, gemm)) paired_.emplace(gemm);
}

std::string FrugalGemm::format() const {
  return std::string(sparse_ ? "sparse or " : "") + (paired_ ? "paired" : "dense");
}

size_t FrugalGemm::packed_bytes() const {
  return table_offset() + (paired_ ? paired_->table_bytes() : 0);
}

void FrugalGemm::pack(const WeightSource& source, std::byte* packed) const {
  Header& own = *new (packed + gemm_.packed_bytes()) Header;
  own.density = sparse_ ? sparse_->density(source) : 1;
  if (own.density < 1 && sparse_->pays(own.density, SIZE_MAX) && sparse_->pack(source, packed)) {
    own.form = Form::Sparse;
  } else if (paired_) {
    own.form = paired_->pack(source, packed, packed + table_offset()) ? Form::Paired : Form::Dense;
  } else {
    gemm_.pack(source, packed);
    own.form = Form::Dense;
  }
}

bool FrugalGemm::suits(const std::byte* packed, size_t pixels) const {
  return header(packed).form != Form::Sparse || sparse_->pays(header(packed).density, pixels);
}

std::string_view FrugalGemm::method(const std::byte* packed, size_t pixels) const {
  const Form form = header(packed).form;
  if (form == Form::Sparse) return "sparse";
  if (skipping_) return "skipping";
  return form == Form::Paired && pixels >= kFewestPairedPixels ? "paired" : "";
}

size_t FrugalGemm::work_bytes(const std::byte* packed) const {
  const Form form = header(packed).form;
  if (form == Form::Sparse) return sparse_->work_bytes();
  const size_t skipping = skipping_ ? skipping_->work_bytes() : 0;
  if (form == Form::Dense) return skipping;
  return paired_->unpaired_work_bytes() + std::max(skipping, paired_->work_bytes());
}

void FrugalGemm::multiply(const Product& product) const {
  // A window that lies wholly on padding has no runs, and reads no weights.
  if (product.pixels == 0 || product.windows->run_starts.empty()) return gemm_.multiply(product);
  const Form form = header(product.weights).form;
  if (form == Form::Sparse) return sparse_->multiply(product);
  const std::byte* const table = product.weights + table_offset();
  const bool pairs = form == Form::Paired && paired_->takes(product);
  const bool skips = skipping_ && skipping_->cost(product) < (pairs ? PairedGemm::cost(gemm_) : 1);
  if (pairs && !skips) return paired_->multiply(product, table);
  Epilogue epilogue;
  const Product& own = form == Form::Paired ? paired_->unpaired(product, table, epilogue) : product;
  skips ? skipping_->multiply(own) : gemm_.multiply(own);
}

}  // namespace lamina::cpu
