/* A program that knows only TI's four functions, and finds them as TVM does.
 *
 * Usage: client LIBRARY SUBGRAPHS FRAMES INPUTS EXPECTED TOLERANCE
 *
 * The two files hold float32 frames. Several threads run each subgraph at once, on batches of those
 * frames. The last subgraph is still loaded when the program ends. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS_EACH 3
#define MOST_SUBGRAPHS 8
#define MOST_BATCH 6

static int (*preferred_batch)(int);
static void (*init_subgraph)(int, int), (*free_subgraph)(int, int);
static void (*run_subgraph)(int, int, int, int, int, float **, float **);

typedef struct {
  float *values;
  size_t per_frame;
} Frames;

static int n_subgraphs, n_frames;
static Frames inputs, expected;
static double tolerance;

static void require(int condition, const char *what) {
  if (!condition) {
    fprintf(stderr, "client: %s\n", what);
    abort();
  }
}

static Frames read_frames(const char *path) {
  FILE *file = fopen(path, "rb");
  require(file != NULL && fseek(file, 0, SEEK_END) == 0, path);
  const size_t count = ftell(file) / sizeof(float);
  Frames frames = {malloc(count * sizeof(float)), count / n_frames};
  require(fseek(file, 0, SEEK_SET) == 0 &&
              fread(frames.values, sizeof(float), count, file) == count,
          path);
  fclose(file);
  return frames;
}

static float *frame_of(const Frames *frames, int index) {
  return frames->values + index % n_frames * frames->per_frame;
}

static void *work(void *data) {
  const int number = *(const int *)data, preferred = preferred_batch(n_subgraphs);
  const int batch = preferred + number % 2 < MOST_BATCH ? preferred + number % 2 : MOST_BATCH;
  const size_t count = expected.per_frame;
  require(batch > 0 && count > 0, "there is nothing to compare");
  for (int first = number; first < number + n_frames; first += batch) {
    float *in[MOST_BATCH], *out[MOST_BATCH];
    for (int i = 0; i < batch; i++) {
      in[i] = frame_of(&inputs, first + i);
      out[i] = calloc(count, sizeof(float));
    }
    run_subgraph(n_subgraphs, number / THREADS_EACH, batch, 1, 1, in, out);
    for (int i = 0; i < batch; i++) {
      for (size_t k = 0; k < count; k++)
        require(fabsf(out[i][k] - frame_of(&expected, first + i)[k]) <= tolerance,
                "a wrong result");
      free(out[i]);
    }
  }
  return NULL;
}

static void *find(void *library, const char *name) {
  void *function = dlsym(library, name);
  require(function != NULL, name);
  return function;
}

int main(int argc, char **argv) {
  require(argc == 7, "wrong usage");
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  require(library != NULL, dlerror());
  preferred_batch = find(library, "TidlGetPreferredBatchSize");
  init_subgraph = find(library, "TidlInitSubgraph");
  free_subgraph = find(library, "TidlFreeSubgraph");
  run_subgraph = find(library, "TidlRunSubgraph");
  n_subgraphs = (int)strtol(argv[2], NULL, 10);
  n_frames = (int)strtol(argv[3], NULL, 10);
  require(n_subgraphs > 0 && n_subgraphs <= MOST_SUBGRAPHS && n_frames > 0, "wrong usage");
  inputs = read_frames(argv[4]);
  expected = read_frames(argv[5]);
  tolerance = strtod(argv[6], NULL);

  /* The last one is loaded by whichever of its threads comes first. */
  for (int id = 0; id < n_subgraphs - 1; id++)
    init_subgraph(n_subgraphs, id);
  pthread_t threads[MOST_SUBGRAPHS * THREADS_EACH];
  int numbers[MOST_SUBGRAPHS * THREADS_EACH];
  const int n_threads = n_subgraphs * THREADS_EACH;
  for (int i = 0; i < n_threads; i++) {
    numbers[i] = i;
    require(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0, "no thread");
  }
  for (int i = 0; i < n_threads; i++)
    pthread_join(threads[i], NULL);
  for (int id = 0; id < n_subgraphs - 1; id++)
    free_subgraph(n_subgraphs, id);
  return dlclose(library);
}
