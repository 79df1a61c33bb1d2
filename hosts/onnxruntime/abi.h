#pragma once

// The part of ONNX Runtime's binary interface that the provider uses, as of its API version 24.
// Later versions only append to these tables and structs.

#include <cstddef>
#include <cstdint>

namespace lamina::ort::abi {

inline constexpr uint32_t kVersion = 24;

// The host's objects, which are only ever pointed to.
struct Attribute;
struct ComputeContext;
struct Graph;
struct HardwareDevice;
struct KernelContext;
struct Logger;
struct Node;
struct Pairs;
struct ProviderDevice;
struct SessionOptions;
/// Null means success.
struct Status;
struct SupportInfo;
struct TensorType;
struct Type;
struct Value;
struct ValueInfo;

enum class ErrorCode : int32_t { Fail = 1, InvalidArgument = 2 };
enum class HardwareKind : int32_t { Cpu = 0 };
enum class ValueKind : int32_t { Unknown = 0, Tensor = 1, Sequence = 2, Optional = 6 };
enum class AttributeKind : int32_t { Int = 1, Ints, Float, Floats, String, Strings, Graph, Tensor };

using Function = void (*)();

/// What the host hands to a library that it loads.
struct Base {
  /// Null if the host is older than `version`.
  const Function* (*table)(uint32_t version);
  const char* (*release)();
};

// The host calls through the next three structs. A null entry is one that it can do without.

struct Kernel {
  uint32_t version;
  Status* (*create_state)(Kernel*, ComputeContext*, void** state);
  Status* (*compute)(Kernel*, void* state, KernelContext*);
  void (*release_state)(Kernel*, void* state);
};

struct Provider {
  uint32_t version;
  const char* (*name)(const Provider*);
  Status* (*claim)(Provider*, const Graph*, SupportInfo*);
  Status* (*compile)(Provider*, const Graph** graphs, const Node** fused, size_t count,
                     Kernel** kernels, Node** contexts);
  void (*release_kernels)(Provider*, Kernel** kernels, size_t count);
  Function unused[10];
};

struct Factory {
  uint32_t version;
  const char* (*name)(const Factory*);
  const char* (*vendor)(const Factory*);
  Status* (*list_devices)(Factory*, const HardwareDevice* const* hardware, size_t hardware_count,
                          ProviderDevice** devices, size_t room, size_t* count);
  Status* (*create_provider)(Factory*, const HardwareDevice* const* hardware,
                             const Pairs* const* metadata, size_t count, const SessionOptions*,
                             const Logger*, Provider**);
  void (*release_provider)(Factory*, Provider*);
  uint32_t (*vendor_id)(const Factory*);
  const char* (*release)(const Factory*);
  Function unused_before[3];
  Status* (*create_data_transfer)(Factory*, void** transfer);
  bool (*has_streams)(const Factory*);
  Function unused_after[5];
};

struct FusionOptions {
  uint32_t version;
  bool drops_constants;
};

/// A function of this signature, by its position in a table.
template <class Signature>
struct Entry {
  size_t position;
};

/// Reads one property of an object.
template <class Object, class Property>
using Getter = Entry<Status*(const Object*, Property*)>;

/// A function that counts an object's items, and one that fills an array with them.
template <class Object, class Item>
struct List {
  Getter<Object, size_t> count;
  Entry<Status*(const Object*, Item*, size_t)> fill;
};

// The main table.

inline constexpr Entry<Status*(ErrorCode, const char*)> kCreateStatus{0};  // CreateStatus
inline constexpr Entry<const char*(const Status*)> kStatusMessage{2};      // GetErrorMessage
inline constexpr Entry<void(Status*)> kReleaseStatus{93};                  // ReleaseStatus

inline constexpr Entry<HardwareKind(const HardwareDevice*)> kHardwareKind{307};
inline constexpr Entry<const Function*()> kProviderTable{317};
inline constexpr Getter<SessionOptions, Pairs*> kSessionConfig{379};
inline constexpr Entry<void(const Pairs*, const char* const** keys, const char* const** values,
                            size_t*)>
    kReadPairs{298};
inline constexpr Entry<void(Pairs*)> kReleasePairs{300};

/// Empty for a model that came from memory.
inline constexpr Getter<Graph, const char*> kModelPath{334};
inline constexpr Getter<Graph, size_t> kOpsetCount{336};
inline constexpr Entry<Status*(const Graph*, const char** domains, int64_t* versions, size_t)>
    kOpsets{337};
inline constexpr List<Graph, const ValueInfo*> kGraphInputs{{338}, {339}};
inline constexpr List<Graph, const ValueInfo*> kGraphOutputs{{340}, {341}};
inline constexpr List<Graph, const Node*> kGraphNodes{{344}, {345}};
inline constexpr Getter<Graph, const Node*> kGraphParent{346};

inline constexpr Getter<Node, const char*> kNodeName{349};
inline constexpr Getter<Node, const char*> kNodeOperator{350};
inline constexpr Getter<Node, const char*> kNodeDomain{351};
inline constexpr List<Node, const ValueInfo*> kNodeInputs{{353}, {354}};
inline constexpr List<Node, const ValueInfo*> kNodeOutputs{{355}, {356}};
inline constexpr List<Node, const ValueInfo*> kNodeCaptures{{357}, {358}};
inline constexpr List<Node, const Attribute*> kNodeAttributes{{359}, {360}};
inline constexpr Getter<Node, size_t> kSubgraphCount{365};
inline constexpr Entry<Status*(const Node*, const Graph**, size_t, const char** attributes)>
    kSubgraphs{366};
inline constexpr Getter<Node, const char*> kNodeProvider{368};

/// Without enough room it fails, and still gives the size.
inline constexpr Entry<Status*(const Attribute*, AttributeKind, void*, size_t room, size_t* bytes)>
    kReadAttribute{272};
/// The caller releases the tensor.
inline constexpr Getter<Attribute, Value*> kAttributeTensor{362};
inline constexpr Getter<Attribute, AttributeKind> kAttributeKind{363};
inline constexpr Getter<Attribute, const char*> kAttributeName{364};

inline constexpr Getter<ValueInfo, const char*> kValueName{289};
inline constexpr Getter<ValueInfo, const Type*> kValueType{290};
inline constexpr Getter<ValueInfo, const Value*> kInitializer{326};
inline constexpr Getter<ValueInfo, bool> kIsConstant{331};
inline constexpr Getter<ValueInfo, bool> kIsOuter{332};

inline constexpr Getter<Type, const TensorType*> kTensorType{55};
inline constexpr Getter<Type, ValueKind> kValueKind{56};
inline constexpr Getter<TensorType, int32_t> kElementType{60};
inline constexpr List<TensorType, int64_t> kExtents{{61}, {62}};
inline constexpr List<TensorType, const char*> kAxisNames{{61}, {63}};
inline constexpr Entry<bool(const TensorType*)> kHasShape{390};

inline constexpr Entry<Status*(Value*, void**)> kWritableData{51};
inline constexpr Entry<void(Value*)> kReleaseValue{96};
inline constexpr Getter<Value, size_t> kByteCount{318};
inline constexpr Getter<Value, const void*> kData{378};
inline constexpr Entry<Status*(const Value*, int32_t* type, const int64_t** extents, size_t* rank)>
    kTypeAndShape{414};

inline constexpr Entry<Status*(const KernelContext*, size_t, const Value**)> kInput{90};
inline constexpr Entry<Status*(KernelContext*, size_t, const int64_t* extents, size_t rank,
                               Value**)>
    kOutput{91};

// The table that `kProviderTable` gives.

inline constexpr Entry<Status*(Factory*, const HardwareDevice*, const Pairs* metadata,
                               const Pairs* options, ProviderDevice**)>
    kCreateDevice{0};
inline constexpr Entry<Status*(SupportInfo*, const Node* const*, size_t, const FusionOptions*)>
    kFuse{2};

}  // namespace lamina::ort::abi
