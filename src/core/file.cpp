#include "core/file.h"

#include "core/budget.h"
#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/open_file.h"

namespace lamina {
namespace {

using Origin = ConstantData::Origin;

/// Constants up to this size are copied at once. They tend to outlive packing and to be looked at
/// for each new shape, and would keep the whole file in memory or in use.
constexpr size_t kLargestCopied = size_t{16} << 10U;

ConstantData constant_in(const std::shared_ptr<const OpenFile>& file, const TensorInfo& info,
                         uint64_t offset) {
  if (info.bytes() <= kLargestCopied) return ConstantData(file->read(info, offset));
  const auto place = [file, offset] {
    std::string text = file->identity();
    append_key(text, offset);
    return text;
  };
  return {info, Origin{Origin::Kind::InFile, [=] { return file->read(info, offset); }, place}};
}

}  // namespace

ConstantData SharedBytes::constant(const TensorInfo& info, std::span<const std::byte> part) const {
  if (!info.shape.is_static() || part.size() != info.bytes()) {
    invalid("its data have {} bytes, which do not fit {}", part.size(), to_string(info));
  }
  if (part.size() <= kLargestCopied || (!owner && !file))
    return ConstantData(Tensor::copy_of(info, part));
  if (file) return constant_in(file, info, static_cast<uint64_t>(part.data() - bytes.data()));
  if (reinterpret_cast<uintptr_t>(part.data()) % size_of(info.type) == 0)
    return ConstantData(Tensor::borrow(info, part.data(), owner));
  const auto aligned_copy = [info, part, keeper = owner] {
    const MemoryScope counted_already(nullptr);  // As one of the model's constants.
    return Tensor::copy_of(info, part);
  };
  return {info, Origin{Origin::Kind::InMemory, aligned_copy}};
}

StoredBytes::StoredBytes(const std::string& path)
    : StoredBytes(std::make_shared<const OpenFile>(path)) {}

StoredBytes::StoredBytes(const std::shared_ptr<const OpenFile>& file)
    : StoredBytes(file, 0, file->size()) {}

StoredBytes::StoredBytes(std::shared_ptr<const OpenFile> file, uint64_t offset, uint64_t length)
    : file_(std::move(file)), offset_(offset), length_(length) {
  file_->require_part(offset, length);
  if (file_->may_stay_open()) return;
  held_ = bytes();
  file_.reset();
}

Tensor StoredBytes::bytes() const {
  if (file_) return file_->read({{static_cast<int64_t>(length_)}, DataType::UInt8}, offset_);
  return held_.viewed_as({{std::ssize(held_.bytes())}, DataType::UInt8});
}

ConstantData StoredBytes::constant(const TensorInfo& info) const {
  if (file_) return constant_in(file_, info, offset_);
  return SharedBytes{held_.bytes(), held_.owner()}.constant(info, held_.bytes());
}

void StoredBytes::lend(const std::function<void(const SharedBytes&)>& reader) const {
  const Mapping pages = file_ && length_ == file_->size() ? file_->map() : Mapping();
  if (!pages) {
    const Tensor whole = bytes();
    return reader({whole.bytes(), whole.owner()});
  }
  file_->require_unchanged();
  try {
    reader({{pages.get(), length_}, nullptr, file_});
  } catch (const Error&) {
    file_->require_unchanged();  // That would be the true cause.
    throw;
  }
  file_->require_unchanged();
}

SharedBytes read_file(const std::string& path) {
  const Tensor whole = StoredBytes(path).bytes();
  return {whole.bytes(), whole.owner()};
}

}  // namespace lamina
