#include "core/api_call.h"
#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "core/file.h"
#include "core/strings.h"
#include "formats/lfs_pointer.h"
#include "lamina/error.h"
#include "lamina/model.h"
#include "lamina/read_graph.h"
#include "onnx/import.h"
#include "tflite/import.h"

namespace lamina {
namespace {

constexpr const char* kReading = "reading the model";

Graph import_model(const SharedBytes& file, const Options& options, onnx::ExternalFiles external) {
  if (is_lfs_pointer(file.bytes)) invalid("{}", kIsLfsPointer);
  if (tflite::recognizes(file.bytes)) return tflite::import_model(file, options);
  return onnx::import_model(file, options, external);
}

}  // namespace

Graph read_graph(const std::string& path, const Options& options) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    const SharedBytes file = read_file(path);
    try {
      return import_model(file, options, onnx::ExternalFiles(path));
    } catch (const Error&) {
      rethrow_with_context(quote(path));
    }
  });
}

Graph read_graph(std::span<const std::byte> bytes, const Options& options,
                 std::shared_ptr<const void> owner) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    return import_model({bytes, std::move(owner)}, options, {});
  });
}

Model load(const std::string& path, const Options& options) {
  return Model(read_graph(path, options), options);
}

Model load(std::span<const std::byte> bytes, const Options& options,
           std::shared_ptr<const void> owner) {
  return Model(read_graph(bytes, options, std::move(owner)), options);
}

}  // namespace lamina
