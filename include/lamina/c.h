/* Lamina's C API, for C99 and later, C++, and other languages' foreign-function interfaces.
 * docs/c.md is its manual. These rules hold throughout.
 *
 * Failure. A function that can fail returns a status, and lamina_last_error() has the message. It
 * sets any pointer that it was to give you to null, and leaves your handles usable. A pointer may
 * be null only where a comment says so, or where the count that goes with it is 0.
 *
 * Ownership. What you get through `T**` is yours to pass to T_free, in any order: a session does
 * not need its model's handle, nor a model its file or options. Every T_free accepts null. What you
 * get through `const T**` belongs to the handle that you asked. Lamina keeps no pointer that you
 * pass in, unless a comment says so.
 *
 * Threads. Any number of threads may use a handle at once through a pointer to const. Anything else
 * needs one thread at a time, which need not always be the same.
 *
 * Compatibility. While the library is liblamina_c.so.1, no function, struct or number here changes.
 * Later versions add functions and enumerators. */

#ifndef LAMINA_C_H
#define LAMINA_C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-use-using) */
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Statuses ---- */

typedef enum lamina_status {
  LAMINA_OK = 0,
  /* The caller passed something wrong: a null pointer, an unknown option, the wrong shape. */
  LAMINA_INVALID_ARGUMENT = 1,
  /* A file is not a well-formed model, or a layer breaks its own definition. */
  LAMINA_INVALID_MODEL = 2,
  /* The model is valid, but none of the listed backends accepts some of its layers. */
  LAMINA_UNSUPPORTED_MODEL = 3,
  LAMINA_FILE_ERROR = 4,
  /* The model needs more than a limit allows. */
  LAMINA_LIMIT_EXCEEDED = 5,
  LAMINA_OUT_OF_MEMORY = 6,
  /* A backend cannot start, or cannot compile what it accepted. */
  LAMINA_BACKEND_ERROR = 7,
  /* A layer failed on the data that it was given, such as an index out of range. */
  LAMINA_RUN_ERROR = 8,
  /* The run was cancelled, or passed its timeout. */
  LAMINA_CANCELLED = 9,
  /* None of those: a fault in Lamina, a plug-in or a callback. */
  LAMINA_INTERNAL_ERROR = 10
} lamina_status;

/* The message of this thread's last failure, or "". It lasts until the thread's next failure. */
const char* lamina_last_error(void);
/* "LAMINA_OK", and so on; "unknown" for any other number. */
const char* lamina_status_name(lamina_status status);
/* The library's version: "0.1.0". */
const char* lamina_version(void);

/* ---- Tensors ---- */

/* 0 is no type, so that one left out of an initialiser is noticed. */
typedef enum lamina_type {
  LAMINA_FLOAT32 = 1,
  LAMINA_FLOAT16 = 2,
  LAMINA_BFLOAT16 = 3,
  LAMINA_FLOAT64 = 4,
  LAMINA_INT8 = 5,
  LAMINA_UINT8 = 6,
  LAMINA_INT16 = 7,
  LAMINA_UINT16 = 8,
  LAMINA_INT32 = 9,
  LAMINA_UINT32 = 10,
  LAMINA_INT64 = 11,
  LAMINA_UINT64 = 12,
  LAMINA_BOOL = 13, /* One byte. */
  /* These two are for weights, two to a byte. No input or output of a model has them. */
  LAMINA_INT4 = 14,
  LAMINA_UINT4 = 15
} lamina_type;

/* "float32", and so on; "unknown" for any other number. */
const char* lamina_type_name(lamina_type type);

enum {
  LAMINA_MAX_RANK = 8,
  /* An extent or a rank that is free, or is known only after a run. */
  LAMINA_UNKNOWN = -1
};

typedef struct lamina_shape {
  int32_t rank;
  int64_t extents[LAMINA_MAX_RANK]; /* Outermost first. */
} lamina_shape;

/* real = scale * (stored - zero point). */
typedef struct lamina_quantization {
  /* 0 if not quantised, 1 for the whole tensor, or else one for each index along `axis`. */
  size_t count;
  const float* scales;
  const int32_t* zero_points; /* You may pass null for zeros. */
  size_t axis;
} lamina_quantization;

/* Everything about a tensor but its values. */
typedef struct lamina_tensor_info {
  lamina_type type;
  lamina_shape shape;
  lamina_quantization quantization;
  /* For lamina_backend_check: whether the values are known at planning, as weights are. */
  bool constant;
} lamina_tensor_info;

/* A view of dense, row-major values, aligned for their type. It owns nothing. */
typedef struct lamina_tensor {
  lamina_tensor_info info;
  const void* data;
  /* Exactly what the type and the shape take. */
  size_t bytes;
} lamina_tensor;

/* Memory of yours for Lamina to write to. */
typedef struct lamina_buffer {
  void* data;
  size_t capacity; /* In bytes. */
} lamina_buffer;

/* The size of a tensor, all of whose extents must be known. */
lamina_status lamina_tensor_bytes(const lamina_tensor_info* info, size_t* bytes);
/* Writes the same real values in another type: it quantises, dequantises or casts, and clamps what
 * does not fit. `quantization` is the result's, or null. It allocates. */
lamina_status lamina_tensor_convert(const lamina_tensor* tensor, lamina_type type,
                                    const lamina_quantization* quantization,
                                    const lamina_buffer* buffer);

/* ---- Named values and lists of names ---- */

/* Says which members of a lamina_value count. */
typedef enum lamina_value_kind {
  LAMINA_VALUE_BOOL = 1,        /* integer: 0 or 1 */
  LAMINA_VALUE_INTEGER = 2,     /* integer, which also does for a number */
  LAMINA_VALUE_NUMBER = 3,      /* number */
  LAMINA_VALUE_TEXT = 4,        /* text, which also names an enumerator, such as "Same" */
  LAMINA_VALUE_LIST = 5,        /* list and count */
  LAMINA_VALUE_TYPE = 6,        /* integer: a lamina_type */
  LAMINA_VALUE_QUANTIZATION = 7 /* quantization */
} lamina_value_kind;

/* A layer's field, or a backend's option or capability. */
typedef struct lamina_value {
  const char* name;
  lamina_value_kind kind;
  int64_t integer;
  double number;
  const char* text;
  const int64_t* list;
  size_t count;
  const lamina_quantization* quantization;
} lamina_value;

typedef struct lamina_names {
  size_t count;
  const char* const* names;
} lamina_names;

void lamina_names_free(lamina_names* names);

/* ---- Options ---- */

/* How to load a model. Wherever one is taken, null means the defaults. Values that can be judged
 * only beside the model or the other options are checked by the load. */
typedef struct lamina_options lamina_options;

lamina_status lamina_options_create(lamina_options** options);
void lamina_options_free(lamina_options* options);

/* In order of preference. The default is CpuAcc and then CpuRef. */
lamina_status lamina_options_set_backends(lamina_options* options, const char* const* backends,
                                          size_t count);
/* One of a backend's own options, which lamina_backend_describe lists. */
lamina_status lamina_options_set_backend_option(lamina_options* options, const char* backend,
                                                const lamina_value* option);
/* For each session, the caller's included. The default, 0, means one for each core. */
lamina_status lamina_options_set_threads(lamina_options* options, int threads);
/* Replaces the shape that the file declares for an input. LAMINA_UNKNOWN frees an extent. */
lamina_status lamina_options_set_shape(lamina_options* options, const char* input,
                                       const lamina_shape* shape);
/* Which of a TFLite file's signatures to load. The default, "", is its main graph. */
lamina_status lamina_options_set_signature(lamina_options* options, const char* signature);
/* Whether to fold constants and rewrite the graph. The default is true. */
lamina_status lamina_options_set_simplify(lamina_options* options, bool simplify);
/* Whether a refused layer is offered again in another form. The default is true. */
lamina_status lamina_options_set_adapt(lamina_options* options, bool adapt);
/* Sends a layer, by name or by type, to one of the listed backends and nowhere else. */
lamina_status lamina_options_set_pin(lamina_options* options, const char* layer,
                                     const char* backend);
/* Makes it LAMINA_UNSUPPORTED_MODEL to run an unpinned layer anywhere else. "" undoes that. */
lamina_status lamina_options_set_require(lamina_options* options, const char* backend);
/* Makes it LAMINA_UNSUPPORTED_MODEL to run a plan of more partitions. 0 undoes that. */
lamina_status lamina_options_set_max_partitions(lamina_options* options, size_t partitions);
/* "tensor_bytes", "memory_bytes", "layers", "subgraph_depth" or "folding_work". */
lamina_status lamina_options_set_limit(lamina_options* options, const char* limit, size_t value);
/* Unless 0, each session keeps a decoder's key-value cache, with room for so many positions. */
lamina_status lamina_options_set_kv_cache(lamina_options* options, size_t positions);
/* A folder that keeps large packed weights for later loads. The default, "", means none. */
lamina_status lamina_options_set_weight_cache(lamina_options* options, const char* folder);

/* ---- Models ---- */

/* A graph with its backends, packed weights and plans, for any number of sessions to share. */
typedef struct lamina_model lamina_model;

/* Reads a TFLite or ONNX file. One of 8 MiB or more stays open: do not overwrite it in place. */
lamina_status lamina_model_load(const char* path, const lamina_options* options,
                                lamina_model** model);
/* The same from memory, of which the model copies what it needs. To avoid the copy, see
 * lamina_file_from_memory. Neither can reach an ONNX model's external data. */
lamina_status lamina_model_load_memory(const void* data, size_t bytes,
                                       const lamina_options* options, lamina_model** model);
void lamina_model_free(lamina_model* model);

/* An input or an output. */
typedef struct lamina_port {
  const char* name;
  lamina_tensor_info info; /* Its extents, and even its rank, may be LAMINA_UNKNOWN. */
  /* For an input: the shape to use when you have no other. */
  lamina_shape usual_shape;
  /* What the file calls each free axis, and otherwise "". */
  const char* axis_names[LAMINA_MAX_RANK];
} lamina_port;

typedef struct lamina_entry {
  const char* name;
  /* May hold any bytes. A zero follows them, so that text can be used as it is. */
  const char* value;
  size_t bytes;
} lamina_entry;

/* What the file says about itself. Whatever it leaves out is "" or 0. */
typedef struct lamina_metadata {
  const char* format;      /* "onnx" or "tflite". */
  const char* description; /* ONNX's doc_string, or TFLite's description. */
  const char* producer;
  const char* producer_version;
  const char* domain;
  int64_t version; /* ONNX's model_version. */
  const char* graph_name;
  const char* graph_description;
  /* ONNX's metadata_props and TFLite's metadata buffers, each sorted by name. */
  size_t property_count;
  const lamina_entry* properties;
  size_t buffer_count;
  const lamina_entry* buffers;
} lamina_metadata;

typedef struct lamina_model_info {
  size_t input_count;
  const lamina_port* inputs;
  size_t output_count;
  const lamina_port* outputs;
  lamina_metadata metadata;
  int threads; /* Of each session. */
} lamina_model_info;

lamina_status lamina_model_describe(const lamina_model* model, const lamina_model_info** info);

/* ---- Files ---- */

/* A model's file, kept so that it can be loaded many times, as for each of its signatures. */
typedef struct lamina_file lamina_file;

/* Of the options, only the limits count. */
lamina_status lamina_file_open(const char* path, const lamina_options* options, lamina_file** file);
/* If `release` is null, the bytes are copied. Otherwise they are used where they lie, and must stay
 * unchanged until Lamina calls release(context). It does so exactly once, even if this call fails,
 * on whichever thread is the last to need them. */
lamina_status lamina_file_from_memory(const void* data, size_t bytes,
                                      void (*release)(void* context), void* context,
                                      lamina_file** file);
void lamina_file_free(lamina_file* file);

/* The names for lamina_options_set_signature. Of the options, only the limits count. */
lamina_status lamina_file_signatures(const lamina_file* file, const lamina_options* options,
                                     lamina_names** signatures);
lamina_status lamina_file_load(const lamina_file* file, const lamina_options* options,
                               lamina_model** model);

/* ---- Sessions ---- */

/* One caller's memory, threads and state for running a model. A call on a session that is busy,
 * whether from another thread or from a callback, is refused as LAMINA_INVALID_ARGUMENT. */
typedef struct lamina_session lamina_session;

/* Plans at once. LAMINA_UNSUPPORTED_MODEL's message lists every layer that nobody accepts. */
lamina_status lamina_session_create(const lamina_model* model, lamina_session** session);
/* A session that shares the state of `other`, as the signatures of one TFLite file share their
 * variables. Use the two from one thread at a time: Lamina does not check that. */
lamina_status lamina_session_create_sharing(const lamina_model* model, lamina_session* other,
                                            lamina_session** session);
/* The session must not be busy. */
void lamina_session_free(lamina_session* session);

/* Reads the inputs where they lie, in the model's order, and fills in `outputs`. Those point into
 * the session until its next run, to which you may pass them as inputs. An input may leave out its
 * quantisation. A run that fails leaves the state, the inputs and the array `outputs` as they were.
 */
lamina_status lamina_session_run(lamina_session* session, const lamina_tensor* inputs,
                                 size_t input_count, lamina_tensor* outputs, size_t output_count);
/* The same, with a buffer for each output, at whose start the output is written. It must be large
 * enough, be aligned for the type, and overlap no input and no other buffer. If its `data` is null,
 * the session's memory is used. `outputs` may be null, if you know their shapes. */
lamina_status lamina_session_run_into(lamina_session* session, const lamina_tensor* inputs,
                                      size_t input_count, const lamina_buffer* buffers,
                                      lamina_tensor* outputs, size_t output_count);

/* One call to a backend in a run. */
typedef struct lamina_workload {
  const char* backend;
  const char* kernel;
  const char* type;    /* Its one layer's type, or "Fused", or "PreCompiled". */
  lamina_names layers; /* The model's layers that it covers. */
  int64_t macs;        /* Multiply-adds. */
} lamina_workload;

/* Callbacks come on the thread that runs the session, and must return to Lamina: no longjmp. */
typedef bool (*lamina_cancel_callback)(void* context);
/* Its pointers last only for the call. */
typedef void (*lamina_observer)(void* context, const lamina_workload* workload, double seconds,
                                const lamina_tensor* outputs, size_t output_count);

/* Ends any later run with LAMINA_CANCELLED once it has taken so long. 0 means no limit. */
lamina_status lamina_session_set_timeout(lamina_session* session, double seconds);
/* It is asked between workloads, and now and then during a long one. True ends the run with
 * LAMINA_CANCELLED. Null removes it. The session keeps `context`. */
lamina_status lamina_session_set_cancel_callback(lamina_session* session,
                                                 lamina_cancel_callback callback, void* context);
/* It is called after each workload, and makes runs allocate. Null removes it. The session keeps
 * `context`. */
lamina_status lamina_session_set_observer(lamina_session* session, lamina_observer observer,
                                          void* context);

/* A copy of a session's recurrent state, or of its key-value cache. */
typedef struct lamina_state {
  size_t count;
  const lamina_tensor* tensors;
} lamina_state;

lamina_status lamina_session_get_state(lamina_session* session, lamina_state** state);
void lamina_state_free(lamina_state* state);
/* Copies such tensors back, into this or another session of the same model. */
lamina_status lamina_session_set_state(lamina_session* session, const lamina_tensor* tensors,
                                       size_t count);
/* Returns the state to its initial value, and empties the key-value cache. */
lamina_status lamina_session_reset(lamina_session* session);
/* The positions that the key-value cache holds. */
lamina_status lamina_session_cached_length(lamina_session* session, size_t* length);
/* Forgets all but the first `length` of them. */
lamina_status lamina_session_rewind(lamina_session* session, size_t length);

/* ---- Backends ---- */

typedef struct lamina_backend lamina_backend;

/* The ids of the registered backends, available or not. */
lamina_status lamina_list_backends(lamina_names** ids);
/* Registers a plug-in's backend. It and `id`, which may be null, last as long as the process. */
lamina_status lamina_load_plugin(const char* path, const char** id);

/* A backend that is not registered, or cannot start, still opens, and refuses every layer. */
lamina_status lamina_backend_open(const char* id, const lamina_value* options, size_t option_count,
                                  lamina_backend** backend);
void lamina_backend_free(lamina_backend* backend);

typedef struct lamina_backend_info {
  const char* id;
  bool available;
  const char* reason; /* Why it is not available, or "". */
  size_t capability_count;
  const lamina_value* capabilities;
  /* The options that it takes, at their defaults. */
  size_t option_count;
  const lamina_value* options;
  int cache_files; /* How many it needs in order to cache a compiled model. */
} lamina_backend_info;

lamina_status lamina_backend_describe(const lamina_backend* backend,
                                      const lamina_backend_info** info);

/* A layer and its tensors. The types and their fields are the structs in lamina/layers/. */
typedef struct lamina_operation {
  const char* layer;
  /* Those that are left out keep their defaults. */
  size_t field_count;
  const lamina_value* fields;
  /* An optional input is absent if it is null, or is left off the end. */
  size_t input_count;
  const lamina_tensor_info* const* inputs;
  /* These are inferred. Give them only to state their quantisation. */
  size_t output_count;
  const lamina_tensor_info* outputs;
} lamina_operation;

/* One reason why a backend does not take a layer. */
typedef struct lamina_refusal {
  const char* rule; /* "type", "rank", "constant", ... */
  const char* slot; /* What the rule looked at: "input 0", or a field's name. */
  const char* found;
  lamina_names accepted; /* Any one of these would have passed. */
  const char* text;      /* All of that, as a sentence. */
} lamina_refusal;

/* One backend's answer. A yes promises that the layer builds, runs and matches the reference,
 * whatever its unknown extents turn out to be. A no holds every rule that failed. */
typedef struct lamina_support {
  const char* backend;
  bool supported;
  size_t refusal_count;
  const lamina_refusal* refusals;
  const char* adaptation; /* The form in which it takes the layer, if not as it is; or "". */
} lamina_support;

/* A no is an answer, and so LAMINA_OK. A layer that breaks its own definition gives
 * LAMINA_INVALID_MODEL, since no backend could take it. */
lamina_status lamina_backend_check(const lamina_backend* backend, const lamina_operation* operation,
                                   lamina_support** support);
void lamina_support_free(lamina_support* support);

/* ---- Reports ---- */

/* Where one layer runs, and why not sooner in the list. */
typedef struct lamina_layer_report {
  const char* name;
  const char* type;
  const char* backend; /* Null if nobody accepts it. "runtime" for control flow. */
  int64_t macs;
  /* The answers of the backends that refused it. */
  size_t answer_count;
  const lamina_support* answers;
  lamina_names absorbed; /* The model's other layers that were merged into this one. */
  const char* note;      /* How it was adapted to its backend, or "". */
} lamina_layer_report;

typedef struct lamina_report {
  /* For people, as `lamina explain` prints them: "6 layers in 1 partition"; and each backend's
   * share, the causes of any fallback, and their fixes. */
  const char* verdict;
  const char* summary;
  /* Whether every layer has a backend. If not, there are no workloads. */
  bool placed;
  /* How the plan falls short of the options `require` and `max_partitions`. */
  lamina_names violations;
  size_t layer_count;
  const lamina_layer_report* layers;
  size_t workload_count;
  const lamina_workload* workloads;
  size_t partitions;
  size_t weight_bytes;
  size_t arena_bytes;
  size_t copied_bytes; /* At the boundaries between backends, in one run. */
} lamina_report;

/* The plan for a shape of each input, or with none for the usual shapes. This works even for a
 * model that no session can run. */
lamina_status lamina_model_explain(const lamina_model* model, const lamina_shape* shapes,
                                   size_t shape_count, lamina_report** report);
/* The plan that the last run followed, or before any run the plan for the usual shapes. */
lamina_status lamina_session_explain(lamina_session* session, lamina_report** report);
void lamina_report_free(lamina_report* report);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif /* LAMINA_C_H */
