/*
 * A strict stand-in for libcuda.so.1, which moves bytes on the CPU and runs no real kernels.
 *
 * Where the documentation leaves the driver a choice, the simulator takes the one that exposes a
 * careless caller: queued work runs only when something waits for it, and then only that work and
 * what it depends on; device addresses fault when the CPU touches them, and are aligned to 256
 * bytes and no more; new memory is not zero; a handle is never reused; unmapping does not wait for
 * work; contexts and streams take device memory; pinning has a limit.
 *
 * There are no threads: the waiter does the work. One lock guards all the books. Every function
 * declared here is called with it held, and those marked "Unlocks" drop it for a while, which is
 * when bytes move. After such a call, earlier pointers to streams and allocations may be stale.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cuda_api.h"

#define EXPORT __attribute__((visibility("default")))

/* ---- calls.c: what every entry point does first ---- */

/* The names that sluiceSimCount knows. */
#define COUNTS(X)                                                                   \
  X(contexts)             /* now alive */                                           \
  X(streams)              /* created and not destroyed */                           \
  X(events)               /* created and not destroyed */                           \
  X(ranges)               /* reserved and not freed */                              \
  X(pools)                /* created and not destroyed */                           \
  X(imports)              /* imported and not destroyed */                          \
  X(captures)             /* begun and not ended */                                 \
  X(graphs)               /* made or instantiated, and not destroyed */             \
  X(deviceBytes)          /* allocated and not freed */                             \
  X(pinnedBytes)          /* allocated and not freed */                             \
  X(managedBytes)         /* allocated and not freed */                             \
  X(registeredBytes)      /* registered and not unregistered */                     \
  X(rdmaBytes)            /* created with gpuDirectRDMACapable */                   \
  X(queuedCommands)       /* queued and not yet run */                              \
  X(refusals)             /* calls that broke a rule */                             \
  X(busyFrees)            /* frees and unmaps of memory that still had work */      \
  X(staleRegistrations)   /* those whose pages the host gave back under them */     \
  X(hostStagedPeerCopies) /* copies between devices with peer access not enabled */ \
  X(pageableCopies)       /* copies that the driver had to stage */                 \
  X(sleepingWaits)        /* waits on events made with CU_EVENT_BLOCKING_SYNC */    \
  X(stalledWaits)         /* threads that sluiceSimStall is holding up now */

#define COUNT_FIELD(name) int64_t name;
extern struct counts { COUNTS(COUNT_FIELD) } counts;

struct entry_point {
  const char *name;
  int64_t calls;
  int64_t failing_call; /* the value of `calls` at which to return `failure` */
  CUresult failure;
};

enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

void lock(void);
void unlock(void);
void await_progress(void); /* Unlocks. */
void announce_progress(void);
CUresult enter(struct entry_point *self, enum needs needs);
void leave(const CUresult *entered);
void *checked(void *from_malloc);

/* Opens an entry point: counts the call, and holds the lock until the function returns. */
#define ENTER(needs)                                                                       \
  static struct entry_point self = {.name = __func__};                                     \
  static struct entry_point *listed __attribute__((used, section("entry_points"))) = &self; \
  const CUresult entered __attribute__((cleanup(leave))) = enter(&self, needs);            \
  TRY(entered)

#define TRY(call)                            \
  do {                                       \
    CUresult tried = (call);                 \
    if (tried != CUDA_SUCCESS) return tried; \
  } while (0)

/* Refuses a call that breaks a rule. */
#define REQUIRE(rule, error) \
  do {                       \
    if (!(rule)) {           \
      counts.refusals++;     \
      return error;          \
    }                        \
  } while (0)

/* ---- table.c: a sorted map ---- */

struct table {
  struct row { uint64_t key; void *value; } *rows;
  size_t size, capacity;
};

void table_put(struct table *table, uint64_t key, void *value);
void table_remove(struct table *table, uint64_t key);
void *table_get(const struct table *table, uint64_t key);
void *table_floor(const struct table *table, uint64_t key);

/* ---- device.c ---- */

enum { MAX_DEVICES = 16, MAX_PITCH = INT32_MAX };

extern int device_count; /* 0 until cuInit succeeds */
extern size_t device_bytes;
extern int64_t max_pinned_bytes; /* pinned and registered together */
extern bool peers_connected;

bool has_capability(CUdevice_attribute attribute);

/* What the driver takes from a device for itself, beside deviceBytes. */
enum { STREAM_BYTES = 512 << 10 };
static inline size_t context_bytes(void) { return device_bytes / 128; }

static inline bool is_device(CUdevice ordinal) { return ordinal >= 0 && ordinal < device_count; }

/* ---- context.c ---- */

/* Its address is the CUcontext. It is never freed, so that a stale handle is recognised. */
struct context {
  CUdevice device;
  int retains;
  struct table peers; /* the contexts that it may access */
  uint64_t legacy_stream;
  CUresult lost; /* the sticky error */
};

struct context *current_context(void);        /* NULL if the thread has none */
struct context *context_of(CUcontext handle); /* NULL unless the context is alive */
bool can_access(const struct context *from, const struct context *to);

/* ---- memory.c ---- */

/* The end of a stream's first `position` commands. The zero value has always been reached. */
struct point {
  uint64_t stream, position;
};

enum kind { DEVICE, RANGE, IMPORTED, MANAGED, PINNED, REGISTERED };

struct allocation {
  enum kind kind;
  struct context *context; /* NULL for a range and for pooled memory, which outlive contexts */
  CUdevice device;
  CUdeviceptr address;
  size_t bytes;
  char *backing; /* the same as `address` if the CPU may touch it */
  struct mapping { void *start; size_t bytes; } mappings[2]; /* unmapped with the allocation */
  struct pool *pool;
  struct point ready;       /* before which pooled memory may not be used */
  struct granule *granules; /* of a range */
  bool stale;               /* of a registration */
};

extern struct table allocations; /* by address */

static inline bool is_host(const struct allocation *memory) { return memory->kind >= PINNED; }

char *map_anonymous(size_t bytes, int protection); /* NULL on failure */
void soil(char *fresh, size_t bytes);
bool is_mapped(CUdeviceptr address, size_t bytes);
bool charge(enum kind kind, CUdevice device, size_t bytes); /* false if there is no room */
void refund(enum kind kind, CUdevice device, size_t bytes);
bool charge_overhead(CUdevice device, size_t bytes);
void refund_overhead(CUdevice device, size_t bytes);
struct allocation *enlist(struct allocation allocation);
struct allocation *allocate(enum kind kind, size_t bytes); /* charges nothing; NULL on failure */
void discard(struct allocation *unlisted);                 /* Unlocks. Refunds nothing. */
void release(struct allocation *allocation);               /* Unlocks. */
struct allocation *allocation_at(CUdeviceptr address);     /* the one that holds it, or NULL */
bool allocation_borders(CUdeviceptr address, size_t bytes);
bool reaches(const struct context *from, const struct allocation *to, CUdeviceptr address,
             size_t bytes);
void free_allocations_of(struct context *context); /* Unlocks. */

/* ---- register.c ---- */

bool is_stale(struct allocation *allocation, CUdeviceptr address, size_t bytes);
void find_stale_registrations(void);

/* ---- range.c ---- */

enum { GRANULE = 2 << 20 };

bool range_allows(const struct allocation *range, CUdevice device, CUdeviceptr address,
                  size_t bytes);
CUresult change_access(unsigned *devices, CUdevice owner, const CUmemAccessDesc *changes,
                       size_t count); /* `devices` has a bit for each; the host owns as -1 */

/* ---- pool.c ---- */

bool pool_allows(const struct pool *pool, CUdevice device);
void return_to_pool(struct allocation *unlisted); /* Unlocks. */
void trim_pools_to_thresholds(void);

/* ---- copy.c ---- */

CUresult copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream);

/* ---- stream.c ---- */

/* The bits of sluiceSimStall. */
enum engine { NO_ENGINE = 0, UPLOADS = 1, DOWNLOADS = 2, ON_DEVICE = 4 };

struct command {
  enum { NOTHING, COPY, FILL, WAIT, FREE, DELAY } kind;
  enum engine engine;
  char *target;
  const char *source;                            /* COPY */
  size_t bytes;                                  /* of each row */
  size_t later_rows, target_pitch, source_pitch; /* COPY */
  uint32_t pattern;                              /* FILL */
  uint64_t nanos;                                /* DELAY */
  struct point awaited;                          /* WAIT */
  struct allocation *freed;                      /* FREE */
  struct point needs[2];                         /* which the caller must have ordered before it */
  CUdeviceptr target_address, source_address;    /* as the caller gave them, in a graph */
  char *staging;                                 /* freed with the command */
  struct command *next;
};

struct stream {
  uint64_t handle;
  struct context *context;
  enum { LEGACY, BLOCKING, NON_BLOCKING } kind;
  struct command *head, *tail;
  uint64_t queued, polled, done; /* positions */
  bool running, destroyed;
  struct capture *capture; /* NULL unless it is being captured */
};

uint64_t new_handle(void);
CUresult find_stream(CUstream handle, struct stream **stream);
CUresult open_stream(CUstream handle, struct stream **stream); /* for the next command or point */
CUresult open_capturable(CUstream handle, struct stream **stream); /* the same, captured or not */
struct point end_of(const struct stream *stream);
struct point enqueue(struct stream *stream, struct command command);
void finish(struct point point);                       /* Unlocks. */
CUresult poll_point(struct point point);               /* Unlocks. */
void finish_context(const struct context *context);    /* Unlocks. */
void finish_uses_of(const char *memory, size_t bytes); /* Unlocks. Counts a busy free if any. */
void fault_uses_of(const char *memory, size_t bytes);  /* Loses their contexts, and counts too. */
CUresult synchronized(void);                           /* what a wait returns when it is over */
void destroy_streams_of(const struct context *context);

/* ---- capture.c: each permit_ function refuses, and invalidates, as the captures demand ---- */

enum { MAX_CAPTURED_STREAMS = 16 };

/* How many of each captured stream's commands come before some point. */
struct clock {
  uint32_t commands[MAX_CAPTURED_STREAMS];
};

struct captured_point {
  uint64_t capture; /* 0 for a point outside any */
  struct clock seen;
};

CUresult spoil(struct capture *capture, CUresult error); /* refuses, and invalidates unless NULL */
CUresult permit_unsafe_call(void);
CUresult permit_wait_for(const struct context *context); /* as a free may; NULL means them all */
CUresult permit_wait_at(const struct captured_point *point);
CUresult permit_use_of(const struct stream *stream);
void capture_command(struct stream *stream, struct command command);
struct captured_point captured_end_of(const struct stream *stream);
CUresult capture_wait(struct stream *stream, const struct captured_point *point);
void abandon_captures_in(const struct context *context);

/* ---- graph.c ---- */

struct graph {
  struct command *nodes;
  size_t size, capacity;
  struct point last_launch;
};

void add_node(struct graph *graph, struct command command);
CUgraph publish_graph(struct graph *graph);
void free_graph(struct graph *graph);

/* ---- event.c ---- */

void destroy_events_of(const struct context *context);
