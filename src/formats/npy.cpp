#include "lamina/npy.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <optional>
#include <system_error>

#include "core/checked.h"
#include "core/file.h"
#include "core/strings.h"

namespace lamina {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

/// The type as a header spells it, without the byte order: "f4", "u1".
std::string type_code(DataType type) {
  const char kind = is_float(type) ? 'f' : to_string(type).front();
  return fmt::format("{}{}", kind, size_of(type));
}

/// Widens the types that NumPy lacks.
Tensor in_numpy_type(const Tensor& tensor) {
  if (tensor.type() == DataType::BFloat16) return tensor.converted(DataType::Float32);
  if (bits_of(tensor.type()) >= 8) return tensor;
  return tensor.viewed_as({tensor.shape(), tensor.type()})
      .converted(tensor.type() == DataType::Int4 ? DataType::Int8 : DataType::UInt8);
}

DataType type_of_code(std::string_view code) {
  for (const DataType type : kDataTypes) {
    if (type != DataType::BFloat16 && code == type_code(type)) return type;
  }
  const auto starts_with_any = [&](std::string_view kinds) {
    return code.find_first_of(kinds) == 0;
  };
  if (starts_with_any("O")) invalid("it holds pickled Python objects; save an array of numbers");
  if (starts_with_any("c")) invalid("it holds complex numbers; save an array of real ones");
  if (starts_with_any("SUa")) invalid("it holds strings; save an array of numbers");
  if (starts_with_any("Mm")) invalid("it holds dates or times; save an array of numbers");
  invalid("its dtype {} is not bool, nor an integer or float of up to 64 bits", quote(code));
}

struct Header {
  TensorInfo info;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Reads a Python literal such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = read_string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) invalid("it holds a structured array; save one field as a plain array");
        descr = read_string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = read_shape();
      } else {
        invalid("its header has the unknown key {}", quote(key));
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) {
      invalid("its header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    const bool big_endian = descr->starts_with('>');
    if (descr->find_first_of("<>|=") == 0) descr->remove_prefix(1);
    return {{*shape, type_of_code(*descr)}, big_endian, *fortran_order};
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    invalid("its header is damaged: expected {} at {}", expected, quote(rest_.substr(0, 24)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(quote(token));
  }

  std::string_view read_string() {
    const bool single = accept("'");
    if (!single && !accept("\"")) fail("a string");
    const size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) fail("the end of a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape read_shape() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) fail("an extent of its shape");
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      shape.push_back(extent);
      accept("L");  // Python 2 marks long integers.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Removes `count` bytes from the front of the file's header.
std::string_view take(std::string_view& file, size_t count) {
  if (file.size() < count) invalid("it is truncated within its header");
  const std::string_view part = file.substr(0, count);
  file.remove_prefix(count);
  return part;
}

Header take_header(std::string_view& file) {
  if (file.empty()) invalid("it is empty");
  if (file.starts_with("PK")) invalid("it is a .npz or zip archive; save one array with np.save");
  if (file.starts_with('\x80')) invalid("it is a Python pickle; save the array with np.save");
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) invalid("it is not a .npy file");
  take(file, kMagic.size());
  const int version = static_cast<unsigned char>(take(file, 2)[0]);
  if (version < 1 || version > 3) invalid("its .npy version is {}; 1 to 3 are known", version);
  const std::string_view length_bytes = take(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(file, length)).parse();
}

/// Fills `tensor` from data whose first axis varies fastest.
void copy_from_fortran_order(const char* data, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const size_t size = size_of(tensor.type());
  std::byte* const out = tensor.bytes().data();
  for (size_t source = 0, count = tensor.info().elements(); source < count; ++source) {
    size_t target = 0;
    size_t rest = source;
    for (const int64_t extent : shape) {
      target = (target * static_cast<size_t>(extent)) + (rest % static_cast<size_t>(extent));
      rest /= static_cast<size_t>(extent);
    }
    std::memcpy(out + (target * size), data + (source * size), size);
  }
}

void swap_bytes(Tensor& tensor) {
  const size_t size = size_of(tensor.type());
  const std::span<std::byte> bytes = tensor.bytes();
  for (size_t start = 0; start < bytes.size(); start += size) {
    std::ranges::reverse(bytes.subspan(start, size));
  }
}

Tensor decode(std::string_view file) {
  const Header header = take_header(file);
  const TensorInfo& info = header.info;
  if (file.size() != info.bytes()) {
    invalid("it {}: {} takes {} bytes, but {} follow the header",
            file.size() < info.bytes() ? "is truncated" : "holds more than one array's data",
            to_string(info), info.bytes(), file.size());
  }
  Tensor tensor = Tensor::copy_of(info, std::as_bytes(std::span(file)));
  if (header.fortran_order) copy_from_fortran_order(file.data(), tensor);
  if (header.big_endian) swap_bytes(tensor);
  return tensor;
}

std::string encode_header(const TensorInfo& info) {
  std::string extents;
  for (const int64_t extent : info.shape) extents += fmt::format("{}, ", extent);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  size_of(info.type) == 1 ? '|' : '<', type_code(info.type), extents);
  // The data start on a multiple of 64 bytes, after the magic, the version, the length and a
  // newline.
  constexpr size_t kFraming = kMagic.size() + 5;
  text.resize(round_up<size_t>(text.size() + kFraming, 64) - kFraming, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() % 256),
                                       static_cast<char>(text.size() / 256)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace

Tensor read_npy(const std::string& path) {
  const SharedBytes file = read_file(path);
  try {
    return decode({reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()});
  } catch (const Error& error) {
    throw FileError(fmt::format("cannot read {}: {}", quote(path), error.what()));
  }
}

void write_npy(const std::string& path, const Tensor& tensor) {
  if (!tensor) throw InvalidArgument(fmt::format("there is no tensor to write to {}", quote(path)));
  const Tensor stored = in_numpy_type(tensor);
  const std::string header = encode_header(stored.info());
  const size_t size = stored.info().bytes();
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wbe"), std::fclose);
  if (!file || std::fwrite(header.data(), 1, header.size(), file.get()) != header.size() ||
      std::fwrite(stored.data(), 1, size, file.get()) != size || std::fflush(file.get()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw FileError(fmt::format("cannot write {}: {}", quote(path), cause));
  }
}

}  // namespace lamina
