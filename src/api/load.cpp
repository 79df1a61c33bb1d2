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
#include "lamina/stored_model.h"
#include "onnx/import.h"
#include "tflite/import.h"

namespace lamina {
namespace {

constexpr const char* kReading = "reading the model";

Graph import_either(const SharedBytes& file, const Options& options,
                    onnx::ExternalFiles& external) {
  if (is_lfs_pointer(file.bytes)) invalid("{}", kIsLfsPointer);
  if (tflite::recognizes(file.bytes)) return tflite::import_model(file, options);
  return onnx::import_model(file, options, external);
}

/// Names the file, if there is one, in any error.
template <class Work>
auto in_file(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    if (path.empty()) throw;
    rethrow_with_context(quote(path));
  }
}

/// What `reader` makes of the bytes.
template <class Reader>
auto parse(const StoredBytes& file, const Reader& reader) {
  std::invoke_result_t<Reader, SharedBytes> result;
  file.lend([&](const SharedBytes& bytes) { result = reader(bytes); });
  return result;
}

Graph import_stored(const std::string& path, const StoredBytes& file, const Options& options,
                    onnx::ExternalFiles& external) {
  return parse(file, [&](const SharedBytes& bytes) {
    return in_file(path, [&] { return import_either(bytes, options, external); });
  });
}

Tensor owning(const Tensor& bytes) {
  if (!bytes) throw InvalidArgument("a stored model was given no tensor for some of its bytes");
  return bytes.owner() ? bytes : bytes.clone();
}

}  // namespace

Graph read_tflite_graph(std::span<const std::byte> bytes, std::span<const Tensor> external,
                        const Options& options) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    return tflite::import_model({bytes, nullptr}, options, external);
  });
}

Graph read_graph(const std::string& path, const Options& options) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    onnx::ExternalFiles external(path);
    return import_stored(path, StoredBytes(path), options, external);
  });
}

Graph read_graph(std::span<const std::byte> bytes, const Options& options,
                 std::shared_ptr<const void> owner) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    onnx::ExternalFiles none(std::span<const ExternalPart>{});
    return import_either({bytes, std::move(owner)}, options, none);
  });
}

Graph read_onnx_graph(std::span<const std::byte> bytes, const ExternalConstants& external,
                      const Options& options) {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    onnx::ExternalFiles supplied(external);
    return onnx::import_model({bytes, nullptr}, options, supplied);
  });
}

Model load(const std::string& path, const Options& options) {
  return Model(read_graph(path, options), options);
}

Model load(std::span<const std::byte> bytes, const Options& options,
           std::shared_ptr<const void> owner) {
  return Model(read_graph(bytes, options, std::move(owner)), options);
}

struct StoredModel::Contents {
  explicit Contents(const std::string& name) : path(name), file(name), external(name) {}
  Contents(const Tensor& bytes, std::span<const ExternalPart> parts)
      : file(bytes), external(parts) {}

  /// Empty for a model that came from memory.
  std::string path;
  StoredBytes file;
  onnx::ExternalFiles external;
};

StoredModel::StoredModel(const std::string& path, const Limits& limits)
    : contents_(api_call(kReading, [&] {
        const ImportScope scope(limits);
        return std::make_shared<Contents>(path);
      })) {}

StoredModel::StoredModel(const Tensor& bytes, std::span<const ExternalPart> external_data)
    : contents_(api_call(kReading, [&] {
        std::vector<ExternalPart> parts(external_data.begin(), external_data.end());
        for (ExternalPart& part : parts) part.bytes = owning(part.bytes);
        return std::make_shared<Contents>(owning(bytes), parts);
      })) {}

Tensor StoredModel::bytes() const {
  return api_call(kReading, [&] { return contents_->file.bytes(); });
}

std::vector<ExternalPart> StoredModel::external_data() const {
  return api_call(kReading, [&] { return contents_->external.parts(); });
}

Graph StoredModel::read_graph(const Options& options) const {
  return api_call(kReading, [&] {
    const ImportScope scope(options.limits);
    return import_stored(contents_->path, contents_->file, options, contents_->external);
  });
}

Model StoredModel::load(const Options& options) const {
  return Model(read_graph(options), options);
}

std::vector<std::string> StoredModel::signatures(const Limits& limits) const {
  return api_call(kReading, [&] {
    return parse(contents_->file, [&](const SharedBytes& file) {
      if (!tflite::recognizes(file.bytes)) return std::vector<std::string>();
      const ImportScope scope(limits);
      return in_file(contents_->path, [&] { return tflite::signature_keys(file, limits); });
    });
  });
}

std::vector<Tensor> StoredModel::complete_state(std::span<const Tensor> own,
                                                const Options& options) const {
  return api_call(kReading, [&] {
    return parse(contents_->file, [&](const SharedBytes& file) {
      if (!tflite::recognizes(file.bytes)) return std::vector(own.begin(), own.end());
      const ImportScope scope(options.limits);
      return tflite::complete_state(file, options, own);
    });
  });
}

}  // namespace lamina
