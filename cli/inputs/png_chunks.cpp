#include "inputs/png_chunks.h"

#include <cstdint>

namespace lamina::cli {
namespace {

uint32_t big_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes.substr(0, 4)) number = (number << 8U) | static_cast<uint8_t>(byte);
  return number;
}

}  // namespace

std::string png_chunks(std::string_view file, std::string_view type) {
  // A chunk is a length, a type, the data and a checksum, after a signature of 8 bytes.
  constexpr size_t kFraming = 12;
  std::string data;
  for (size_t at = 8; at + kFraming <= file.size(); at += kFraming + big_endian(file.substr(at))) {
    if (file.substr(at + 4, 4) == type) data += file.substr(at + 8, big_endian(file.substr(at)));
  }
  return data;
}

}  // namespace lamina::cli
