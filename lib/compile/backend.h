/* What a kind of hardware must provide. Nothing outside a back end asks which one it has.
 *
 * A layer group is compiled once into a program, which holds the packed weights. The program is
 * loaded on each device as an executable, which holds that device's working memory.
 *
 * Only list_devices(), needs_preparing(), load(), verify(), run() and unload() may call a driver.
 * They may block, even for ever: the runtime calls them on threads that it can do without, and
 * keeps the deadlines. */
#pragma once

#include "base/memory.h"
#include "graph/graph.h"

typedef struct _TdlBackend TdlBackend;
/* These are in crossing.h. */
typedef struct _TdlPixelForm TdlPixelForm;
typedef struct _TdlRowFilter TdlRowFilter;
typedef struct _TdlPortMemory TdlPortMemory;

/* One unit that works alone. */
typedef struct {
  const TdlBackend *backend;
  int index;          /* Among the devices of its kind: "cpu.1" has index 1. */
  char *description;  /* Freed with g_free(). */
  gboolean automatic; /* `device=auto` takes it. */
  gpointer handle;    /* The back end's own; it lives as long as the process. */
} TdlDevice;

/* How one frame of a tensor crosses a group's boundary. The shape is that of the graph's value,
 * but the element type and quantisation are the back end's choice: the caller converts. */
typedef struct {
  TdlType type;
  gssize strides[TDL_MAX_RANK]; /* In elements. */
  /* The size of the buffer, which must be aligned to TDL_PORT_ALIGNMENT. It may be more than the
   * elements take: the back end may read the rest, and ignores what it finds. */
  gsize bytes;
  /* The quantisation changes with every frame and travels in the TdlBinding. The caller picks it
   * for an input, and the back end for an output. */
  gboolean scale_per_frame;
  gboolean takes_pixels; /* An input whose binding may have `pixels`. */
} TdlPort;

#define TDL_PORT_ALIGNMENT TDL_ALIGNMENT

/* Back ends put these two at the start of their own structures. */
typedef struct {
  const TdlBackend *backend;
  guint n_inputs, n_outputs;
  TdlPort *inputs, *outputs; /* In the order of the graph's. */
  guint max_batch;
  gsize weight_bytes, working_bytes; /* Shared, and for each executable. */
} TdlProgram;

typedef struct {
  const TdlProgram *program;
} TdlExecutable;

typedef struct {
  void *data;
  TdlQuant quant; /* Only where the port has scale_per_frame. */
  /* May be NULL. The input's elements are bytes, at the port's strides, which stand for this. */
  const TdlPixelForm *pixels;
  /* May be NULL. The part of the output that the caller will read. */
  TdlRowFilter *filter;
} TdlBinding;

/* One step of a job. The strings live as long as the program. */
typedef struct {
  const char *name, *kernel;
  const char *arithmetic;  /* "float32", "int16" or "int8" if it has multiply-adds, else NULL. */
  gint64 start_ns, end_ns; /* Of tdl_now_ns(). */
  guint64 macs, bytes;
} TdlTraceEvent;

typedef struct _TdlJob TdlJob;

/* A batch to run. It and its buffers belong to the back end until `done` is called. */
struct _TdlJob {
  guint batch; /* From 1 to the program's max_batch. */
  /* Frame f's tensor t is at [f * n_inputs + t], and likewise for the outputs. Inputs are not
   * written. Buffers may differ from job to job. */
  const TdlBinding *inputs;
  TdlBinding *outputs;
  guint context; /* Which of the device's contexts to use; no other job is using it. */
  /* May be NULL. Once it reads non-zero, atomically, the job may end early with any outputs. */
  const gint *cancelled;
  /* May be NULL. Called for each step, before `done`. */
  void (*trace)(TdlJob *job, const TdlTraceEvent *event);
  /* Called once, from any thread, perhaps before run() returns. It takes the error, if any. */
  void (*done)(TdlJob *job, GError *error);
  gpointer user_data;
  /* May be NULL. What borrow() gave, if the bindings lie in it. */
  TdlPortMemory *memory;
};

typedef struct {
  /* How many devices each executable will be loaded on; more than 1 only if the back end gangs. */
  guint gang;
  /* May be NULL. Called with the graph after each pass. */
  void (*dump)(const char *stage, const TdlGraph *graph, gpointer user_data);
  gpointer user_data;
  /* May be NULL. Called with each stage that is no graph, such as kernel source. */
  void (*dump_text)(const char *stage, const char *text, gpointer user_data);
  /* The first device that it is meant for, or NULL; it may be loaded on any of the back end's. */
  const TdlDevice *device;
  /* `device-options`, from name to text, or NULL. It does not outlive the call. */
  GHashTable *settings;
  /* `batch-size`: larger batches will not come. 0 leaves it to the back end. */
  guint batch;
  /* How many devices will load the program, or 0 if that is not known. */
  guint n_devices;
} TdlCompileOptions;

typedef enum {
  TDL_VERDICT_NONE, /* The check failed or was cancelled. */
  TDL_VERDICT_RIGHT,
  TDL_VERDICT_WRONG,
} TdlVerdict;

struct _TdlBackend {
  const char *kind; /* Its name in the `device` option. */
  /* The jobs that a device can have in flight. */
  guint contexts;
  /* The layer groups that a device can hold; 0 for any number. With a limit, a device is leased
   * to one pool at a time. */
  guint groups_per_device;
  /* It works on the thread that calls run(), supports every node, and takes those that other back
   * ends lack. */
  gboolean is_host;
  /* Several of its devices can work on one frame together. */
  gboolean gangs;
  /* It runs the model's file and not its graph, so it gets the whole model or nothing. */
  gboolean whole_models_only;
  /* What a job costs besides its nodes, and how fast tensors reach a device; 0 for nothing. */
  double launch_seconds, transfer_bytes_per_second;
  /* If it computes float layers in fewer bits: how far a small network may then be off, as a share
   * of its largest output. */
  double rounding;
  /* The names in `device-options` that it reads, ending with NULL. May be NULL. */
  const char *const *settings;

  /* Whether `device=auto` should list its devices at all. It is quick and opens no driver. NULL
   * means yes. */
  gboolean (*worth_listing)(void);
  /* Appends a TdlDevice for each one. Returns FALSE and says why if there is none. */
  gboolean (*list_devices)(GArray *devices, GError **error);
  /* Returns NULL if it can run the node, or else a static reason. A source layer's nodes stay
   * together where it takes them all. */
  const char *(*refuses)(const TdlGraph *graph, const TdlNode *node);
  /* Whether it wants a node as the simpler ones of tdl_graph_lower_node(). May be NULL. */
  gboolean (*wants_lowered)(const TdlGraph *graph, const TdlNode *node);
  /* The estimated seconds that the node takes on one device. */
  double (*cost)(const TdlGraph *graph, const TdlNode *node);

  /* May be NULL. For a model that the importer refuses, of which `graph` has only the inputs and
   * the source: stores the type of each named output. It may call a driver, as the model is loaded.
   */
  gboolean (*find_outputs)(const TdlGraph *graph, const char *const *names,
                           const TdlCompileOptions *options, TdlType *types, GError **error);

  /* Runs its passes on the group, verifies it and compiles it. It takes `graph`, even on failure.
   */
  TdlProgram *(*compile)(TdlGraph *graph, const TdlCompileOptions *options, GError **error);
  void (*free_program)(TdlProgram *program);
  /* `devices` has as many entries as the program's gang. The program outlives the executable. */
  TdlExecutable *(*load)(const TdlProgram *program, const TdlDevice *const *devices,
                         GError **error);
  /* No job is in flight. After a job has failed, its device is unloaded and loaded afresh. */
  void (*unload)(TdlExecutable *executable);
  /* Jobs in different contexts are started from different threads, at the same time. */
  void (*run)(TdlExecutable *executable, TdlJob *job);
  /* May be NULL. Lends memory for the ports of so many frames, which the device reaches faster than
   * any other, or returns NULL. Neither blocks. unload() waits until all has come back. */
  TdlPortMemory *(*borrow)(TdlExecutable *executable, guint frames);
  void (*give_back)(TdlPortMemory *memory);

  /* Measures the most multiply-adds a second that one device can do in an arithmetic that its
   * trace events name. May be NULL. */
  double (*measure_peak)(const TdlDevice *device, const char *arithmetic);

  /* These three may be NULL. They are for drivers that compile, slowly and not always rightly. */

  /* Whether a pool that has the host should start without it. It is quick and opens no driver. */
  gboolean (*joins_late)(void);
  /* Whether load() and verify() would be much quicker after another process has called them. */
  gboolean (*needs_preparing)(const TdlProgram *program, const TdlDevice *device);
  /* Compares a newly loaded executable with the host, and says why unless it is right. `cancelled`
   * is as in TdlJob. */
  TdlVerdict (*verify)(TdlExecutable *executable, const gint *cancelled, GError **error);
};

/* Its refuses(), and an OPAQUE node unless it runs such models. */
const char *tdl_backend_refuses(const TdlBackend *backend, const TdlGraph *graph,
                                const TdlNode *node);

/* For a back end whose run() ends the job before it returns. It sets `done` and `user_data`. */
gboolean tdl_run_job_now(TdlExecutable *executable, TdlJob job, GError **error);

/* A setting of `device-options`, or NULL. */
const char *tdl_compile_setting(const TdlCompileOptions *options, const char *name);

/* A port that is dense and row-major. */
TdlPort tdl_port_dense(const TdlType *type);
gboolean tdl_port_is_dense(const TdlPort *port);

/* Monotonic time. */
gint64 tdl_now_ns(void);
