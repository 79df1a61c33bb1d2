// libFuzzer's hooks for structured formats: change shapes, indexes and options, and keep the file
// well formed, so that the mutant reaches the layers and kernels.

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <random>

#include "tree.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace lamina::fuzz {
namespace {

using Float = std::numeric_limits<float>;
constexpr std::array kEdgeReals = {0.0F,
                                   -0.0F,
                                   1.0F,
                                   -1.0F,
                                   0.5F,
                                   2.0F,
                                   1e-9F,
                                   1e9F,
                                   3e9F,
                                   1e19F,
                                   -1e19F,
                                   Float::max(),
                                   -Float::max(),
                                   Float::min(),
                                   Float::denorm_min(),
                                   Float::infinity(),
                                   -Float::infinity(),
                                   Float::quiet_NaN()};

struct Site {
  Fields* siblings;
  size_t index;
  /// Its own and its parent's numbers, which tell an extent from an index or a name.
  uint64_t role;

  Field& field() const { return (*siblings)[index]; }
};

void collect_sites(Fields& fields, uint64_t parent, std::vector<Site>& sites) {
  for (size_t index = 0; index < fields.size(); ++index) {
    const uint32_t number = fields[index].number;
    sites.push_back({&fields, index, parent << 32U | number});
    if (auto* inner = std::get_if<Fields>(&fields[index].value)) {
      collect_sites(*inner, number + 1ULL, sites);
    }
  }
}

std::vector<Site> sites_of(Fields& file) {
  std::vector<Site> sites;
  collect_sites(file, 0, sites);
  return sites;
}

std::vector<Site> with_role(std::vector<Site> sites, uint64_t role) {
  std::erase_if(sites, [&](const Site& site) { return site.role != role; });
  return sites;
}

/// Changing a name or a whole message mostly ends in the reader.
bool holds_numbers(const Field& field) {
  const auto* bytes = std::get_if<std::string>(&field.value);
  if (bytes == nullptr) return !std::holds_alternative<Fields>(field.value);
  return std::ranges::any_of(*bytes, [](char byte) { return byte < ' '; });
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool one_in(uint64_t count) { return below(count) == 0; }

  void mutate(Fields& file) {
    const std::vector<Site> sites = sites_of(file);
    if (sites.empty()) return;
    Site site = choose(sites);
    for (int tries = 0; tries < 3 && !holds_numbers(site.field()); ++tries) site = choose(sites);
    const std::vector<Site> peers = with_role(sites, site.role);
    if (one_in(6)) return rearrange(site, pick(peers));
    auto& value = site.field().value;
    if (auto* integer = std::get_if<int64_t>(&value)) {
      if (one_in(3)) return replace_everywhere(*integer, one_in(2) ? peers : sites);
      *integer = changed(*integer);
    } else if (auto* real = std::get_if<float>(&value)) {
      *real = changed(*real);
    } else if (auto* bytes = std::get_if<std::string>(&value)) {
      change_element(*bytes);
    } else {
      // Writers leave out the fields that have their default values.
      Field added{static_cast<uint32_t>(below(12)), changed(int64_t{0})};
      std::get<Fields>(value).push_back(std::move(added));
    }
  }

  /// Takes a field from the same place in another file: an operator, its options, a tensor.
  void graft(Fields& file, Fields& donor) {
    const std::vector<Site> offered = sites_of(donor);
    if (offered.empty()) return;
    const Site gift = choose(offered);
    const std::vector<Site> places = with_role(sites_of(file), gift.role);
    if (places.empty()) return;
    const Site place = pick(places);
    if (one_in(3)) return place.siblings->push_back(gift.field());
    place.field() = gift.field();
  }

 private:
  uint64_t below(uint64_t count) { return random_() % count; }

  template <class List>
  List::value_type pick(const List& list) {
    return list[below(list.size())];
  }

  /// Half the time by role, or one option would be lost among hundreds of extents.
  Site choose(const std::vector<Site>& sites) {
    if (one_in(2)) return pick(sites);
    std::vector<uint64_t> roles;
    for (const Site& site : sites) {
      if (std::ranges::count(roles, site.role) == 0) roles.push_back(site.role);
    }
    return pick(with_role(sites, pick(roles)));
  }

  void rearrange(const Site& site, const Site& peer) {
    const auto position = site.siblings->begin() + static_cast<ptrdiff_t>(site.index);
    Field copy = peer.field();
    if (one_in(3)) {
      site.siblings->erase(position);
    } else if (one_in(2)) {
      site.siblings->insert(position, std::move(copy));
    } else {
      site.field() = std::move(copy);
    }
  }

  /// Extents that had to agree still do.
  void replace_everywhere(int64_t old, const std::vector<Site>& sites) {
    const int64_t replacement = changed(old);
    for (const Site& site : sites) {
      auto* integer = std::get_if<int64_t>(&site.field().value);
      if (integer != nullptr && *integer == old) *integer = replacement;
    }
  }

  int64_t changed(int64_t value) {
    constexpr std::array kEdgeBits = {7U,  8U,  15U, 16U, 20U, 24U, 30U,
                                      31U, 31U, 32U, 47U, 62U, 63U, 63U};
    const uint64_t nudge = below(3) - 1;
    const uint64_t edge = (uint64_t{1} << pick(kEdgeBits)) + nudge;
    const std::array<uint64_t, 8> choices = {
        0,    below(5), below(13) - 4, below(200), static_cast<uint64_t>(value) + nudge,
        edge, edge,     0 - edge};
    return static_cast<int64_t>(pick(choices));
  }

  float changed(float value) {
    return one_in(3) ? value * (static_cast<float>(below(64)) / 8) : pick(kEdgeReals);
  }

  /// Constants hold axes, shapes and indexes too.
  void change_element(std::string& bytes) {
    if (bytes.empty()) return bytes.push_back(static_cast<char>(below(256)));
    if (bytes.size() % 8 == 0 && one_in(2)) return change_as<int64_t, int64_t>(bytes);
    if (bytes.size() % 4 != 0 || one_in(8)) return change_as<int8_t, int64_t>(bytes);
    one_in(4) ? change_as<float, float>(bytes) : change_as<int32_t, int64_t>(bytes);
  }

  template <class Stored, class Wide>
  void change_as(std::string& bytes) {
    char* const place = &bytes[below(bytes.size() / sizeof(Stored)) * sizeof(Stored)];
    Stored value{};
    std::memcpy(&value, place, sizeof(value));
    value = static_cast<Stored>(changed(Wide{value}));
    std::memcpy(place, &value, sizeof(value));
  }

  std::mt19937_64 random_;
};

std::optional<Fields> decode(const uint8_t* data, size_t size) {
  return fuzz::decode({reinterpret_cast<const char*>(data), size});
}

size_t finish(Mutator& mutator, Fields& file, uint8_t* out, size_t max_size) {
  if (!mutator.one_in(8)) repair(file);
  const std::string bytes = encode(file);
  const size_t size = std::min(bytes.size(), max_size);
  std::memcpy(out, bytes.data(), size);
  return size;
}

}  // namespace

void fit_data(std::string& data, const std::vector<int64_t>& extents, int64_t element_bits) {
  // Large inputs are slow, so only the weights of seeds that were large already may stay so.
  const int64_t most_bits = 8 * std::max<int64_t>(1 << 14, 2 * std::ssize(data));
  int64_t bits = element_bits;
  for (const int64_t extent : extents) {
    if (extent < 0 || __builtin_mul_overflow(bits, extent, &bits) || bits > most_bits) return;
  }
  const size_t period = data.size();
  data.resize(static_cast<size_t>(bits + 7) / 8);
  for (size_t i = period; period > 0 && i < data.size(); ++i) data[i] = data[i - period];
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Mutator mutator(seed);
  std::optional<Fields> file = mutator.one_in(12) ? std::nullopt : decode(data, size);
  if (!file) return LLVMFuzzerMutate(data, size, max_size);
  do mutator.mutate(*file);
  while (mutator.one_in(4));
  return finish(mutator, *file, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t max_size,
                                            unsigned seed) {
  Mutator mutator(seed);
  // libFuzzer offers this hook every other turn, and most grafts are invalid; 0 declines.
  if (!mutator.one_in(4)) return 0;
  std::optional<Fields> file = decode(data, size);
  std::optional<Fields> donor = decode(other, other_size);
  if (!file || !donor) return 0;
  mutator.graft(*file, *donor);
  return finish(mutator, *file, out, max_size);
}

}  // namespace lamina::fuzz
