#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/backend/kernel_table.h"
#include "lamina/backend/region.h"
#include "lamina/backend/rounding.h"
#include "lamina/export.h"
#include "lamina/refusal.h"
#include "lamina/settings.h"

namespace lamina {

/// The capabilities that every backend states. The runtime acts on `non_const_weights`,
/// `async_execution` and `all_or_nothing`, and the checks on `has_fp16` and `rounding`. The others
/// only describe the backend to whoever asks.
struct LAMINA_API StandardCapabilities {
  /// If false, layers whose weights or biases arrive at run time are refused.
  bool non_const_weights = false;
  bool constant_tensors_as_inputs = true;  ///< Constant weights are read from input slots.
  /// If false, all sessions in the process take turns at this backend.
  bool async_execution = true;
  bool protected_content_allocation = false;  ///< Works in protected memory.
  bool pre_import_io_tensors = true;          ///< Works directly in the caller's buffers.
  bool externally_managed_memory = true;      ///< The runtime plans its working memory.
  bool single_axis_packing = true;            ///< Tensors may reuse memory one after another.
  bool multi_axis_packing = true;             ///< Live tensors may share a block of memory.
  bool has_fp16 = false;  ///< Computes in half precision, as opposed to only storing it.
  /// If true, it is given the whole model or none of it.
  bool all_or_nothing = false;
  Rounding rounding = Rounding::Lamina;

  /// Under Arm NN's names: "NonConstWeights", ...
  Capabilities list() const;
};

/// Rough figures, used only to tell whether a small region is worth the way to a device and back.
struct Costs {
  /// For a multiply-add, or for a byte that a layer reads or writes.
  double seconds_per_operation = 5e-11;
  /// For starting a region and waiting for it.
  double seconds_per_region = 0;
  /// For a byte that enters or leaves a region. 0 means that it works in the host's memory.
  double seconds_per_copied_byte = 0;
};

/// A table of kernels under a name. It is immutable, and is used from many threads.
class LAMINA_API Backend {
 public:
  Backend(std::string id, Capabilities capabilities, KernelTable kernels);
  virtual ~Backend();

  const std::string& id() const { return id_; }
  const Capabilities& capabilities() const { return capabilities_; }
  /// Whether it lacks `AsyncExecution`.
  bool takes_turns() const { return takes_turns_; }
  /// How many files it needs in order to cache a compiled model.
  virtual int cache_files() const { return 0; }
  /// The threads that its options ask for, where the model's options do not say; 0 if none.
  virtual int preferred_threads() const { return 0; }
  virtual Costs costs() const { return {}; }

  /// Called once for each session that runs any of its workloads. Null if it keeps nothing.
  virtual std::unique_ptr<DeviceContext> open() const { return nullptr; }

  /// The answer for the layer just as it is. `LayerSupport` also tries its equivalents.
  Support check(const Operation& operation) const;
  /// The same answer without the reasons, and so sooner.
  bool accepts(const Operation& operation) const;
  virtual StandIn::Inference inference_for(std::string_view custom_operator) const;

  /// Steps that carry out the region, in order. By default there is one for each layer; override
  /// this to fuse. It may throw `HandBack`; any other exception gives up the whole region.
  virtual std::vector<Step> compile(const Region& region) const;
  /// One layer's step, from the table. Throws BackendError if the layer is refused.
  Step build(const Region& region, const Node& node) const;

 protected:
  const KernelTable& kernels() const { return kernels_; }
  /// Those of the table. A backend that only passes calls on to another has an empty table, and
  /// overrides this and `compile`.
  virtual std::vector<Refusal> refusals(const Operation& operation) const;

 private:
  std::string id_;
  Capabilities capabilities_;
  KernelTable kernels_;
  bool takes_run_time_weights_;
  bool takes_turns_;
};

/// How to start a backend.
struct BackendFactory {
  std::string id;
  /// The options that it takes, at their defaults.
  std::vector<Setting> options;
  /// Receives every option, of the right type. Throws BackendError, with the reason, if the backend
  /// is not available here, and InvalidArgument if a value is out of range.
  std::function<std::shared_ptr<const Backend>(std::span<const Setting> options)> create;
};

/// Adds a backend for the whole process. Throws InvalidArgument if the id is taken.
LAMINA_API void register_backend(BackendFactory factory);
/// Starts a registered backend. Throws InvalidArgument on an unknown id or a bad option, and
/// BackendError if it is not available here.
LAMINA_API std::shared_ptr<const Backend> create_backend(std::string_view id,
                                                         std::span<const Setting> options = {});
/// Models that already use the backend keep it.
LAMINA_API void unregister_backend(std::string_view id);

}  // namespace lamina
