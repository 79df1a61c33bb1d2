#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/export.h"
#include "lamina/graph.h"
#include "lamina/model.h"
#include "lamina/options.h"
#include "lamina/tensor.h"

namespace lamina {

/// The bytes from `offset` of the file that an ONNX model calls `location`.
struct ExternalPart {
  std::string location;
  uint64_t offset = 0;
  Tensor bytes;
};

/// A model's file, kept so that it can be loaded many times: in memory, or just open if it is
/// large, as `load` describes. The first load also finds any external data, which are then kept
/// too. Models do not need it once they are loaded. Copies share the bytes, and any number of
/// threads may use one at once.
class LAMINA_API StoredModel {
 public:
  /// Throws FileError or LimitExceeded.
  explicit StoredModel(const std::string& path, const Limits& limits = {});
  /// From what `bytes` and `external_data` gave. The tensors are shared and must not change
  /// afterwards; a merely borrowed one is copied.
  explicit StoredModel(const Tensor& bytes, std::span<const ExternalPart> external_data = {});

  /// These two read a large file afresh, and throw FileError if it has been overwritten.
  Tensor bytes() const;
  /// As much as loads have used.
  std::vector<ExternalPart> external_data() const;

  /// As the functions of these names do for a path.
  Graph read_graph(const Options& options = {}) const;
  Model load(const Options& options = {}) const;

  /// The names of a TFLite file's signatures, for `Options::signature`.
  std::vector<std::string> signatures(const Limits& limits = {}) const;
  /// A session's state covers all the signatures of its file. This makes one in which only
  /// `options.signature` has run, from the values of just the variables that it initialises and of
  /// its variable tensors, in the order in which it meets them.
  std::vector<Tensor> complete_state(std::span<const Tensor> own, const Options& options) const;

 private:
  struct Contents;
  std::shared_ptr<Contents> contents_;
};

}  // namespace lamina
