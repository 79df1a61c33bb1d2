#pragma once

// The memory that LiteRT shares with a delegate, laid out as it has been since TensorFlow
// Lite 2.14. The host's packages have no headers, and export no functions. A `void*` holds the
// place of a pointer that Lamina does not use.

#include <cstddef>
#include <cstdint>
#include <span>

namespace lamina::litert::abi {

enum class Status : int32_t { Ok, Error };

/// A count, which that many values follow in one block from `malloc`.
template <class T>
struct Array {
  int32_t count;
};
using Ints = Array<int32_t>;

/// A null array is empty.
template <class T>
std::span<const T> values(const Array<T>* array) {
  if (array == nullptr) return {};
  return {reinterpret_cast<const T*>(array + 1), static_cast<size_t>(array->count)};
}

/// Stands for an optional tensor that is not there.
inline constexpr int32_t kNoTensor = -1;

enum class Storage : int32_t {
  None,
  /// A constant, which lies in the model's file for as long as the interpreter lives.
  Constant,
  Arena,
  Variable,
  /// Allocated whenever its shape is set, which may be during a run.
  Dynamic,
  /// Computed while the host prepares its node, and then read as a constant.
  Precomputed,
  Callers,
};

enum class QuantizationKind : int32_t { None, Affine, ByBlock };

struct AffineQuantization {
  const Array<float>* scales;
  const Ints* zero_points;
  int32_t axis;
};

/// The first two are indices of tensors.
struct BlockQuantization {
  int32_t scales;
  int32_t zero_points;
  int32_t block_size;
};

struct SparseLevel {
  /// Numbered as in the file.
  int32_t format;
  int32_t dense_size;
  const Ints* segments;
  const Ints* indices;
};

struct Sparsity {
  const Ints* order;
  const Ints* block_axes;
  const SparseLevel* levels;
  int32_t level_count;
};

/// The start of the C++ object that holds a model's bytes.
struct File {
  void* unused[3];
  const uint8_t* start;
  size_t size;
};

struct Tensor {
  int32_t type;
  void* data;
  const Ints* shape;
  float first_scale;
  int32_t first_zero_point;
  Storage storage;
  size_t bytes;
  /// For most constants.
  const File* file;
  const char* name;
  void* delegate;
  int32_t buffer_handle;
  uint8_t is_stale;
  uint8_t is_variable;
  QuantizationKind quantization_kind alignas(void*);
  /// Left uninitialised for `None`.
  const void* quantization;
  const Sparsity* sparsity;
  /// With -1 for free extents. It may be null or empty if there are none.
  const Ints* signature;
};

/// Only the first members; the host makes these.
struct Node {
  const Ints* inputs;
  const Ints* outputs;
  const Ints* intermediates;
  const Ints* temporaries;
  /// What `Kernel::create` returned.
  void* kernel_data;
  /// A C struct for each kind of builtin operator.
  const void* options;
  const void* custom_options;
  int32_t custom_options_size;
};

struct Context;
struct Delegate;

/// The nodes that the host replaces by one, and the tensors that cross their border.
struct NodeGroup {
  Delegate* delegate;
  const Ints* nodes;
  const Ints* inputs;
  const Ints* outputs;
};

struct Kernel {
  /// For a delegate, `group` is a `NodeGroup`.
  void* (*create)(Context*, const char* group, size_t);
  void (*destroy)(Context*, void* kernel_data);
  /// Called whenever the inputs' shapes may have changed.
  Status (*prepare)(Context*, Node*);
  Status (*run)(Context*, Node*);
  void* describe;
  /// Numbered as in the file.
  int32_t code;
  const char* custom_name;
  int32_t version;
  /// The host's struct has three more members today. Any that it gains will be zero too.
  void* unused[16];
};

struct Context {
  size_t tensor_count;
  Status (*list_nodes)(Context*, const Ints** in_order);
  /// It moves when the host adds tensors.
  Tensor* tensors;
  void* subgraph;
  /// Frees `shape` in its own time.
  Status (*resize)(Context*, Tensor*, Ints* shape);
  void (*report)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*find_node)(Context*, int32_t index, const Node**, const Kernel**);
  Status (*replace_nodes)(Context*, Kernel, const Ints* nodes, Delegate*);
  /// -1 if the user has not chosen.
  int32_t threads;
  void* external_contexts[2];
  bool allows_float16;
  void* profiler;
  void* memory_functions[5];
  /// What `replace_nodes` would make of these nodes. The result lasts until the next call.
  Status (*preview_groups)(Context*, const Ints* nodes, const NodeGroup** groups, int32_t* count);
  void* lookups[3];
  Status (*open_subgraph)(Context*, int32_t index, Context** opened);
  Status (*close_subgraph)(Context*, int32_t index);
};

/// With this flag, the host prepares a delegate's nodes again for new shapes, and keeps them.
inline constexpr int64_t kTakesChangingShapes = 1;

struct Delegate {
  void* data;
  /// Called for each of a model's subgraphs.
  Status (*claim_nodes)(Context*, Delegate*);
  void* buffer_functions[3];
  int64_t flags;
  void* unused[8];
};

}  // namespace lamina::litert::abi
