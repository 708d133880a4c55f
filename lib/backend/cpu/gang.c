#include "backend/cpu/gang.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "backend/cpu/processor.h"
#include "compile/backend.h"

/* Longer than the gaps within a frame, and short beside the gaps between a camera's frames. */
#define SPIN_NS 300000

/* Each member has a cache line, in which the leader offers it a part and it reports back. */
typedef enum { IDLE, OFFERED, TAKEN, QUIT } State;

typedef struct {
  _Alignas(TDL_PORT_ALIGNMENT) atomic_int state;
  TdlGangFunc func; /* Written by the leader while the state is IDLE. */
  gpointer data;
  int part;
  atomic_bool sleeping;
  GMutex lock; /* Guards only the sleep on `wake`. */
  GCond wake;
  gboolean started;
  pthread_t thread;
} Member;

struct _TdlGang {
  int n_members;
  int leader_core; /* Where the leader last was, or -1. */
  Member members[];
};

static gboolean try_part(Member *member) {
  int offered = OFFERED;
  if (!atomic_compare_exchange_strong(&member->state, &offered, TAKEN))
    return FALSE;
  member->func(member->data, member->part);
  atomic_store_explicit(&member->state, IDLE, memory_order_release);
  return TRUE;
}

static gboolean is_called(Member *member) {
  const int state = atomic_load(&member->state);
  return state == OFFERED || state == QUIT;
}

static void wait_for_call(Member *member) {
  const gint64 deadline = tdl_now_ns() + SPIN_NS;
  for (guint spins = 1; !is_called(member); spins++) {
    tdl_processor_relax();
    if (spins % 256 != 0 || tdl_now_ns() < deadline)
      continue;
    g_mutex_lock(&member->lock);
    atomic_store(&member->sleeping, TRUE);
    /* Once is enough: a call that the leader took back still means that more will come. */
    if (!is_called(member))
      g_cond_wait(&member->wake, &member->lock);
    atomic_store(&member->sleeping, FALSE);
    g_mutex_unlock(&member->lock);
    return;
  }
}

static gpointer serve(gpointer data) {
  Member *member = data;
  pthread_setname_np(pthread_self(), "tdl:gang");
  tdl_processor_flush_denormals();
  while (atomic_load(&member->state) != QUIT) {
    wait_for_call(member);
    try_part(member);
  }
  return NULL;
}

static void call(Member *member, State state) {
  atomic_store(&member->state, state);
  if (!atomic_load(&member->sleeping) || !atomic_exchange(&member->sleeping, FALSE))
    return;
  g_mutex_lock(&member->lock);
  g_cond_signal(&member->wake);
  g_mutex_unlock(&member->lock);
}

TdlGang *tdl_gang_new(int size, GError **error) {
  const gsize bytes = sizeof(TdlGang) + (size - 1) * sizeof(Member);
  TdlGang *gang = tdl_aligned_alloc(bytes, error);
  if (gang == NULL)
    return NULL;
  memset(gang, 0, bytes);
  gang->leader_core = -1;
  while (gang->n_members < size - 1) {
    Member *member = &gang->members[gang->n_members++];
    member->part = gang->n_members;
    g_mutex_init(&member->lock);
    g_cond_init(&member->wake);
    const int failure = pthread_create(&member->thread, NULL, serve, member);
    member->started = failure == 0;
    if (failure != 0) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                  "cannot start a thread for each core (%s); use fewer devices",
                  g_strerror(failure));
      tdl_gang_free(gang);
      return NULL;
    }
  }
  return gang;
}

void tdl_gang_free(TdlGang *gang) {
  for (int i = 0; i < gang->n_members; i++) {
    Member *member = &gang->members[i];
    call(member, QUIT);
    if (member->started)
      pthread_join(member->thread, NULL);
    g_cond_clear(&member->wake);
    g_mutex_clear(&member->lock);
  }
  tdl_aligned_free(gang);
}

/* The scheduler likes to wake a thread on its waker's core, where a member only takes the leader's
 * time, and can leave it there for a tenth of a second. */
static void keep_off_leader(TdlGang *gang) {
  const int core = sched_getcpu();
  if (core == gang->leader_core)
    return;
  gang->leader_core = core;
  cpu_set_t others;
  if (core < 0 || sched_getaffinity(0, sizeof others, &others) != 0)
    return;
  CPU_CLR(core, &others);
  for (int i = 0; i < gang->n_members && CPU_COUNT(&others) > 0; i++)
    pthread_setaffinity_np(gang->members[i].thread, sizeof others, &others);
}

void tdl_gang_run(TdlGang *gang, TdlGangFunc func, gpointer data) {
  keep_off_leader(gang);
  for (int i = 0; i < gang->n_members; i++) {
    gang->members[i].func = func;
    gang->members[i].data = data;
    call(&gang->members[i], OFFERED);
  }
  func(data, 0);
  for (int i = 0; i < gang->n_members; i++) {
    Member *member = &gang->members[i];
    for (guint spins = 1;; spins++) {
      const int state = atomic_load_explicit(&member->state, memory_order_acquire);
      if (state == IDLE || (state == OFFERED && try_part(member)))
        break;
      /* The member may have lost its core in the middle of its part. */
      if (spins % 4096 == 0)
        g_thread_yield();
      tdl_processor_relax();
    }
  }
}
