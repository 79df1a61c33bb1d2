#include "tflite/reader/source.h"

#include <algorithm>

#include "core/checked.h"
#include "lamina/error.h"

namespace lamina::tflite {
namespace {

constexpr size_t kCopiesAllowed = 16;

/// FlatBuffers reads scalars in place.
SharedBytes aligned(const SharedBytes& file) {
  if (reinterpret_cast<uintptr_t>(file.bytes.data()) % alignof(uint64_t) == 0) return file;
  const Tensor copy = Tensor::copy_of({{std::ssize(file.bytes)}, DataType::UInt8}, file.bytes);
  return {copy.bytes(), copy.owner()};
}

ConstantData flat_constant(DataType type, const SharedBytes& whole,
                           std::span<const std::byte> part) {
  return whole.constant({{static_cast<int64_t>(part.size() / size_of(type))}, type}, part);
}

[[noreturn]] void damaged() { invalid("the TFLite file is truncated or damaged"); }

}  // namespace

Source::Source(const SharedBytes& file, std::span<const Tensor> external)
    : file_(aligned(file)), external_(external), allowance_(file.bytes.size() * kCopiesAllowed) {
  flatbuffers::Verifier check = verifier();
  if (!schema::VerifyModelBuffer(check)) damaged();
}

flatbuffers::Verifier Source::verifier() const {
  const size_t size = std::min<size_t>(file_.bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr flatbuffers::uoffset_t kDepth = 16;
  // A table that is reached only once takes four bytes, and the offset to it another four.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(size / 4);
  return {reinterpret_cast<const uint8_t*>(file_.bytes.data()), size, kDepth, most_tables};
}

void Source::verify_table(const void* table) const {
  flatbuffers::Verifier check = verifier();
  if (!check.VerifyTable(static_cast<const schema::NoOptions*>(table))) damaged();
}

std::string Source::copy(const flatbuffers::String* text) {
  if (text == nullptr) return {};
  return copy(std::as_bytes(std::span(text->data(), text->size())));
}

std::string Source::copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) return {};
  charge(bytes.size());
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::span<const std::byte> Source::bytes(const flatbuffers::Vector<uint8_t>* vector,
                                         uint64_t offset, uint64_t size) const {
  // Offsets 0 and 1 are what writers put there when the bytes are not behind the tables.
  if (offset <= 1) {
    if (vector == nullptr) return {};
    return std::as_bytes(std::span(vector->data(), vector->size()));
  }
  if (offset > file_.bytes.size() || size > file_.bytes.size() - offset) {
    invalid("its {} bytes at offset {} lie past the end of the file, which has {}", size, offset,
            file_.bytes.size());
  }
  return file_.bytes.subspan(offset, size);
}

ConstantData Source::data_of(const schema::Tensor& tensor, DataType type) {
  if (tensor.external_buffer() == 0) return buffer(tensor.buffer(), type);
  const Tensor& given = external_[tensor.external_buffer() - 1];
  if (!given) throw InvalidArgument("no tensor was given for its external data");
  return flat_constant(type, {given.bytes(), given.owner()}, given.bytes());
}

ConstantData Source::buffer(uint32_t index, DataType type) {
  const auto* buffers = model().buffers();
  const size_t count = buffers != nullptr ? buffers->size() : 0;
  if (index >= count) {
    if (index == 0) return {};
    invalid("it names buffer {}, but the file has {}", index, count);
  }
  const schema::Buffer& stored = *buffers->Get(index);
  const std::span<const std::byte> data = bytes(stored.data(), stored.offset(), stored.size());
  if (data.empty()) return {};
  ConstantData& values = buffers_[{index, type}];
  if (!values) {
    charge(data.size());
    values = flat_constant(type, file_, data);
  }
  return values;
}

void Source::charge(size_t bytes) {
  if (bytes > allowance_) {
    throw LimitExceeded(
        fmt::format("the file's tables refer to more than {} times its own {} bytes",
                    kCopiesAllowed, file_.bytes.size()));
  }
  allowance_ -= bytes;
}

}  // namespace lamina::tflite
