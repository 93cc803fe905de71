/* The modelc runtime: loads an .mcx artifact, and runs it on the caller's buffers.
 *
 * A function that can fail returns NULL on success. Otherwise it returns an error, which the caller
 * releases, and sets any handle that it would have made to NULL. Every release function accepts
 * NULL. Structs grow only at their ends, and enumerations keep their numbers. Zero is the default
 * of every option, so start options from an initialiser such as {sizeof(options)}.
 *
 * No function throws, aborts, prints or handles signals. After an error, every handle is still
 * usable. A handle may pass from thread to thread, and is released once no call is using it.
 *
 * A forked child may use and release what it inherits, with two exceptions, which are errors: it
 * cannot run a context that was running at the fork, and it cannot use a GPU, real or emulated,
 * once its parent has loaded a cuda model.
 */

#ifndef MODELC_RUNTIME_MODELC_H_
#define MODELC_RUNTIME_MODELC_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MODELC_API __attribute__((visibility("default")))

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

/* Errors. */

typedef struct modelc_error modelc_error;

typedef enum modelc_code {
  MODELC_OK = 0,
  MODELC_INVALID_ARGUMENT = 1, /* A null handle, a buffer of the wrong size, and the like. */
  MODELC_IO_ERROR = 2,         /* A file cannot be read. */
  MODELC_BAD_ARTIFACT = 3,     /* It is no artifact, or is damaged, or is from a newer modelc. */
  MODELC_UNSUPPORTED = 4,      /* This machine or this runtime lacks what the artifact needs. */
  MODELC_OUT_OF_RESOURCES = 5, /* Memory or threads ran out. */
  MODELC_ASSERTION_FAILED = 6, /* The model rejected its inputs, such as an index out of range. */
  MODELC_INTERNAL = 7,
  MODELC_CANCELLED = 8,
  MODELC_DEADLINE_EXCEEDED = 9,
  MODELC_PEER_FAILED = 10, /* Another device of the job did. */
} modelc_code;

MODELC_API modelc_code modelc_error_code(const modelc_error* error);

/* The text lives as long as the error. */
MODELC_API const char* modelc_error_message(const modelc_error* error);

MODELC_API void modelc_error_release(modelc_error* error);

/* Models. A model never changes, and any number of threads may use it at once. */

typedef struct modelc_model modelc_model;

typedef enum modelc_dtype {
  MODELC_BOOL = 1, /* One byte. Zero is false; outputs use 1 for true. */
  MODELC_I8 = 2,
  MODELC_I16 = 3,
  MODELC_I32 = 4,
  MODELC_I64 = 5,
  MODELC_U8 = 6,
  MODELC_U16 = 7,
  MODELC_U32 = 8,
  MODELC_U64 = 9,
  MODELC_F16 = 10,
  MODELC_BF16 = 11,
  MODELC_F32 = 12,
  MODELC_F64 = 13,
  MODELC_C64 = 14, /* Two f32: the real part, then the imaginary. */
  MODELC_C128 = 15,
} modelc_dtype;

/* In a shape, a dimension whose size is open. */
#define MODELC_OPEN (-1)

/* An input or an output: a dense, row-major tensor. */
typedef struct modelc_port {
  const char* name;
  modelc_dtype dtype;
  size_t rank;
  const int64_t* shape;
  size_t bytes; /* 0 if a dimension is open. */
  /* For a donated input, the index of the output that may be given the same memory. Otherwise -1.
   */
  int64_t donated_to;
  /* For an output whose size depends on data, the index of the output, of type i64[rank], that
   * receives its real shape. Those follow all of the model's own outputs. `shape` and `bytes` are
   * then bounds, and the real elements are packed at the start of the buffer. Otherwise -1. */
  int64_t shape_from;
  /* In a model for several devices, the port may be one of the equal shards of a larger tensor.
   * `pieces` then says into how many each dimension is cut, and `devices` lists them all: first
   * those that have the first shard in row-major order, then the second. Otherwise both are NULL.
   */
  const int64_t* pieces;
  const int32_t* devices;
  /* NULL unless a dimension is open. Otherwise, for each open one, a name such as "batch" or a
   * formula such as "2*tokens + 1", and NULL for the others. Equal texts mean equal sizes. */
  const char* const* dimension_names;
  /* 1 for an open output whose shape is known only after the run. Otherwise 0. */
  int32_t depends_on_data;
} modelc_port;

/* Reads the file into the model's own memory, and verifies all of it. Nothing that later happens to
 * the file reaches the model. */
MODELC_API modelc_error* modelc_model_load(const char* path, modelc_model** model);

/* Copies the bytes, so the caller may free them afterwards. */
MODELC_API modelc_error* modelc_model_load_bytes(const void* data, size_t bytes,
                                                 modelc_model** model);

/* The caller's source of memory. Its functions are called from whichever threads call the API or
 * take a submitted run's steps, at once if those do, and until the model and all its contexts and
 * tensors are released. */
typedef struct modelc_allocator {
  /* Returns NULL to refuse. `bytes` is not 0, and `alignment` is a power of two. */
  void* (*allocate)(void* user, size_t bytes, size_t alignment);
  /* Receives the `bytes` that were asked for. It must not throw. */
  void (*release)(void* user, void* data, size_t bytes);
  void* user;
  int32_t on_gpu; /* 1 if it gives CUDA device pointers, as a cuda model needs. Otherwise 0. */
} modelc_allocator;

typedef struct modelc_load_options {
  size_t struct_size; /* sizeof(modelc_load_options) */
  /* If not 0, a cuda artifact runs on an emulator and needs no GPU, and any other is refused. The
   * environment variable MODELC_EMULATE=1 emulates every cuda artifact, however it is loaded. */
  int32_t emulate;
  /* If not 0, the most that modelc_model_memory may count. A call that would need more fails with
   * MODELC_OUT_OF_RESOURCES. */
  size_t memory_limit;
  /* If not NULL, all that modelc_model_memory counts comes from here. The struct is copied. */
  const modelc_allocator* allocator;
  /* Which of the visible GPUs a cuda model runs on. The other targets have only device 0. */
  int32_t ordinal;
  /* If not NULL, the path of a .safetensors file, whose tensors replace the weights of their names.
   * The model then holds a copy of the artifact, even if it is loaded in place. */
  const char* weights;
} modelc_load_options;

/* The two above, with `options`, which may be NULL. */
MODELC_API modelc_error* modelc_model_load_with_options(const char* path,
                                                        const modelc_load_options* options,
                                                        modelc_model** model);
MODELC_API modelc_error* modelc_model_load_bytes_with_options(const void* data, size_t bytes,
                                                              const modelc_load_options* options,
                                                              modelc_model** model);

/* Uses the bytes where they are, as for a model that is linked into the program, or a file that
 * several processes map to share its memory. They start at a
 * multiple of 64, and stay as they are until the model and all its contexts and tensors are
 * released. */
MODELC_API modelc_error* modelc_model_load_in_place(const void* data, size_t bytes,
                                                    const modelc_load_options* options,
                                                    modelc_model** model);

/* Contexts of the model stay usable. Its memory is returned when the last of them is released. */
MODELC_API void modelc_model_release(modelc_model* model);

MODELC_API size_t modelc_model_input_count(const modelc_model* model);
MODELC_API size_t modelc_model_output_count(const modelc_model* model);

/* A port lives until modelc_model_release. An index out of range gives NULL. */
MODELC_API const modelc_port* modelc_model_input(const modelc_model* model, size_t index);
MODELC_API const modelc_port* modelc_model_output(const modelc_model* model, size_t index);

/* Shape variants. A model has at least one, and the two functions above describe the first. All
 * share the weights, and have as many inputs and as many outputs. */

MODELC_API size_t modelc_model_variant_count(const modelc_model* model);

/* These live until modelc_model_release. A variant or an index out of range gives NULL. The name of
 * a model's only variant may be empty. */
MODELC_API const char* modelc_variant_name(const modelc_model* model, size_t variant);
MODELC_API const modelc_port* modelc_variant_input(const modelc_model* model, size_t variant,
                                                   size_t index);
MODELC_API const modelc_port* modelc_variant_output(const modelc_model* model, size_t variant,
                                                    size_t index);

typedef struct modelc_shape {
  size_t rank;
  const int64_t* sizes;
} modelc_shape;

/* Finds the variant whose inputs have these shapes, or else one whose open dimensions admit them.
 * If there is none, the error lists them all. */
MODELC_API modelc_error* modelc_model_find_variant(const modelc_model* model,
                                                   const modelc_shape* inputs, size_t input_count,
                                                   size_t* variant);

/* A weight, as the model's own file has it. */
typedef struct modelc_weight {
  const char* name;
  modelc_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const char* refusal; /* Why modelc_load_options cannot replace it, or NULL if it can. */
} modelc_weight;

MODELC_API size_t modelc_model_weight_count(const modelc_model* model);

/* It lives until modelc_model_release. An index out of range gives NULL. */
MODELC_API const modelc_weight* modelc_model_weight(const modelc_model* model, size_t index);

/* Where a model runs. */
typedef struct modelc_device {
  const char* target; /* "cpu", "cuda" or "tpu" */
  const char* name;   /* A GPU's. Otherwise empty. */
  int32_t emulated;   /* 1 if the GPU is an emulator, whose speed says nothing of a real one's. */
  size_t alignment;   /* What modelc_context_run_device needs, besides that of the elements. */
  int32_t ordinal;    /* As in modelc_load_options. */
} modelc_device;

/* It lives until modelc_model_release. */
MODELC_API const modelc_device* modelc_model_device(const modelc_model* model);

typedef struct modelc_memory {
  size_t live_bytes;
  size_t peak_bytes; /* The most that was ever live. */
} modelc_memory;

/* What the model's contexts and tensors hold on its device. The weights do not count. */
MODELC_API modelc_memory modelc_model_memory(const modelc_model* model);

/* Tensors. A tensor is memory on a model's device, for state that stays there between runs. It
 * serves any port of its size, of any model on the same device. An open port uses the start of a
 * tensor that is larger. */

typedef struct modelc_tensor modelc_tensor;

/* Copies `data`. If that is NULL, the contents are unspecified. */
MODELC_API modelc_error* modelc_tensor_create(const modelc_model* model, const void* data,
                                              size_t bytes, modelc_tensor** tensor);

/* Returns the memory at once. A tensor may outlive the model's handle. */
MODELC_API void modelc_tensor_release(modelc_tensor* tensor);

/* Its address on the device. On cuda that is a device pointer, which the host cannot follow.
 * From then on, each call that uses the tensor first waits for the work in all streams. */
MODELC_API void* modelc_tensor_data(const modelc_tensor* tensor);

/* `bytes` is the tensor's whole size. */
MODELC_API modelc_error* modelc_tensor_read(const modelc_tensor* tensor, void* data, size_t bytes);
MODELC_API modelc_error* modelc_tensor_write(modelc_tensor* tensor, const void* data, size_t bytes);

/* Contexts. A context owns the threads and the working memory of a run. One thread uses it at a
 * time, and a second gets MODELC_INVALID_ARGUMENT. Contexts that share a model run at once. Between
 * runs, its threads sleep. */

typedef struct modelc_context modelc_context;

typedef struct modelc_context_options {
  size_t struct_size; /* sizeof(modelc_context_options) */
  int32_t threads;    /* Including the caller's. 0 means one for each available CPU. */
} modelc_context_options;

/* The caller's memory for one port. It is aligned to the element type, and has the port's size in
 * that run. The buffer of an open output may be larger. */
typedef struct modelc_buffer {
  void* data;
  size_t bytes;
} modelc_buffer;

/* An output whose buffer is {NULL, MODELC_HELD} goes to memory that the context holds. See
 * modelc_context_output. */
#define MODELC_HELD SIZE_MAX

/* `options` may be NULL, for the defaults. */
MODELC_API modelc_error* modelc_context_create(const modelc_model* model,
                                               const modelc_context_options* options,
                                               modelc_context** context);

MODELC_API void modelc_context_release(modelc_context* context);

#define MODELC_ANY_VARIANT SIZE_MAX

/* Later runs use this variant. With MODELC_ANY_VARIANT, as at first, each uses the one that the
 * sizes of its buffers fit, and fails if several do, as 2x64 and 1x128 may. */
MODELC_API modelc_error* modelc_context_select_variant(modelc_context* context, size_t variant);

/* Later runs have inputs of these shapes. A model with open inputs needs this before it runs.
 * Unless a variant is selected, they also choose one, as in modelc_model_find_variant. It fails if
 * the shapes break the model's constraints, and none are set after that. */
MODELC_API modelc_error* modelc_context_set_input_shapes(modelc_context* context,
                                                         const modelc_shape* inputs,
                                                         size_t input_count);

/* The model's random operators draw from this in later runs. At first it is 0. Runs with the same
 * seed and the same inputs give the same results. */
MODELC_API modelc_error* modelc_context_set_seed(modelc_context* context, uint64_t seed);

/* Describes an output of the last run, and first waits for the runs that were submitted. `buffer`
 * receives its place and its real size. Either pointer may be NULL.
 *
 * If shapes were set since the last run, or that failed, it describes the next one. `buffer->data`
 * is then NULL. A dimension that depends on data is MODELC_OPEN, and `buffer->bytes` is then 0.
 *
 * The sizes live until the next such call for the same output. A held output is in the same kind of
 * memory as the inputs were. It lasts until the next run, which may take it as an input. */
MODELC_API modelc_error* modelc_context_output(modelc_context* context, size_t index,
                                               modelc_shape* shape, modelc_buffer* buffer);

/* Runs the model once, and allocates nothing unless open sizes outgrow earlier runs'. An output may
 * be the very buffer of the input that is donated to it, which is then updated in place. Otherwise
 * inputs are only read, and an output may overlap no other buffer. After an error, outputs hold
 * unspecified values. The calling thread takes part, and needs 128 KiB of free stack.
 *
 * On cuda the buffers are the host's too, and are copied to and from memory that the context holds
 * on the GPU. The first runs do allocate there: that memory, and the graphs that later ones replay.
 */
MODELC_API modelc_error* modelc_context_run(modelc_context* context, const modelc_buffer* inputs,
                                            size_t input_count, const modelc_buffer* outputs,
                                            size_t output_count);

/* The same on tensors. An output of one run can be an input of the next. If the model has open
 * ports, the context holds each output whose tensor is NULL. */
MODELC_API modelc_error* modelc_context_run_tensors(modelc_context* context,
                                                    modelc_tensor* const* inputs,
                                                    size_t input_count,
                                                    modelc_tensor* const* outputs,
                                                    size_t output_count);

/* The same on the caller's device memory. On cuda, the buffers are device pointers of the model's
 * GPU's primary context, aligned to 16 bytes, and `stream` is a CUstream or cudaStream_t of
 * that context, or NULL for its default stream. The run follows the work that is in the stream, and
 * has finished when this returns. Elsewhere, device memory is the host's and `stream` is NULL. */
MODELC_API modelc_error* modelc_context_run_device(modelc_context* context,
                                                   const modelc_buffer* inputs, size_t input_count,
                                                   const modelc_buffer* outputs,
                                                   size_t output_count, void* stream);

/* Runs that the caller does not wait for. An event stands for one of them. Any threads may use an
 * event at once, and it may outlive its context and its model. */

typedef struct modelc_event modelc_event;

/* Like modelc_context_run_device, but it only queues the run, behind those that were submitted to
 * the context before. The lists are copied, but the memory that they name belongs to the run until
 * its event is ready. An error from this call means that nothing was queued. An error of the run
 * itself comes from modelc_event_wait, and does not stop later runs. The context's other runs, a
 * join and its release first wait for all that was submitted.
 *
 * On cuda, the whole run is in `stream` when this returns, so later work there may use the outputs.
 * The host decides each branch and loop, takes part in each collective, writes the seed, reads
 * sizes that depend on data, and must know that a run is not rejected before it updates a donated
 * input or replaces memory. So the call waits until the last of those steps.
 */
MODELC_API modelc_error* modelc_context_submit(modelc_context* context, const modelc_buffer* inputs,
                                               size_t input_count, const modelc_buffer* outputs,
                                               size_t output_count, void* stream,
                                               modelc_event** event);

/* 1 if the run has finished or failed, and otherwise 0. It does not wait. */
MODELC_API int32_t modelc_event_is_ready(const modelc_event* event);

/* Waits for the run, and returns its error if it failed. It may be called again. */
MODELC_API modelc_error* modelc_event_wait(const modelc_event* event);

/* This neither waits for the run nor stops it. */
MODELC_API void modelc_event_release(modelc_event* event);

/* Stopping a run. Any thread may call these three at any time, and so may a signal handler. A run
 * notices between kernels and in every loop, and on cpu and tpu also within long kernels. Its
 * outputs, and so any inputs that it was updating in place, are then unspecified. */

/* The run in progress fails with MODELC_CANCELLED. If there is none, or it finishes first, the next
 * one does, before it writes anything. Later runs are not affected. */
MODELC_API void modelc_context_cancel(modelc_context* context);

/* Takes back a cancellation that no run has noticed yet. */
MODELC_API void modelc_context_withdraw_cancel(modelc_context* context);

#define MODELC_NO_DEADLINE INT64_MAX

/* Once this many nanoseconds have passed from now, the run in progress and all later ones fail with
 * MODELC_DEADLINE_EXCEEDED, until the deadline is set again. At first there is none. */
MODELC_API void modelc_context_set_deadline(modelc_context* context, int64_t nanoseconds);

/* Several devices. Each runs such a model in a context of its own, all at the same time. */

MODELC_API size_t modelc_model_device_count(const modelc_model* model);

typedef struct modelc_job modelc_job;

/* Devices that are threads of this process. Once a run fails on one of them, those of the others
 * fail with MODELC_PEER_FAILED at their next collective, and all must join a new job. */
MODELC_API modelc_error* modelc_job_create(size_t devices, modelc_job** job);

/* The processes of an mpirun, of which this one is device `*rank`. All of them call it. It loads
 * Open MPI, and unless the host has, starts it and finalises it at exit. MPI cannot take a
 * collective back, so here alone the runtime may end the program, with a message: if a run fails on
 * only some ranks, or waits for a rank that has exited. */
MODELC_API modelc_error* modelc_job_create_mpi(modelc_job** job, size_t* rank);

/* Contexts that have joined it stay usable. */
MODELC_API void modelc_job_release(modelc_job* job);

/* Later runs of the context are those of this device, and allocate a little for each collective.
 * Contexts that join the same device must not run at the same time. */
MODELC_API modelc_error* modelc_context_join(modelc_context* context, modelc_job* job,
                                             size_t device);

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* MODELC_RUNTIME_MODELC_H_ */
