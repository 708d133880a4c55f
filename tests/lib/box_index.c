#include "vision/box_index.h"

#include <math.h>

/* On whole pixels, so that many just touch. A few are huge. */
static TdlEdges random_box(GRand *random) {
  const int most = g_rand_int_range(random, 0, 30) == 0 ? 500 : 20;
  TdlEdges box = {g_rand_int_range(random, -100, 200), g_rand_int_range(random, -100, 200)};
  box.right = box.left + g_rand_int_range(random, 0, most);
  box.bottom = box.top + g_rand_int_range(random, 0, most);
  return box;
}

static void check_search(TdlBoxIndex *index, const TdlEdges *boxes, guint count, TdlEdges part) {
  g_autofree guint *times_found = g_new0(guint, count + 1);
  const guint *numbers;
  for (guint n = tdl_box_index_find(index, part, &numbers); n > 0; n--)
    times_found[numbers[n - 1]]++;
  for (guint i = 0; i < count; i++)
    g_assert_cmpuint(times_found[i], ==,
                     MAX(boxes[i].left, part.left) <= MIN(boxes[i].right, part.right) &&
                         MAX(boxes[i].top, part.top) <= MIN(boxes[i].bottom, part.bottom));
}

/* With enough searches for the tree to be built. */
static void test_finds_what_looking_at_all_does(void) {
  static const guint counts[] = {0, 1, 8, 9, 63, 64, 65, 700};
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (gsize c = 0; c < G_N_ELEMENTS(counts); c++) {
    g_autofree TdlEdges *boxes = g_new(TdlEdges, counts[c] + 1);
    g_autoptr(TdlBoxIndex) index = tdl_box_index_new(counts[c]);
    for (guint i = 0; i < counts[c]; i++)
      tdl_box_index_add(index, boxes[i] = random_box(random));
    for (int search = 0; search < 300; search++)
      check_search(index, boxes, counts[c], random_box(random));
    check_search(index, boxes, counts[c], (TdlEdges){-INFINITY, -INFINITY, INFINITY, INFINITY});
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/box-index/finds-what-looking-at-all-does", test_finds_what_looking_at_all_does);
  return g_test_run();
}
