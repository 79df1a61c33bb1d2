// The header is text, so npy.dict supplies its structure: keys, types and extents.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "exercise.h"
#include "lamina/error.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/npy.h"

namespace lamina::fuzz {
namespace {

/// The path of a file in memory that holds `bytes`.
std::string as_file(std::span<const uint8_t> bytes) {
  static const int file = memfd_create("npy", MFD_CLOEXEC);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(file);
}

Graph doubling(const TensorInfo& info) {
  Graph graph;
  const TensorId real = graph.add(Cast{DataType::Float32}, {graph.add_input("array", info)});
  graph.add_output("twice", graph.add(ElementwiseBinary{BinaryOperation::Add}, {real, real}));
  return graph;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string path = as_file({data, size});
  Tensor array;
  try {
    array = read_npy(path);
  } catch (const FileError&) {
    return 0;
  }
  write_npy(path, array);
  const Tensor again = read_npy(path);
  if (again.info() != array.info() || !std::ranges::equal(again.bytes(), array.bytes())) {
    std::abort();
  }
  Exercise exercise({data, size});
  exercise.run([&](const Options& options) { return Model(doubling(array.info()), options); },
               {array});
  return 0;
}

}  // namespace lamina::fuzz
