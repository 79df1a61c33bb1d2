#include "cpu/products/paired_gemm.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "cpu/products/winograd_tiles.h"
#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

/// Whole vectors, and whole periods of the pairs.
constexpr size_t kSlabStep = 48;
// A block of scaled rows, a slab of one panel and that of the next all stay in L2.
constexpr size_t kDeepestPairedSlab = 768;
constexpr size_t kScaledBytes = size_t{640} * 1024;
constexpr size_t kMostScaledPixels = 240;

/// A partial sum of the unwanted terms may reach this multiple of what the true terms' magnitudes
/// should add up to. It then rounds about as badly as an ordinary sum whose terms all have one
/// sign.
constexpr float kExcessShare = 1.5F;
/// Ordinary rows have an excess of two or three times the square root of the depth, in units of the
/// squared mean. A panel that allows less would seldom pair.
constexpr float kOrdinaryExcess = 2;

}  // namespace

PairedGemm::PairedGemm(const Gemm& gemm)
    : gemm_(gemm),
      kernels_(paired_kernels()),
      depth_(gemm.runs() * gemm.run_length()),
      slabs_(divide_rounding_up(depth_, kDeepestPairedSlab)),
      columns_(round_up(gemm.columns(), kPairLanes)),
      row_step_(spaced(divide_rounding_up(divide_rounding_up(depth_, kSlabStep), slabs_) *
                       kSlabStep * sizeof(float)) /
                sizeof(float)),
      block_pixels_(std::min(kScaledBytes / (row_step_ * sizeof(float)), kMostScaledPixels)) {
  layout_.unscales = slabs_ * columns_;
  layout_.channel_unscales = layout_.unscales + columns_;
  layout_.profile = layout_.channel_unscales + 2 * columns_;
  layout_.targets = layout_.profile + depth_;
  layout_.allowances = layout_.targets + slabs_;
  layout_.end = layout_.allowances + gemm.panels() * slabs_;
}

double PairedGemm::cost(const Gemm& gemm) {
  // The products take 0.72 of the time on a quiet core, and all of it beside a busy hardware
  // thread. The rest is cycles for one row: it is scaled, and its sums are set up and scaled back.
  const auto depth = static_cast<double>(gemm.runs() * gemm.run_length());
  const auto vectors = static_cast<double>(divide_rounding_up(gemm.columns(), kPairLanes));
  const double scaling = 30 + depth * (gemm.runs() > 1 ? 0.45 : 0.33);
  return 0.8 + (scaling + vectors) / (depth * vectors / 2);
}

bool PairedGemm::takes(const Product& product) const {
  // The columns' terms are for whole windows.
  return product.pixels >= kFewestPairedPixels &&
         product.windows->run_starts.size() == gemm_.runs();
}

bool PairedGemm::can_pay(InstructionSet set, const Gemm& gemm) {
  constexpr size_t kLeastDepth = 48;
  if (set != InstructionSet::Zen5 || gemm.runs() * gemm.run_length() < kLeastDepth) return false;
  const size_t vectors = divide_rounding_up(gemm.columns(), kPairLanes);
  return vectors >= kFewestPairedVectors * gemm.panels() && cost(gemm) < 0.95;
}

Interval PairedGemm::slab_depth(size_t slab) const {
  const Interval steps = Share{slab, slabs_}.of(divide_rounding_up(depth_, kSlabStep));
  return {steps.begin * kSlabStep, std::min(steps.end * kSlabStep, depth_)};
}

Interval PairedGemm::packed_columns(size_t panel) const {
  const Interval columns = gemm_.columns_of({panel, gemm_.panels()});
  return {columns.begin, round_up(columns.end, kPairLanes)};
}

const float* PairedGemm::slab_of(const std::byte* packed, size_t panel, size_t slab) const {
  const Interval columns = packed_columns(panel);
  return reinterpret_cast<const float*>(packed) + columns.begin * depth_ +
         slab_depth(slab).begin * columns.size();
}

size_t PairedGemm::table_bytes() const { return round_up(layout_.end * sizeof(float), 64); }

bool PairedGemm::pack(const WeightSource& source, std::byte* packed, std::byte* table) const {
  auto* const facts = reinterpret_cast<float*>(table);
  float* const unscales = facts + layout_.unscales;
  const size_t panels = gemm_.panels();
  std::vector<float> means(slabs_ * columns_);
  std::vector<float> excesses(means.size());
  std::vector<float> profiles(panels * depth_);
  for (size_t panel = 0; panel < panels; ++panel) {
    gemm_.pack(source, packed, {panel, panels});
    const Interval columns = packed_columns(panel);
    kernels_.scale_columns({reinterpret_cast<float*>(packed) + columns.begin * depth_,
                            columns.size() / kPairLanes, depth_, unscales + columns.begin});
    for (size_t slab = 0; slab < slabs_; ++slab) {
      const size_t first = slab * columns_ + columns.begin;
      kernels_.survey({slab_of(packed, panel, slab), columns.size() / kPairLanes,
                       slab_depth(slab).size(), unscales + columns.begin,
                       &profiles[panel * depth_ + slab_depth(slab).begin],
                       facts + layout_.terms + first, &excesses[first], &means[first]});
    }
  }
  // The last vector of a panel steps back.
  float* const by_channel = facts + layout_.channel_unscales;
  std::copy_n(unscales, columns_ - kPairLanes, by_channel);
  std::copy_n(unscales + columns_ - kPairLanes, kPairLanes,
              by_channel + gemm_.columns() - kPairLanes);
  std::fill_n(by_channel + columns_, columns_, 0.0F);

  std::vector<float> usual_means(slabs_);
  for (size_t slab = 0; slab < slabs_; ++slab) {
    std::vector<float> sorted(&means[slab * columns_], &means[slab * columns_] + columns_);
    std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
    usual_means[slab] = sorted[columns_ / 2];
    facts[layout_.targets + slab] = usual_means[slab] * static_cast<float>(slab_depth(slab).size());
  }
  float* const profile = facts + layout_.profile;
  std::fill_n(profile, depth_, std::numeric_limits<float>::max());
  size_t paired = 0;
  for (size_t panel = 0; panel < panels; ++panel) {
    const std::span allowances(facts + layout_.allowances + panel * slabs_, slabs_);
    const Interval columns = packed_columns(panel);
    bool pairs = std::ranges::any_of(std::span(unscales + columns.begin, columns.size()),
                                     [](float unscale) { return unscale != 0; });
    for (size_t slab = 0; slab < slabs_; ++slab) {
      const float ordinary = kOrdinaryExcess * usual_means[slab] * usual_means[slab] *
                             std::sqrt(static_cast<float>(slab_depth(slab).size()));
      allowances[slab] = std::numeric_limits<float>::max();
      for (size_t i = slab * columns_ + columns.begin; i < slab * columns_ + columns.end; ++i) {
        if (unscales[i - slab * columns_] == 0) continue;
        const float allowed = kExcessShare * facts[layout_.targets + slab] * means[i] - excesses[i];
        pairs &= allowed > ordinary;
        allowances[slab] = std::min(allowances[slab], allowed);
      }
    }
    if (!pairs) std::ranges::fill(allowances, -1);
    for (size_t k = 0; k < depth_ && pairs; ++k)
      profile[k] = std::min(profile[k], profiles[panel * depth_ + k]);
    paired += pairs ? 1 : 0;
  }
  // The rows are scaled for all of the panels, and only those that pair repay it.
  constexpr double kSaving = 0.2;
  const double unpaired = static_cast<double>(panels - paired) / static_cast<double>(panels);
  if (paired > 0 && cost(gemm_) + kSaving * unpaired < 0.98) return true;
  gemm_.pack(source, packed);
  return false;
}

Product PairedGemm::unpaired(const Product& product, const std::byte* table,
                             Epilogue& epilogue) const {
  const float* scales = reinterpret_cast<const float*>(table) + layout_.channel_unscales;
  const size_t first = product.first_channel;
  const float* shifts = product.biases != nullptr
                            ? static_cast<const float*>(product.biases) + first
                            : scales + columns_;
  epilogue = *product.epilogue;
  if (epilogue.scales != nullptr) {
    auto* const merged = reinterpret_cast<float*>(product.work);
    for (size_t i = 0; i < gemm_.columns(); ++i) {
      merged[i] = scales[i] * epilogue.scales[first + i];
      merged[columns_ + i] = shifts[i] * epilogue.scales[first + i] + epilogue.shifts[first + i];
    }
    scales = merged;
    shifts = merged + columns_;
  }
  epilogue.scales = scales - first;
  epilogue.shifts = shifts - first;
  Product result = product;
  result.biases = nullptr;
  result.epilogue = &epilogue;
  result.work += unpaired_work_bytes();
  return result;
}

size_t PairedGemm::work_bytes() const {
  return round_up(block_pixels_ * (row_step_ * sizeof(float) + sizeof(float*) + sizeof(PairedRow)),
                  64);
}

/// Points `from` at each pixel's part of the slab, which is copied to `rows` if it is in pieces.
void PairedGemm::gather(const Product& product, Interval pixels, Interval depth, const float** from,
                        float* rows) const {
  find_windows(product, pixels, from);
  const std::span<const size_t> runs = product.windows->run_starts;
  const size_t length = gemm_.run_length();
  const Interval own_runs{depth.begin / length, divide_rounding_up(depth.end, length)};
  for (size_t i = 0; i < pixels.size(); ++i) {
    if (own_runs.size() == 1) {
      from[i] += runs[own_runs.begin] + depth.begin - own_runs.begin * length;
      continue;
    }
    float* to = rows + i * row_step_;
    for (size_t run = own_runs.begin; run < own_runs.end; ++run) {
      const size_t first = std::max(run * length, depth.begin);
      to = std::copy_n(from[i] + runs[run] + first - run * length,
                       std::min((run + 1) * length, depth.end) - first, to);
    }
    from[i] = rows + i * row_step_;
  }
}

void PairedGemm::multiply(const Product& product, const std::byte* table) const {
  Epilogue epilogue;
  const Product ordinary = unpaired(product, table, epilogue);
  const auto* const facts = reinterpret_cast<const float*>(table);
  const auto allowance = [&](size_t panel, size_t slab) {
    return facts[layout_.allowances + panel * slabs_ + slab];
  };
  auto* const rows = reinterpret_cast<float*>(ordinary.work);
  auto* const from = reinterpret_cast<const float**>(rows + block_pixels_ * row_step_);
  auto* const row_facts = reinterpret_cast<PairedRow*>(from + block_pixels_);
  const Interval panels = product.columns.of(gemm_.panels());
  const size_t blocks = divide_rounding_up(product.pixels, block_pixels_);
  for (size_t block = 0; block < blocks; ++block) {
    const Interval pixels = Share{block, blocks}.of(product.pixels);
    Product part = ordinary.part(pixels);
    for (size_t slab = 0; slab < slabs_; ++slab) {
      const Interval depth = slab_depth(slab);
      gather(product, pixels, depth, from, rows);
      kernels_.scale_rows({from, pixels.size(), depth.size(), facts + layout_.profile + depth.begin,
                           facts[layout_.targets + slab], rows, row_step_, row_facts});
      for (size_t panel = panels.begin; panel < panels.end; ++panel) {
        part.columns = {panel, gemm_.panels()};
        if (allowance(panel, slab) < 0) {
          if (slab == 0) gemm_.multiply(part);
          continue;
        }
        const Interval columns = gemm_.columns_of(part.columns);
        const float* const next = panel + 1 < panels.end
                                      ? slab_of(product.weights, panel + 1, slab)
                                      : slab_of(product.weights, panels.begin, (slab + 1) % slabs_);
        kernels_.multiply({rows, row_step_, row_facts, pixels.size(), depth.size(),
                           slab_of(product.weights, panel, slab),
                           divide_rounding_up(columns.size(), kPairLanes),
                           facts + layout_.terms + slab * columns_ + columns.begin,
                           facts + layout_.unscales + columns.begin, allowance(panel, slab), next,
                           slab == 0, slab + 1 == slabs_, static_cast<const float*>(product.biases),
                           product.first_channel + columns.begin, columns.size(), product.epilogue,
                           part.destination, product.output_step});
        checkpoint(pixels.size() * depth.size() * columns.size());
      }
    }
  }
}

}  // namespace lamina::cpu
