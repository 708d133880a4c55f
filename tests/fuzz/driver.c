/* Makes an ordinary test of a target, without libFuzzer: its seeds, its kept cases, and seeded
 * mutations of the seeds. TIDLINFER_TEST_MUTATIONS replaces the number of those. Given files, it
 * runs just them. */
#include <string.h>

#include "fuzz.h"
#include "support/data.h"

#define MUTATIONS 3000
/* Large seeds take longer, so they get fewer. */
#define MOST_BYTES_MUTATED (4 << 20)
#define ROOM_TO_GROW 256

static GRand *generator;
static GPtrArray *seeds;

static gsize below(gsize end) {
  return (gsize)g_rand_int_range(generator, 0, (gint32)MAX(end, 1));
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
  static const gint32 telling[] = {0, 1, 2, 3, 7, -1, -2, 255, 1 << 16, G_MAXINT32, G_MININT32};
  const gsize at = below(size), length = below(MIN(size - at, 16)) + 1;
  if (size == 0)
    return 0;
  switch (below(8)) {
  case 0:
    return at;
  case 1:
    memmove(data + at, data + at + length, size - at - length);
    return size - length;
  case 2:
    if (size + length > room)
      return size;
    memmove(data + at + length, data + at, size - at);
    return size + length;
  case 3:
    data[at] = data[below(size)];
    return size;
  case 4:
  case 5:
    memcpy(data + at / 4 * 4, &telling[below(G_N_ELEMENTS(telling))], MIN(4, size - at / 4 * 4));
    return size;
  default:
    data[at] ^= 1 << below(8);
    return size;
  }
}

/* The copy has its exact size, so that a sanitizer sees any read past its end. */
static void run_input(const void *data, gsize size) {
  g_autofree guint8 *copy = g_malloc(MAX(size, 1));
  if (size > 0)
    memcpy(copy, data, size);
  LLVMFuzzerTestOneInput(copy, size);
}

static void run_file(gconstpointer path) {
  g_autoptr(GBytes) bytes = test_read_file(path);
  run_input(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void test_seeds(void) {
  g_assert_cmpuint(seeds->len, >, 0);
  for (guint i = 0; i < seeds->len; i++)
    run_input(g_bytes_get_data(seeds->pdata[i], NULL), g_bytes_get_size(seeds->pdata[i]));
}

static void test_mutations(void) {
  const char *chosen = g_getenv("TIDLINFER_TEST_MUTATIONS");
  const guint64 count = chosen != NULL ? g_ascii_strtoull(chosen, NULL, 10) : MUTATIONS;
  for (guint64 i = 0, bytes = 0; i < count && (chosen != NULL || bytes < MOST_BYTES_MUTATED); i++) {
    gsize size;
    const void *seed = g_bytes_get_data(seeds->pdata[i % seeds->len], &size);
    const gsize room = size + ROOM_TO_GROW;
    g_autofree guint8 *data = g_malloc(room);
    if (size > 0)
      memcpy(data, seed, size);
    for (gsize n = below(3) + 1; n > 0; n--)
      size = LLVMFuzzerCustomMutator != NULL
                 ? LLVMFuzzerCustomMutator(data, size, room, g_rand_int(generator))
                 : LLVMFuzzerMutate(data, size, room);
    run_input(data, size);
    bytes += size;
  }
}

/* The program is called fuzz-TARGET. */
static void add_kept_cases(const char *program) {
  g_autofree char *cases = fuzz_source_path("tests/fuzz/cases");
  g_autofree char *folder = g_build_filename(cases, g_strrstr(program, "fuzz-") + 5, NULL);
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
    g_autofree char *test_path = g_strconcat("/kept/", name, NULL);
    g_test_add_data_func_full(test_path, g_build_filename(folder, name, NULL), run_file, g_free);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  LLVMFuzzerInitialize(&argc, &argv);
  for (int i = 1; i < argc; i++)
    run_file(argv[i]);
  if (argc > 1)
    return 0;

  generator = g_rand_new_with_seed(1);
  seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
  fuzz_add_seeds(seeds);
  g_test_add_func("/seeds", test_seeds);
  add_kept_cases(argv[0]);
  g_test_add_func("/mutations", test_mutations);
  const int status = g_test_run();
  g_ptr_array_unref(seeds);
  g_rand_free(generator);
  return status;
}
