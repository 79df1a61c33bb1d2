#ifndef LAMINA_C_H
#define LAMINA_C_H 
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
typedef enum lamina_status {
  LAMINA_OK = 0,
  LAMINA_INVALID_ARGUMENT = 1,
  LAMINA_INVALID_MODEL = 2,
  LAMINA_UNSUPPORTED_MODEL = 3,
  LAMINA_FILE_ERROR = 4,
  LAMINA_LIMIT_EXCEEDED = 5,
  LAMINA_OUT_OF_MEMORY = 6,
  LAMINA_BACKEND_ERROR = 7,
  LAMINA_RUN_ERROR = 8,
  LAMINA_CANCELLED = 9,
  LAMINA_INTERNAL_ERROR = 10
} lamina_status;
const char* lamina_last_error(void);
const char* lamina_status_name(lamina_status status);
const char* lamina_version(void);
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
  LAMINA_BOOL = 13,
  LAMINA_INT4 = 14,
  LAMINA_UINT4 = 15
} lamina_type;
const char* lamina_type_name(lamina_type type);
enum {
  LAMINA_MAX_RANK = 8,
  LAMINA_UNKNOWN = -1
};
typedef struct lamina_shape {
  int32_t rank;
  int64_t extents[LAMINA_MAX_RANK];
} lamina_shape;
typedef struct lamina_quantization {
  size_t count;
  const float* scales;
  const int32_t* zero_points;
  size_t axis;
} lamina_quantization;
typedef struct lamina_tensor_info {
  lamina_type type;
  lamina_shape shape;
  lamina_quantization quantization;
  bool constant;
} lamina_tensor_info;
typedef struct lamina_tensor {
  lamina_tensor_info info;
  const void* data;
  size_t bytes;
} lamina_tensor;
typedef struct lamina_buffer {
  void* data;
  size_t capacity;
} lamina_buffer;
lamina_status lamina_tensor_bytes(const lamina_tensor_info* info, size_t* bytes);
lamina_status lamina_tensor_convert(const lamina_tensor* tensor, lamina_type type,
                                    const lamina_quantization* quantization,
                                    const lamina_buffer* buffer);
typedef enum lamina_value_kind {
  LAMINA_VALUE_BOOL = 1,
  LAMINA_VALUE_INTEGER = 2,
  LAMINA_VALUE_NUMBER = 3,
  LAMINA_VALUE_TEXT = 4,
  LAMINA_VALUE_LIST = 5,
  LAMINA_VALUE_TYPE = 6,
  LAMINA_VALUE_QUANTIZATION = 7
} lamina_value_kind;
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
typedef struct lamina_options lamina_options;
lamina_status lamina_options_create(lamina_options** options);
void lamina_options_free(lamina_options* options);
lamina_status lamina_options_set_backends(lamina_options* options, const char* const* backends,
                                          size_t count);
lamina_status lamina_options_set_backend_option(lamina_options* options, const char* backend,
                                                const lamina_value* option);
lamina_status lamina_options_set_threads(lamina_options* options, int threads);
lamina_status lamina_options_set_shape(lamina_options* options, const char* input,
                                       const lamina_shape* shape);
lamina_status lamina_options_set_signature(lamina_options* options, const char* signature);
lamina_status lamina_options_set_simplify(lamina_options* options, bool simplify);
lamina_status lamina_options_set_adapt(lamina_options* options, bool adapt);
lamina_status lamina_options_set_pin(lamina_options* options, const char* layer,
                                     const char* backend);
lamina_status lamina_options_set_require(lamina_options* options, const char* backend);
lamina_status lamina_options_set_max_partitions(lamina_options* options, size_t partitions);
lamina_status lamina_options_set_limit(lamina_options* options, const char* limit, size_t value);
lamina_status lamina_options_set_kv_cache(lamina_options* options, size_t positions);
lamina_status lamina_options_set_weight_cache(lamina_options* options, const char* folder);
typedef struct lamina_model lamina_model;
lamina_status lamina_model_load(const char* path, const lamina_options* options,
                                lamina_model** model);
lamina_status lamina_model_load_memory(const void* data, size_t bytes,
                                       const lamina_options* options, lamina_model** model);
void lamina_model_free(lamina_model* model);
typedef struct lamina_port {
  const char* name;
  lamina_tensor_info info;
  lamina_shape usual_shape;
  const char* axis_names[LAMINA_MAX_RANK];
} lamina_port;
typedef struct lamina_entry {
  const char* name;
  const char* value;
  size_t bytes;
} lamina_entry;
typedef struct lamina_metadata {
  const char* format;
  const char* description;
  const char* producer;
  const char* producer_version;
  const char* domain;
  int64_t version;
  const char* graph_name;
  const char* graph_description;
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
  int threads;
} lamina_model_info;
lamina_status lamina_model_describe(const lamina_model* model, const lamina_model_info** info);
typedef struct lamina_file lamina_file;
lamina_status lamina_file_open(const char* path, const lamina_options* options, lamina_file** file);
lamina_status lamina_file_from_memory(const void* data, size_t bytes,
                                      void (*release)(void* context), void* context,
                                      lamina_file** file);
void lamina_file_free(lamina_file* file);
lamina_status lamina_file_signatures(const lamina_file* file, const lamina_options* options,
                                     lamina_names** signatures);
lamina_status lamina_file_load(const lamina_file* file, const lamina_options* options,
                               lamina_model** model);
typedef struct lamina_session lamina_session;
lamina_status lamina_session_create(const lamina_model* model, lamina_session** session);
lamina_status lamina_session_create_sharing(const lamina_model* model, lamina_session* other,
                                            lamina_session** session);
void lamina_session_free(lamina_session* session);
lamina_status lamina_session_run(lamina_session* session, const lamina_tensor* inputs,
                                 size_t input_count, lamina_tensor* outputs, size_t output_count);
lamina_status lamina_session_run_into(lamina_session* session, const lamina_tensor* inputs,
                                      size_t input_count, const lamina_buffer* buffers,
                                      lamina_tensor* outputs, size_t output_count);
typedef struct lamina_workload {
  const char* backend;
  const char* kernel;
  const char* type;
  lamina_names layers;
  int64_t macs;
} lamina_workload;
typedef bool (*lamina_cancel_callback)(void* context);
typedef void (*lamina_observer)(void* context, const lamina_workload* workload, double seconds,
                                const lamina_tensor* outputs, size_t output_count);
lamina_status lamina_session_set_timeout(lamina_session* session, double seconds);
lamina_status lamina_session_set_cancel_callback(lamina_session* session,
                                                 lamina_cancel_callback callback, void* context);
lamina_status lamina_session_set_observer(lamina_session* session, lamina_observer observer,
                                          void* context);
typedef struct lamina_state {
  size_t count;
  const lamina_tensor* tensors;
} lamina_state;
lamina_status lamina_session_get_state(lamina_session* session, lamina_state** state);
void lamina_state_free(lamina_state* state);
lamina_status lamina_session_set_state(lamina_session* session, const lamina_tensor* tensors,
                                       size_t count);
lamina_status lamina_session_reset(lamina_session* session);
lamina_status lamina_session_cached_length(lamina_session* session, size_t* length);
lamina_status lamina_session_rewind(lamina_session* session, size_t length);
typedef struct lamina_backend lamina_backend;
lamina_status lamina_list_backends(lamina_names** ids);
lamina_status lamina_load_plugin(const char* path, const char** id);
lamina_status lamina_backend_open(const char* id, const lamina_value* options, size_t option_count,
                                  lamina_backend** backend);
void lamina_backend_free(lamina_backend* backend);
typedef struct lamina_backend_info {
  const char* id;
  bool available;
  const char* reason;
  size_t capability_count;
  const lamina_value* capabilities;
  size_t option_count;
  const lamina_value* options;
  int cache_files;
} lamina_backend_info;
lamina_status lamina_backend_describe(const lamina_backend* backend,
                                      const lamina_backend_info** info);
typedef struct lamina_operation {
  const char* layer;
  size_t field_count;
  const lamina_value* fields;
  size_t input_count;
  const lamina_tensor_info* const* inputs;
  size_t output_count;
  const lamina_tensor_info* outputs;
} lamina_operation;
typedef struct lamina_refusal {
  const char* rule;
  const char* slot;
  const char* found;
  lamina_names accepted;
  const char* text;
} lamina_refusal;
typedef struct lamina_support {
  const char* backend;
  bool supported;
  size_t refusal_count;
  const lamina_refusal* refusals;
  const char* adaptation;
} lamina_support;
lamina_status lamina_backend_check(const lamina_backend* backend, const lamina_operation* operation,
                                   lamina_support** support);
void lamina_support_free(lamina_support* support);
typedef struct lamina_layer_report {
  const char* name;
  const char* type;
  const char* backend;
  int64_t macs;
  size_t answer_count;
  const lamina_support* answers;
  lamina_names absorbed;
  const char* note;
} lamina_layer_report;
typedef struct lamina_report {
  const char* verdict;
  const char* summary;
  bool placed;
  lamina_names violations;
  size_t layer_count;
  const lamina_layer_report* layers;
  size_t workload_count;
  const lamina_workload* workloads;
  size_t partitions;
  size_t weight_bytes;
  size_t arena_bytes;
  size_t copied_bytes;
} lamina_report;
lamina_status lamina_model_explain(const lamina_model* model, const lamina_shape* shapes,
                                   size_t shape_count, lamina_report** report);
lamina_status lamina_session_explain(lamina_session* session, lamina_report** report);
void lamina_report_free(lamina_report* report);
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
