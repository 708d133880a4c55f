/* Whether a pool uses a GPU that `auto` took: the real scheduler, with two cores and a GPU that
 * slows them while it works, on a simulated clock. Nothing here is timed. */
#include "pool/scheduler.h"
#include "vision/result.h"

#define CORES 2
#define EOPS (CORES + 2)
#define GPU_BATCH 8
#define MS 1e3
#define SECOND 1e6
#define CORE_TIME (10 * MS)

typedef struct {
  double frame_time;  /* 0 for no GPU. */
  double launch_time; /* For each job. */
  double core_speed;  /* While it has a job. */
  gboolean is_named;
} Gpu;

typedef struct {
  TdlWorkerSlot *slot;
  guint count;
  double started, left; /* The time that its job still takes at full speed. */
  guint64 requests[GPU_BATCH];
} Eop;

typedef struct {
  Gpu gpu;
  double period; /* Between a camera's frames; 0 for a file, which keeps the pool full. */
  double jitter; /* The share by which jobs' times vary. */
  TdlScheduler *scheduler;
  TdlRequestQueue *queue;
  Eop eops[EOPS]; /* The cores', then the GPU's. */
  GArray *arrivals;
  GHashTable *done;
  GRand *rand;
  double next_arrival, waited;
  guint popped, gpu_frames;
} Simulation;

typedef struct {
  double rate, latency;
  double gpu_share;
} Figures;

static double now;

static gint64 read_clock(void) {
  return (gint64)now;
}

static void begin(Simulation *s) {
  now = s->next_arrival = 1;
  s->scheduler = tdl_scheduler_new(0, 100, read_clock);
  for (guint i = 0; i < CORES; i++)
    tdl_scheduler_add_instance(s->scheduler, CORE_TIME / SECOND, TRUE);
  tdl_scheduler_add_late_instance(s->scheduler, !s->gpu.is_named);
  for (guint i = 0; i < EOPS; i++)
    s->eops[i].slot =
        tdl_scheduler_add_slot(s->scheduler, MIN(i, CORES), i < CORES ? 1 : GPU_BATCH);
  tdl_scheduler_enable(s->scheduler, (gboolean[]){TRUE, TRUE, s->gpu.frame_time > 0});
  s->queue = tdl_request_queue_new(s->scheduler, (TdlResultCallback){0});
  s->arrivals = g_array_new(FALSE, FALSE, sizeof(double));
  s->done = g_hash_table_new(NULL, NULL);
  s->rand = g_rand_new_with_seed(3);
}

static void start_jobs(Simulation *s) {
  for (guint e = 0; e < EOPS; e++) {
    Eop *eop = &s->eops[e];
    if (eop->count > 0 || (eop->count = tdl_slot_count(eop->slot)) == 0)
      continue;
    for (guint i = 0; i < eop->count; i++) {
      eop->requests[i] = tdl_slot_begin_reading(eop->slot, i)->id.number;
      tdl_slot_drop_inputs(eop->slot, i);
    }
    eop->started = now;
    eop->left = (e < CORES ? CORE_TIME : s->gpu.launch_time + eop->count * s->gpu.frame_time) *
                (1 + (0.1 + s->jitter) * g_rand_double_range(s->rand, -1, 1));
    s->gpu_frames += e < CORES ? 0 : eop->count;
  }
}

/* The GPU works on the older of its jobs. */
static double speed_of(const Simulation *s, guint e) {
  const Eop *first = &s->eops[CORES], *second = first + 1;
  if (s->eops[e].count == 0)
    return 0;
  if (e < CORES)
    return first->count + second->count > 0 ? s->gpu.core_speed : 1;
  const gboolean first_runs =
      first->count > 0 && (second->count == 0 || first->started <= second->started);
  return first_runs == (e == CORES);
}

static void end_job(Simulation *s, Eop *eop) {
  TidlInferResult *results[GPU_BATCH];
  for (guint i = 0; i < eop->count; i++) {
    results[i] = tdl_result_new();
    g_hash_table_add(s->done, GUINT_TO_POINTER(eop->requests[i]));
  }
  eop->count = 0;
  tdl_slot_finish(eop->slot, results);
  for (; g_hash_table_remove(s->done, GUINT_TO_POINTER(s->popped)); s->popped++) {
    tidlinfer_result_unref(tdl_request_queue_pop(s->queue));
    s->waited += now - g_array_index(s->arrivals, double, s->popped);
  }
}

/* Until the next arrival, or the end of a job. */
static void step(Simulation *s, gboolean pushes) {
  start_jobs(s);
  const guint capacity = 2 * (CORES + tdl_scheduler_late_capacity(s->scheduler));
  double time = pushes && s->arrivals->len - s->popped < capacity ? MAX(s->next_arrival - now, 0)
                                                                  : G_MAXDOUBLE;
  double speeds[EOPS];
  Eop *next = NULL;
  for (guint e = 0; e < EOPS; e++) {
    speeds[e] = speed_of(s, e);
    if (speeds[e] > 0 && s->eops[e].left / speeds[e] < time) {
      next = &s->eops[e];
      time = MAX(next->left / speeds[e], 0);
    }
  }
  g_assert_cmpfloat(time, <, G_MAXDOUBLE);
  now += time;
  for (guint e = 0; e < EOPS; e++)
    s->eops[e].left -= speeds[e] * time;
  if (next != NULL) {
    end_job(s, next);
    return;
  }
  g_array_append_val(s->arrivals, now);
  s->next_arrival = now + s->period;
  tdl_request_queue_push(s->queue, &(TdlRequest){0});
}

static Figures play(Simulation *s, double seconds) {
  const double start = now;
  const guint first = s->popped;
  s->waited = s->gpu_frames = 0;
  while (now < start + seconds * SECOND)
    step(s, TRUE);
  const double frames = s->popped - first;
  const Figures figures = {frames * SECOND / (now - start), s->waited / frames / MS,
                           s->gpu_frames / frames};
  g_test_message("%.1f frames a second, %.2f ms, %.1f%% on the GPU", figures.rate, figures.latency,
                 100 * figures.gpu_share);
  return figures;
}

static void end(Simulation *s) {
  while (s->popped < s->arrivals->len)
    step(s, FALSE);
  tdl_request_queue_free(s->queue);
  tdl_scheduler_free(s->scheduler);
  g_array_unref(s->arrivals);
  g_hash_table_unref(s->done);
  g_rand_free(s->rand);
}

static Figures run(Simulation s, double seconds) {
  begin(&s);
  const Figures figures = play(&s, seconds);
  end(&s);
  return figures;
}

static const Gpu good = {4 * MS, 1 * MS, 0.9};
/* It is half as fast as a core, and its driver takes a whole one. */
static const Gpu spinning = {20 * MS, 1 * MS, 0.5};
/* It is quick with a batch, and slow with one frame. */
static const Gpu far_away = {2 * MS, 20 * MS, 1};
#define CAMERA (33 * MS)

static void test_a_gain_is_kept(void) {
  /* The cores' 180, and 8 frames in 33 ms. */
  g_assert_cmpfloat(run((Simulation){good}, 300).rate, >, 0.9 * (180 + 242));
  g_assert_cmpfloat(run((Simulation){good, CAMERA}, 300).latency, <, 5.5);
}

static void test_never_slower(void) {
  static const double frame_times[] = {2 * MS, 8 * MS, 20 * MS, 60 * MS, 500 * MS};
  static const double core_speeds[] = {0.2, 0.5, 0.75, 0.95};
  static const double periods[] = {0, 6 * MS, CAMERA};
  for (gsize p = 0; p < G_N_ELEMENTS(periods); p++) {
    const Figures alone = run((Simulation){.period = periods[p], .jitter = 0.2}, 120);
    for (gsize i = 0; i < G_N_ELEMENTS(frame_times) * G_N_ELEMENTS(core_speeds); i++) {
      const Gpu gpu = {frame_times[i / G_N_ELEMENTS(core_speeds)], 1 * MS,
                       core_speeds[i % G_N_ELEMENTS(core_speeds)]};
      const Figures with = run((Simulation){gpu, periods[p], 0.2}, 120);
      g_assert_cmpfloat(with.rate, >, 0.97 * alone.rate);
      /* A frame of the slowest holds up a hundred others, once in each trial. */
      if (periods[p] > 0 && gpu.frame_time < 100 * MS)
        g_assert_cmpfloat(with.latency, <, 1.05 * alone.latency);
    }
  }
}

static void test_a_loss_is_looked_at_rarely(void) {
  Simulation s = {spinning};
  begin(&s);
  g_assert_cmpfloat(play(&s, 10).rate, >, 0.97 * 200);
  g_assert_cmpfloat(play(&s, 45).gpu_share, ==, 0);
  g_assert_cmpuint(tdl_scheduler_late_capacity(s.scheduler), ==, 0);
  g_assert_cmpfloat(play(&s, 1000).gpu_share, <, 0.001);
  /* Whatever slowed it has ended. */
  s.gpu = good;
  play(&s, 1000);
  g_assert_cmpfloat(play(&s, 60).rate, >, 350);
  g_assert_cmpuint(tdl_scheduler_late_capacity(s.scheduler), ==, (guint64)2 * GPU_BATCH);
  end(&s);
}

static void test_a_gain_that_ends(void) {
  Simulation s = {good};
  begin(&s);
  play(&s, 10);
  s.gpu = spinning;
  play(&s, 10);
  g_assert_cmpfloat(play(&s, 60).rate, >, 0.98 * 200);
  end(&s);
}

static void test_the_load_changes(void) {
  Simulation s = {far_away, CAMERA};
  begin(&s);
  g_assert_cmpfloat(play(&s, 1000).latency, <, 10.1);
  s.period = 0;
  play(&s, 5);
  g_assert_cmpfloat(play(&s, 10).rate, >, 350);
  end(&s);
}

static void test_a_named_device_is_used(void) {
  Simulation s = {spinning};
  s.gpu.is_named = TRUE;
  const Figures figures = run(s, 60);
  g_assert_cmpfloat(figures.gpu_share, >, 0.2);
  g_assert_cmpfloat(figures.rate, <, 160);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/a-gain-is-kept", test_a_gain_is_kept);
  g_test_add_func("/never-slower", test_never_slower);
  g_test_add_func("/a-loss-is-looked-at-rarely", test_a_loss_is_looked_at_rarely);
  g_test_add_func("/a-gain-that-ends", test_a_gain_that_ends);
  g_test_add_func("/the-load-changes", test_the_load_changes);
  g_test_add_func("/a-named-device-is-used", test_a_named_device_is_used);
  return g_test_run();
}
