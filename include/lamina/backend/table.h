/* All that passes between Lamina and a backend plug-in, as C. `LAMINA_PLUGIN` fills it in for a
 * backend that is written with the C++ SDK, so the two need share no compiler or C++ library.
 *
 * Layers and their fields go by name, and a field at its default is left out. A plug-in refuses
 * what it does not know, so new layers need no new version. No exception crosses. What a pointer
 * leads to lasts only until the call returns, unless it is a handle or is held. */
#ifndef LAMINA_BACKEND_TABLE_H
#define LAMINA_BACKEND_TABLE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Raised whenever the layout or the meaning of anything below changes. */
enum { LAMINA_TABLE_VERSION = 3 };

typedef struct lamina_table_text {
  const char* data;
  size_t size;
} lamina_table_text;

/* The kinds of lamina/error.h. */
enum lamina_table_failure {
  LAMINA_TABLE_INVALID_MODEL,
  LAMINA_TABLE_UNSUPPORTED_MODEL,
  LAMINA_TABLE_INVALID_ARGUMENT,
  LAMINA_TABLE_FILE_ERROR,
  LAMINA_TABLE_LIMIT_EXCEEDED,
  LAMINA_TABLE_OUT_OF_MEMORY,
  LAMINA_TABLE_BACKEND_ERROR,
  LAMINA_TABLE_RUN_ERROR,
  LAMINA_TABLE_CANCELLED,
  LAMINA_TABLE_OTHER_FAILURE
};

/* The first argument of every function that can fail, in either direction. It serves only the
 * thread that was given it. After `fail`, the function's result is ignored. */
typedef struct lamina_table_call {
  void (*fail)(struct lamina_table_call* call, int32_t kind, lamina_table_text message);
  /* If it says yes, stop and fail with LAMINA_TABLE_CANCELLED. */
  bool (*is_cancelled)(struct lamina_table_call* call);
} lamina_table_call;

/* Memory that stays until its receiver calls `release(owner)`, on any thread. */
typedef struct lamina_table_held {
  const void* data;
  size_t bytes;
  void* owner;
  void (*release)(void* owner);
} lamina_table_held;

typedef struct lamina_table_tensor {
  int32_t type; /* A lamina::DataType. */
  int32_t rank; /* -1 if it is not known, as is an extent of -1. */
  const int64_t* extents;
  size_t scale_count; /* 0 if it is not quantised. */
  const float* scales;
  const int32_t* zero_points;
  size_t scaled_axis;
  bool is_constant;
  /* These three are set only in a region. Constants with equal keys have equal values. */
  bool is_read_outside;
  lamina_table_text name;
  lamina_table_text key;
} lamina_table_tensor;

enum lamina_table_kind {
  LAMINA_TABLE_BOOL, /* These five are in `integer`. */
  LAMINA_TABLE_INT32,
  LAMINA_TABLE_UINT32,
  LAMINA_TABLE_INT64,
  LAMINA_TABLE_DATA_TYPE,
  LAMINA_TABLE_FLOAT32, /* These two are in `real`. */
  LAMINA_TABLE_FLOAT64,
  LAMINA_TABLE_TEXT,        /* `count` chars at `items`, as for an enumerator's name. */
  LAMINA_TABLE_INTEGERS,    /* int64_t */
  LAMINA_TABLE_REALS,       /* double */
  LAMINA_TABLE_TEXTS,       /* lamina_table_text */
  LAMINA_TABLE_QUANTIZATION /* That of one lamina_table_tensor. */
};

/* A field, an attribute, an option or a capability. */
typedef struct lamina_table_value {
  lamina_table_text name;
  int32_t kind;
  int64_t integer;
  double real;
  const void* items;
  size_t count;
} lamina_table_value;

typedef struct lamina_table_values {
  const lamina_table_value* items;
  size_t count;
} lamina_table_values;

/* Positions in a graph's tensors or layers. UINT32_MAX is an absent input. */
typedef struct lamina_table_indices {
  const uint32_t* items;
  size_t count;
} lamina_table_indices;

typedef struct lamina_table_layer {
  lamina_table_text type;
  lamina_table_text name;
  lamina_table_values fields;
  lamina_table_indices inputs;
  lamina_table_indices outputs;
  bool was_float16;
  /* Of a custom operator. */
  lamina_table_values attributes;
  lamina_table_text options;
} lamina_table_layer;

/* One layer for a query, or a region's layers in order. */
typedef struct lamina_table_graph {
  const lamina_table_tensor* tensors;
  size_t tensor_count;
  const lamina_table_layer* layers;
  size_t layer_count;
} lamina_table_graph;

typedef struct lamina_table_refusal {
  lamina_table_text rule;
  lamina_table_text slot;
  lamina_table_text found;
  const lamina_table_text* accepted;
  size_t accepted_count;
  lamina_table_text text;
} lamina_table_refusal;

typedef struct lamina_table_backend {
  void* handle;
  lamina_table_values capabilities;
  int32_t cache_files;
  int32_t preferred_threads;
  double seconds_per_operation;
  double seconds_per_region;
  double seconds_per_copied_byte;
} lamina_table_backend;

/* What lamina::Workload answers. */
typedef struct lamina_table_workload {
  void* handle; /* Null for none. */
  size_t scratch_bytes;
  bool is_view;
  bool extends_input;
  bool flushes_denormals;
  bool uses_device_memory;
} lamina_table_workload;

typedef struct lamina_table_step {
  lamina_table_workload workload;
  lamina_table_indices inputs;
  lamina_table_indices outputs;
  lamina_table_indices layers;
  lamina_table_text kernel;
  bool precompiled;
} lamina_table_step;

typedef struct lamina_table_timing {
  lamina_table_text name;
  double seconds;
} lamina_table_timing;

/* Takes a function's results, one call for each. The function says what `item` is. */
typedef struct lamina_table_sink {
  void (*give)(lamina_table_call* call, const struct lamina_table_sink* sink, const void* item);
} lamina_table_sink;

enum lamina_table_cache {
  LAMINA_TABLE_OBJECT, /* For the model's plans. `make` returns it. */
  LAMINA_TABLE_BYTES,  /* For those and on disk. `make` writes `bytes` bytes at `to`. */
  LAMINA_TABLE_PROGRAM /* For the process and on disk. `make` returns its bytes. */
};

typedef struct lamina_table_region {
  lamina_table_graph graph;
  size_t threads;
  bool was_one_step;

  /* Its `data` is a handle for the next two functions, which may be called while it is held. */
  lamina_table_held (*constant)(lamina_table_call* call, const struct lamina_table_region* region,
                                uint32_t tensor);
  lamina_table_held (*values)(lamina_table_call* call, const void* constant);
  /* Bytes that tell its values from any others, in any process. */
  lamina_table_text (*fingerprint)(lamina_table_call* call, const void* constant);
  /* The entry under `key`, for which `make` is called if it is missing. */
  lamina_table_held (*cached)(lamina_table_call* call, const struct lamina_table_region* region,
                              int32_t cache, lamina_table_text key, size_t bytes, const void* maker,
                              lamina_table_held (*make)(lamina_table_call* call, const void* maker,
                                                        void* to));
  /* Gives up these layers. `compile` then fails, with the reason as its message. */
  void (*hand_back)(lamina_table_call* call, const struct lamina_table_region* region,
                    lamina_table_indices layers);
} lamina_table_region;

typedef void (*lamina_table_task)(lamina_table_call* call, const void* body, size_t task,
                                  size_t worker);

typedef struct lamina_table_run {
  /* Addresses; or the handles of buffers, for a workload that uses device memory. */
  const void* const* inputs;
  size_t input_count;
  void* const* outputs;
  size_t output_count;
  void* scratch;
  void* device; /* What `open` gave. */
  size_t threads;
  bool are_threads_uneven;
  void (*parallel_for)(lamina_table_call* call, const struct lamina_table_run* run, size_t tasks,
                       const void* body, lamina_table_task task);
} lamina_table_run;

/* What a plug-in's entry point, `const lamina_table* lamina_plugin(void)`, returns. The functions
 * do what those of lamina::Backend, lamina::Workload and lamina::DeviceContext do. */
typedef struct lamina_table {
  /* Comes first in every version. Nothing else is read unless it matches. */
  uint32_t version;
  void (*factory)(void);

  /* Gives lamina_table_values: a text that holds the id, and then the options at their defaults. */
  void (*describe)(lamina_table_call* call, const struct lamina_table* table,
                   const lamina_table_sink* sink);
  /* Gives a lamina_table_backend. */
  void (*create)(lamina_table_call* call, const struct lamina_table* table,
                 lamina_table_values options, const lamina_table_sink* sink);
  void (*destroy)(void* backend);

  /* Gives each lamina_table_refusal. */
  void (*check)(lamina_table_call* call, const void* backend, const lamina_table_graph* layer,
                const lamina_table_sink* sink);
  bool (*has_inference)(lamina_table_call* call, const void* backend,
                        lamina_table_text custom_operator);
  /* Gives a lamina_table_tensor for each output. */
  void (*infer)(lamina_table_call* call, const void* backend, const lamina_table_graph* layer,
                const lamina_table_sink* sink);
  /* Gives each lamina_table_step. Lamina owns its workload from then on. */
  void (*compile)(lamina_table_call* call, const void* backend, const lamina_table_region* region,
                  const lamina_table_sink* sink);

  void (*run)(lamina_table_call* call, const void* workload, const lamina_table_run* run);
  /* `tensors` has one layer, of which only the inputs and the outputs are set. */
  lamina_table_workload (*resized)(lamina_table_call* call, const void* workload,
                                   const lamina_table_graph* tensors, size_t threads);
  void (*destroy_workload)(void* workload);

  /* If it returns null, none of the functions after it is called. */
  void* (*open)(lamina_table_call* call, const void* backend);
  void (*close)(void* device);
  void* (*allocate)(lamina_table_call* call, void* device, size_t bytes);
  void* (*import_memory)(lamina_table_call* call, void* device, void* address, size_t bytes,
                         int descriptor, size_t offset);
  void (*destroy_buffer)(void* buffer);
  void (*upload)(lamina_table_call* call, void* device, void* buffer, const void* from,
                 size_t bytes);
  void (*download)(lamina_table_call* call, void* device, void* to, const void* buffer,
                   size_t bytes);
  void (*hand_over)(lamina_table_call* call, void* device, void* buffer, bool to_host);
  void (*wait)(lamina_table_call* call, void* device);
  void (*abandon)(void* device);
  void (*set_timed)(lamina_table_call* call, void* device, bool is_timed);
  /* Gives each lamina_table_timing. */
  void (*take_timings)(lamina_table_call* call, void* device, const lamina_table_sink* sink);
} lamina_table;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
