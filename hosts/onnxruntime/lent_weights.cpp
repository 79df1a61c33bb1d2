#include "lent_weights.h"

#include <cstring>
#include <map>
#include <unordered_map>

#include "lamina/read_graph.h"

namespace lamina::ort {
namespace {

/// Less than this is not worth parsing the file again, or walking the heap.
constexpr size_t kManyBytes = size_t{4} << 20U;

TensorInfo info_of_bytes(std::span<const std::byte> bytes) {
  return {{std::ssize(bytes)}, DataType::UInt8};
}

/// The constants that Lamina's reader would leave in a model's files.
class FileConstants {
 public:
  explicit FileConstants(const std::string& path) {
    if (path.empty()) return;
    try {
      const Graph graph = read_graph(path);
      for (uint32_t index = 0; index < graph.tensor_count(); ++index) {
        const ConstantData& constant = graph.constant(TensorId{index});
        if (constant && constant.is_in_file()) by_name_[graph.name(TensorId{index})] = constant;
      }
    } catch (const Error&) {
      by_name_.clear();  // The file is in the host's own format, for example.
    }
  }

  /// The host's optimiser, or its caller, may have put other values under the name.
  ConstantData find(const std::string& name, std::span<const std::byte> bytes) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end() || found->second.info().bytes() != bytes.size()) return {};
    const Tensor stored = found->second.value();
    return std::memcmp(stored.data(), bytes.data(), bytes.size()) == 0 ? found->second
                                                                       : ConstantData();
  }

 private:
  std::unordered_map<std::string, ConstantData> by_name_;
};

}  // namespace

struct LentWeights::Weight {
  std::string name;
  std::span<const std::byte> lent;
  /// Takes the place of `lent`.
  ConstantData settled{};
  /// The last copy. A plan keeps that of a table which it reads as it is.
  std::weak_ptr<const void> copy_owner{};
  const void* copy_data = nullptr;

  Tensor value() {
    if (settled) return settled.value();
    if (auto owner = copy_owner.lock())
      return Tensor::borrow(info_of_bytes(lent), copy_data, std::move(owner));
    Tensor copy = Tensor::copy_of(info_of_bytes(lent), lent);
    copy_owner = copy.owner();
    copy_data = copy.data();
    return copy;
  }
};

ConstantData LentWeights::lend(const HostValue& value) {
  const auto weight = std::make_shared<Weight>(Weight{value.name, value.initializer->bytes});
  weights_.push_back(weight);
  lent_bytes_ += weight->lent.size();
  // Like those in a file, they take none of Lamina's memory until they are wanted.
  return {info_of_bytes(weight->lent),
          {ConstantData::Origin::Kind::InFile, [weight] { return weight->value(); }}};
}

bool LentWeights::are_large() const { return lent_bytes_ >= kManyBytes; }

void LentWeights::settle(const std::string& model_path) {
  std::vector<std::shared_ptr<Weight>> wanted;
  size_t bytes = 0;
  for (const std::weak_ptr<Weight>& each : weights_) {
    std::shared_ptr<Weight> weight = each.lock();
    if (!weight) continue;
    if (weight->copy_owner.expired()) bytes += weight->lent.size();
    wanted.push_back(std::move(weight));
  }
  const FileConstants file(bytes < kManyBytes ? std::string() : model_path);
  // Several partitions may read one weight.
  std::map<std::pair<const std::byte*, size_t>, ConstantData> homes;
  for (const std::shared_ptr<Weight>& weight : wanted) {
    ConstantData& home = homes[{weight->lent.data(), weight->lent.size()}];
    if (!home && weight->copy_owner.expired()) home = file.find(weight->name, weight->lent);
    if (!home) home = ConstantData(weight->value());
    weight->settled = home;
  }
  weights_.clear();
}

}  // namespace lamina::ort
